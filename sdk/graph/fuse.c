/* Finds the patterns and the chains in a graph, and fuses those that the device runs natively. */
#include "group.h"

#include "core/util.h"

typedef struct fuser {
    dp_graph *graph;
    dp_stream *stream;
    dp_status status; /* after a failure nothing more is fused */
} fuser;

static void note(fuser *self, const dpi_group *group, bool made, const char *why)
{
    dpi_text text;
    dpi_text_clear(&text);
    dpi_verdict verdict = {.made = made};
    for (uint32_t i = 0; i < group->count; i++) {
        const dpi_graph_node *node = dpi_group_member(group, i);
        dpi_text_separate(&text, " + ");
        dpi_text_add(&text, "%s (%zu)", node->name, node->number);
        verdict.node = node->number;
    }
    dpi_text_add(&text, ": %s", why);
    if (self->status == DP_OK)
        self->status = DPI_RESERVE(self->graph->verdicts);
    if (self->status == DP_OK && !(verdict.text = strdup(text.data)))
        self->status = dpi_no_host_memory();
    if (self->status == DP_OK)
        self->graph->verdicts.items[self->graph->verdicts.count++] = verdict;
}

/* The fused call's tensors are views of the members'. */
static dpi_buffer *buffer_of(const dpi_group *group, const dpi_operand *operand)
{
    for (uint32_t i = 0; operand->span.end > 0 && i < group->count; i++) {
        const dpi_graph_node *node = dpi_group_member(group, i);
        for (uint32_t j = 0; j < node->operand_count; j++) {
            dpi_buffer *buffer = node->operands[j].buffer;
            if (buffer && node->operands[j].written == operand->written &&
                (uintptr_t)operand->view.data - (uintptr_t)buffer->address < buffer->bytes)
                return buffer;
        }
    }
    return NULL;
}

/* Its memory is used until its work is done, at `place`. */
static void retire(dpi_graph_node **slot, size_t place)
{
    for (uint32_t i = 0; i < (*slot)->operand_count; i++) {
        dpi_buffer *buffer = (*slot)->operands[i].buffer;
        if (buffer)
            buffer->end = dpi_max(buffer->end, place + 1);
    }
    free(*slot);
    *slot = NULL;
}

static void replace(fuser *self, const dpi_group *group, const dpi_arguments *arguments)
{
    const size_t place = group->places[group->count - 1];
    dpi_graph_node **nodes = self->graph->nodes.items;
    dpi_graph_node *fused = dpi_node_of_call(arguments);
    if (!fused) {
        self->status = dpi_no_host_memory();
        return;
    }
    fused->number = nodes[place]->number;
    fused->settled = true;
    for (uint32_t i = 0; i < fused->operand_count; i++)
        fused->operands[i].buffer = buffer_of(group, &fused->operands[i]);
    for (uint32_t i = 0; i < group->count; i++)
        retire(&nodes[group->places[i]], place);
    nodes[place] = fused;
}

/* The plan stays for the replays. Only a refusal is worked out again, for its reason. */
static bool is_native(fuser *self, dpi_arguments *arguments, dpi_text *why)
{
    dp_device *device = self->graph->device;
    const char *name = arguments->op->def.name;
    dpi_plan *plan = NULL;
    dp_status status = dpi_plan_get(self->stream, arguments, NULL, &plan);
    if (status == DP_OK && plan->choice.method == DPI_KERNEL) {
        const dp_kernel *kernel = plan->choice.kernel;
        dpi_text_add(why, "%s is native, with kernel %s", name, kernel->name ? kernel->name : name);
        return true;
    }
    dpi_choice choice;
    dpi_text reason;
    if (status == DP_OK)
        status = dpi_route_choose(device, arguments, NULL, &choice, &reason);
    if (status == DP_OK)
        dpi_choice_release(device, &choice);
    else if (status != DP_ERROR_UNSUPPORTED)
        self->status = status;
    dpi_text_add(why, "%s is not native on %s: %s", name, device->id,
                 status == DP_OK ? reason.data : dp_last_error());
    return false;
}

/* The members are free to be replaced by `call`, if the device takes it. */
static bool offer(fuser *self, const dpi_group *group, const dp_fused_call *call)
{
    dpi_arguments arguments;
    dpi_text why;
    dpi_text_clear(&why);
    bool good = dpi_arguments_read(call->op, call->args, DP_MAX_ARGS, &arguments) == DP_OK &&
                dpi_arguments_check_whole(&arguments) == DP_OK;
    if (!good)
        dpi_text_add(&why, "in %s, %s", dp_op_definition(call->op)->name, dp_last_error());
    good = good && is_native(self, &arguments, &why);
    note(self, group, good, why.data);
    if (good)
        replace(self, group, &arguments);
    return good;
}

/* Adds a later call that takes the last member's result and carries the pattern on. */
static bool extend(const dp_pattern *pattern, dpi_group *group)
{
    const dp_graph *graph = group->graph;
    const uint32_t last = group->count - 1;
    const dpi_operand *result = dpi_node_result(dpi_group_member(group, last));
    const size_t end = dpi_min(graph->nodes.count, group->places[last] + DPI_GROUP_REACH);
    for (size_t place = group->places[last]; ++place < end;) {
        const dpi_graph_node *node = graph->nodes.items[place];
        if (!dpi_node_result(node) || !dpi_node_meets(node, DPI_READING, result))
            continue;
        const dpi_group grown = dpi_group_with(group, place);
        if (dpi_group_takes(&grown, last) && pattern->continues(grown.links, grown.count)) {
            *group = grown;
            return true;
        }
    }
    return false;
}

static bool try_pattern(fuser *self, const dp_pattern *pattern, const dpi_group *group)
{
    dp_fused_call call = {0};
    dpi_text why;
    const char *refusal = pattern->build(group->links, group->count, &call);
    for (uint32_t i = 0; !refusal && i + 1 < group->count; i++)
        if (!dpi_group_frees(group, i, i == 0 && pattern->keeps_first_output, &why))
            refusal = why.data;
    if (refusal)
        note(self, group, false, refusal);
    return !refusal && offer(self, group, &call);
}

/* The longest match goes first, so a device may have only that one, or only a shorter one. */
static void fuse_pattern(fuser *self, const dp_pattern *pattern, size_t place)
{
    dpi_group group = dpi_group_with(&(dpi_group){.graph = self->graph}, place);
    while (group.count < DP_FUSION_MAX_CALLS && extend(pattern, &group))
        continue;
    while (self->status == DP_OK && group.count > 1 && !try_pattern(self, pattern, &group))
        group.count--;
}

static dp_chain_role role_of(const dpi_graph_node *node)
{
    if (!dpi_node_result(node))
        return DP_CHAIN_NONE;
    return dp_chain_role_of(node->as.arguments.op->def.number, node->as.arguments.values);
}

static bool is_read_by(const dpi_group *group, const dpi_operand *result)
{
    for (uint32_t i = 0; i < group->count; i++)
        if (dpi_node_meets(dpi_group_member(group, i), DPI_READING, result))
            return true;
    return false;
}

/* Whether the earlier call at `place` is a step that serves the chain alone. */
static bool lengthen(fuser *self, const dpi_group *chain, size_t place, dpi_group *out_longer)
{
    const dpi_graph_node *node = self->graph->nodes.items[place];
    if (role_of(node) != DP_CHAIN_STEP || !is_read_by(chain, dpi_node_result(node)))
        return false;
    *out_longer = dpi_group_with(chain, place);
    if (!dpi_group_takes(out_longer, 0))
        return false;
    dpi_text why;
    const char *refusal =
        dpi_group_frees(out_longer, 0, false, &why)
            ? dp_chain_build(out_longer->links, out_longer->count, &(dp_fused_call){0})
            : why.data;
    if (refusal)
        note(self, out_longer, false, refusal);
    return !refusal;
}

/* False if a shorter chain is worth a try. A device without the operator is asked only once. */
static bool settle_chain(fuser *self, const dpi_group *chain)
{
    dp_fused_call call = {0};
    uint32_t cursor = 0;
    if (dp_chain_build(chain->links, chain->count, &call) || offer(self, chain, &call))
        return true;
    if (dpi_kernel_next(self->graph->device, dpi_op_by_number(call.op), &cursor))
        return false;
    for (uint32_t i = 0; i < chain->count; i++)
        dpi_group_member(chain, i)->settled = true;
    return true;
}

/* Going backwards, all that read a step's result have joined before the step is looked at. */
static void fuse_chain(fuser *self, size_t last)
{
    dpi_group chains[DP_FUSION_MAX_CALLS];
    dpi_group *chain = chains;
    *chain = dpi_group_with(&(dpi_group){.graph = self->graph}, last);
    for (size_t place = last; place-- > 0 && chain->places[0] - place < DPI_GROUP_REACH &&
                              chain->count < DP_FUSION_MAX_CALLS;)
        chain += lengthen(self, chain, place, chain + 1);
    while (self->status == DP_OK && chain > chains && !settle_chain(self, chain))
        chain--;
}

dp_status dpi_graph_fuse(dp_graph *graph, dp_stream *stream)
{
    fuser self = {graph, stream, DP_OK};
    dpi_graph_node **nodes = graph->nodes.items;
    for (size_t place = 0; self.status == DP_OK && place < graph->nodes.count; place++)
        for (const dp_pattern *pattern = dp_patterns; pattern->first; pattern++)
            if (dpi_node_result(nodes[place]) &&
                nodes[place]->as.arguments.op->def.number == pattern->first)
                fuse_pattern(&self, pattern, place);
    for (size_t place = graph->nodes.count; self.status == DP_OK && place-- > 0;)
        if (role_of(nodes[place]) != DP_CHAIN_NONE)
            fuse_chain(&self, place);
    size_t kept = 0;
    for (size_t place = 0; place < graph->nodes.count; place++)
        if (nodes[place])
            nodes[kept++] = nodes[place];
    graph->nodes.count = kept;
    return self.status;
}
