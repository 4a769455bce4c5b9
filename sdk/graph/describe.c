/* What a graph tells about itself: figures, text and Graphviz. */
#include "group.h"

#include "core/util.h"

#include <inttypes.h>
#include <stdio.h>

static dp_graph_info summarise(const dp_graph *graph)
{
    dp_graph_info info = {.size = sizeof info,
                          .by_driver = !graph->why_core,
                          .captured_nodes = graph->captured_count,
                          .nodes = graph->nodes.count,
                          .host_nodes = graph->route_counts[DP_ROUTE_HOST]};
    for (size_t i = 0; i < graph->verdicts.count; i++)
        ++*(graph->verdicts.items[i].made ? &info.fusions_made : &info.fusions_declined);
    for (size_t i = 0; i < graph->holdings.count; i++)
        info.memory_bytes += graph->holdings.items[i].bytes;
    for (size_t i = 0; i < graph->presets.count; i++)
        info.memory_bytes += graph->presets.items[i].bytes;
    return info;
}

dp_status dp_graph_get_info(dp_graph *graph, dp_graph_info *info)
{
    if (!graph || !info)
        return dpi_null_argument();
    if (dpi_device_is_inherited(graph->device))
        return dpi_device_check(graph->device);
    pthread_mutex_lock(&graph->lock);
    const dp_graph_info whole = summarise(graph);
    pthread_mutex_unlock(&graph->lock);
    return dpi_give_sized(info, &whole, "a dp_graph_info");
}

/* Names and reasons come from plugins and modules, so only printable ASCII is written as it is. */
static void put_text(FILE *out, const char *text, bool quoted)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~')
            fprintf(out, quoted ? "\\\\x%02x" : "\\x%02x", *at);
        else if (quoted && *at == '&')
            fputs("&amp;", out);
        else
            fprintf(out, quoted && strchr("\"\\", *at) ? "\\%c" : "%c", *at);
    }
}

static void add_summary(dpi_text *text, const dp_graph *graph)
{
    const dp_graph_info info = summarise(graph);
    dpi_text_add(text,
                 "%s: nodes: %" PRIu64 " of %" PRIu64 " captured; fusions: %" PRIu64
                 " made, %" PRIu64 " declined; bytes: %" PRIu64 "; replayed by the %s%s",
                 graph->device->id, info.nodes, info.captured_nodes, info.fusions_made,
                 info.fusions_declined, info.memory_bytes,
                 info.by_driver ? "driver" : "core: ", info.by_driver ? "" : graph->why_core);
}

static void add_operand(dpi_text *text, const dpi_operand *operand)
{
    const dpi_buffer *buffer = operand->buffer;
    dpi_text_add(text, " %s=", operand->name);
    dpi_text_add_shape(text, &operand->view);
    if (!dpi_buffer_is_temporary(buffer)) {
        dpi_text_add(text, "@%p", operand->view.data);
        return;
    }
    dpi_text_add(text, "@t%zu", buffer->number);
    if (operand->view.data != buffer->address)
        dpi_text_add(text, "+%td", (char *)operand->view.data - buffer->address);
}

static void add_attribute(dpi_text *text, const dp_arg_def *def, const dp_value *value)
{
    dpi_text_add(text, " %s=", def->name);
    if (value->kind == DP_VALUE_INTS)
        for (uint32_t i = 0; i < value->count; i++)
            dpi_text_add(text, "%s%" PRId64, i ? "," : "", value->as.integers[i]);
    else if (value->kind == DP_VALUE_FLOAT)
        dpi_text_add(text, "%g", value->as.real);
    else if (value->kind == DP_VALUE_DTYPE)
        dpi_text_add(text, "%s", dp_dtype_name((dp_dtype)value->as.integer));
    else if (value->kind == DP_VALUE_BOOL)
        dpi_text_add(text, "%s", value->as.integer ? "true" : "false");
    else if (def->choices)
        dpi_text_add(text, "%s", def->choices[value->as.integer]);
    else
        dpi_text_add(text, "%" PRId64, value->as.integer);
}

static void add_title(dpi_text *text, const dpi_graph_node *node)
{
    dpi_text_add(text, "%zu %s", node->number, node->name);
    if (node->kind == DPI_OPERATOR || node->kind == DPI_LAUNCH)
        dpi_text_add(text, " (%s)",
                     node->kind == DPI_LAUNCH ? "launch" : dp_route_name(node->route));
}

/* The inputs, the attributes that are not at their defaults, and the outputs. */
static void add_arguments(dpi_text *text, const dpi_graph_node *node)
{
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (node->operands[i].read)
            add_operand(text, &node->operands[i]);
    const dpi_arguments *arguments = &node->as.arguments;
    for (uint32_t i = 0; node->kind == DPI_OPERATOR && i < arguments->op->def.arg_count; i++) {
        const dp_arg_def *def = &arguments->op->def.args[i];
        if (!(arguments->tensors >> i & 1) &&
            !dpi_values_equal(&arguments->values[i], &def->default_value))
            add_attribute(text, def, &arguments->values[i]);
    }
    dpi_text_add(text, "%s", node->operand_count ? " ->" : "");
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (node->operands[i].written)
            add_operand(text, &node->operands[i]);
}

static void print_text(FILE *out, const dp_graph *graph)
{
    dpi_text text;
    dpi_text_clear(&text);
    add_summary(&text, graph);
    put_text(out, text.data, false);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        dpi_text_clear(&text);
        add_title(&text, graph->nodes.items[i]);
        add_arguments(&text, graph->nodes.items[i]);
        fputs("\n  ", out);
        put_text(out, text.data, false);
    }
    for (size_t i = 0; i < graph->verdicts.count; i++) {
        fputs(graph->verdicts.items[i].made ? "\nfused " : "\ndeclined ", out);
        put_text(out, graph->verdicts.items[i].text, false);
    }
    fputc('\n', out);
}

/* From the nodes that wrote the input, back to one that wrote all of it. */
static void print_edges(FILE *out, const dp_graph *graph, size_t reader, const dpi_operand *input)
{
    for (size_t place = reader; place-- > 0 && reader - place < DPI_RESULT_REACH;) {
        const dpi_graph_node *node = graph->nodes.items[place];
        const dpi_operand *written = dpi_node_meets(node, DPI_WRITING, input);
        if (!written || written->buffer != input->buffer)
            continue;
        dpi_text text;
        dpi_text_clear(&text);
        dpi_text_add_shape(&text, &input->view);
        fprintf(out, "  n%zu -> n%zu [label=\"%s\"];\n", node->number,
                graph->nodes.items[reader]->number, text.data);
        if (dpi_operand_covers(written, input))
            return;
    }
}

/* The node with that number, or the next one if it was fused later on. */
static size_t surviving_number(const dp_graph *graph, size_t number)
{
    size_t low = 0;
    for (size_t high = graph->nodes.count - 1; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (graph->nodes.items[middle]->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return graph->nodes.items[low]->number;
}

static void print_graphviz(FILE *out, const dp_graph *graph)
{
    dpi_text text;
    dpi_text_clear(&text);
    add_summary(&text, graph);
    fputs("digraph devplug {\n  node [shape=box];\n  label=\"", out);
    put_text(out, text.data, true);
    fputs("\";\n", out);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const dpi_graph_node *node = graph->nodes.items[i];
        dpi_text_clear(&text);
        add_title(&text, node);
        fprintf(out, "  n%zu [label=\"", node->number);
        put_text(out, text.data, true);
        fputs(node->route == DP_ROUTE_HOST ? "\", color=red];\n" : "\"];\n", out);
        for (uint32_t j = 0; j < node->operand_count; j++)
            if (node->operands[j].read)
                print_edges(out, graph, i, &node->operands[j]);
    }
    for (size_t i = 0; i < graph->verdicts.count; i++) {
        const dpi_verdict *verdict = &graph->verdicts.items[i];
        fprintf(out, "  f%zu [shape=note, color=%s ", i,
                verdict->made ? "darkgreen, label=\"fused" : "orange, label=\"declined");
        put_text(out, verdict->text, true);
        fprintf(out, "\"];\n  f%zu -> n%zu [style=dotted, arrowhead=none];\n", i,
                surviving_number(graph, verdict->node));
    }
    fputs("}\n", out);
}

static dp_status print(dp_graph *graph, int32_t format)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return dpi_no_host_memory();
    (format == DP_GRAPH_TEXT ? print_text : print_graphviz)(out, graph);
    const bool failed = ferror(out);
    if (fclose(out) != 0 || failed || !text) {
        free(text);
        return dpi_no_host_memory();
    }
    graph->descriptions[format] = text;
    return DP_OK;
}

dp_status dp_graph_describe(dp_graph *graph, int32_t format, const char **out_text)
{
    if (!graph || !out_text)
        return dpi_null_argument();
    if (format != DP_GRAPH_TEXT && format != DP_GRAPH_GRAPHVIZ)
        return dpi_invalid("%d is neither DP_GRAPH_TEXT nor DP_GRAPH_GRAPHVIZ", format);
    if (dpi_device_is_inherited(graph->device))
        return dpi_device_check(graph->device);
    pthread_mutex_lock(&graph->lock);
    const dp_status status = graph->descriptions[format] ? DP_OK : print(graph, format);
    *out_text = graph->descriptions[format];
    pthread_mutex_unlock(&graph->lock);
    return status;
}
