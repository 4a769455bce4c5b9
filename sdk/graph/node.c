#include "node.h"

#include "core/util.h"

#include <stdlib.h>

/* *out_rest gets `rest_bytes` more, aligned as the operands are. */
static dpi_graph_node *allocate(dpi_work_kind kind, const char *name, uint32_t operand_count,
                                size_t rest_bytes, char **out_rest)
{
    dpi_graph_node *node =
        calloc(1, sizeof *node + operand_count * sizeof *node->operands + rest_bytes);
    if (!node)
        return NULL;
    node->kind = kind;
    node->name = name;
    node->operand_count = operand_count;
    if (out_rest)
        *out_rest = (char *)&node->operands[operand_count];
    return node;
}

static size_t list_bytes(const dp_value *value)
{
    return value->kind == DP_VALUE_INTS ? value->count * sizeof(int64_t) : 0;
}

dpi_graph_node *dpi_node_of_call(const dpi_arguments *arguments)
{
    const dpi_op *op = arguments->op;
    size_t rest_bytes = 0;
    for (uint32_t i = 0; i < op->def.arg_count; i++)
        rest_bytes += list_bytes(&arguments->values[i]);
    char *rest = NULL;
    dpi_graph_node *node =
        allocate(DPI_OPERATOR, op->def.name, (uint32_t)__builtin_popcount(arguments->tensors),
                 rest_bytes, &rest);
    if (!node)
        return NULL;
    node->as.arguments.op = op;
    node->as.arguments.tensors = arguments->tensors;
    dpi_operand *operand = node->operands;
    for (uint32_t i = 0; i < op->def.arg_count; i++) {
        dp_value value = arguments->values[i];
        if (value.kind == DP_VALUE_TENSOR) {
            *operand = (dpi_operand){.view = *value.as.tensor,
                                     .span = dpi_span_of(value.as.tensor),
                                     .name = op->def.args[i].name,
                                     .arg = i,
                                     .read = !(op->outputs >> i & 1),
                                     .written = dpi_arguments_written(arguments) >> i & 1};
            value.as.tensor = &operand++->view;
        } else if (list_bytes(&value) > 0) {
            value.as.integers = memcpy(rest, value.as.integers, list_bytes(&value));
            rest += list_bytes(&value);
        }
        node->as.arguments.values[i] = value;
    }
    return node;
}

dpi_graph_node *dpi_node_of_copy(const dp_device *device, void *target, const void *source,
                                 uint64_t bytes, uint32_t direction)
{
    dpi_graph_node *node = allocate(DPI_COPY, dpi_copy_name(direction), 2, 0, NULL);
    if (!node)
        return NULL;
    const int64_t length = (int64_t)bytes;
    const bool apart = !device->properties.host_addressable;
    node->as.direction = direction;
    node->operands[0] = (dpi_operand){.view = dp_tensor_make((void *)source, DP_U8, 1, &length),
                                      .span = {0, length},
                                      .name = "source",
                                      .read = true,
                                      .elsewhere = apart && direction == DP_COPY_TO_DEVICE};
    node->operands[1] = (dpi_operand){.view = dp_tensor_make(target, DP_U8, 1, &length),
                                      .span = {0, length},
                                      .name = "target",
                                      .written = true,
                                      .elsewhere = apart && direction == DP_COPY_TO_HOST};
    return node;
}

dpi_graph_node *dpi_node_of_launch(dp_function *function, const dp_launch *extents,
                                   const void *parameters)
{
    const dp_parameter *signature = function->signature;
    char *rest = NULL;
    dpi_graph_node *node = allocate(DPI_LAUNCH, function->name, 0, signature->bytes, &rest);
    if (!node)
        return NULL;
    memcpy(rest, parameters, signature->bytes);
    node->as.launch.function = function;
    node->as.launch.extents = *extents;
    for (uint32_t i = 0; i < signature->field_count; i++)
        node->as.launch.values[i] = rest + signature->fields[i]->offset;
    function->module->references++;
    return node;
}

dpi_graph_node *dpi_node_of_callback(void (*function)(void *), void *user)
{
    dpi_graph_node *node = allocate(DPI_CALLBACK, "dp_stream_callback", 0, 0, NULL);
    if (node) {
        node->as.callback.function = function;
        node->as.callback.user = user;
    }
    return node;
}

dp_status dpi_node_destroy(dpi_graph_node *node)
{
    const dp_status status = node && node->kind == DPI_LAUNCH
                                 ? dpi_module_release(node->as.launch.function->module)
                                 : DP_OK;
    free(node);
    return status;
}

dp_status dpi_node_run(dpi_graph_node *node, dp_stream *stream)
{
    const dpi_operand *ends = node->operands;
    switch (node->kind) {
    case DPI_OPERATOR:
        return dpi_call(stream, &node->as.arguments, NULL);
    case DPI_COPY:
        return dpi_copy(stream, ends[1].view.data, ends[0].view.data, (uint64_t)ends->span.end,
                        node->as.direction);
    case DPI_LAUNCH:
        return dpi_launch(stream, node->as.launch.function, &node->as.launch.extents,
                          node->as.launch.values);
    default:
        return dp_stream_callback(stream, node->as.callback.function, node->as.callback.user);
    }
}

static uintptr_t begin_of(const dpi_operand *operand)
{
    return (uintptr_t)operand->view.data + (uintptr_t)operand->span.begin;
}

static uintptr_t end_of(const dpi_operand *operand)
{
    return (uintptr_t)operand->view.data + (uintptr_t)operand->span.end;
}

bool dpi_operands_overlap(const dpi_operand *a, const dpi_operand *b)
{
    if (a->elsewhere != b->elsewhere ||
        dpi_max(begin_of(a), begin_of(b)) >= dpi_min(end_of(a), end_of(b)))
        return false;
    return a->view.layout || b->view.layout || dpi_tensors_overlap(&a->view, &b->view);
}

bool dpi_operand_is_dense(const dpi_operand *operand)
{
    return end_of(operand) - begin_of(operand) == dp_tensor_bytes(&operand->view);
}

bool dpi_operand_covers(const dpi_operand *a, const dpi_operand *b)
{
    return dpi_tensors_coincide(&a->view, &b->view) ||
           (dpi_operand_is_dense(a) && begin_of(a) <= begin_of(b) && end_of(b) <= end_of(a));
}

const dpi_operand *dpi_node_meets(const dpi_graph_node *node, unsigned ways,
                                  const dpi_operand *operand)
{
    for (uint32_t i = 0; node && i < node->operand_count; i++) {
        const dpi_operand *own = &node->operands[i];
        if (((own->read && ways & DPI_READING) || (own->written && ways & DPI_WRITING)) &&
            dpi_operands_overlap(own, operand))
            return own;
    }
    return NULL;
}
