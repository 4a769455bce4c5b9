#include "group.h"

#include "core/util.h"

const dpi_operand *dpi_node_result(const dpi_graph_node *node)
{
    if (!node || node->kind != DPI_OPERATOR || node->settled)
        return NULL;
    const dpi_arguments *arguments = &node->as.arguments;
    if (dpi_arguments_written(arguments) != 1U << (arguments->op->def.arg_count - 1))
        return NULL;
    const dpi_operand *last = &node->operands[node->operand_count - 1];
    return last->read || last->span.end == 0 ? NULL : last;
}

/* -1 for a node that is none. */
static int member_at(const dpi_group *group, size_t place)
{
    for (uint32_t i = 0; i < group->count; i++)
        if (group->places[i] == place)
            return (int)i;
    return -1;
}

/* The member that was the last to write the input, if it wrote that very tensor; else -1. */
static int source_of(const dpi_group *group, uint32_t member, const dpi_operand *input)
{
    for (size_t place = group->places[member]; place-- > group->places[0];) {
        const dpi_operand *written =
            dpi_node_meets(group->graph->nodes.items[place], DPI_WRITING, input);
        if (!written)
            continue;
        const bool same = written->view.dtype == input->view.dtype &&
                          dpi_tensors_coincide(&written->view, &input->view);
        return same ? member_at(group, place) : -1;
    }
    return -1;
}

dpi_group dpi_group_with(const dpi_group *group, size_t place)
{
    dpi_group grown = {.graph = group->graph, .count = group->count + 1};
    const bool in_front = group->count > 0 && place < group->places[0];
    memcpy(grown.places + in_front, group->places, group->count * sizeof *group->places);
    grown.places[in_front ? 0 : group->count] = place;
    for (uint32_t i = 0; i < grown.count; i++) {
        const dpi_graph_node *node = dpi_group_member(&grown, i);
        dp_link *link = &grown.links[i];
        link->op = node->as.arguments.op->def.number;
        link->args = node->as.arguments.values;
        memset(link->sources, -1, sizeof link->sources);
        for (const dpi_operand *input = node->operands; input->read; input++)
            link->sources[input->arg] = (int8_t)source_of(&grown, i, input);
    }
    return grown;
}

bool dpi_group_takes(const dpi_group *group, uint32_t member)
{
    for (uint32_t i = member + 1; i < group->count; i++)
        if (memchr(group->links[i].sources, (int)member, DP_MAX_ARGS))
            return true;
    return false;
}

/* Says "NODE DEED MEMBER", and is false. */
static bool blame(dpi_text *why, const dpi_graph_node *node, const char *deed,
                  const dpi_graph_node *member)
{
    dpi_text_add(why, "%s (%zu) %s %s (%zu)", node->name, node->number, deed, member->name,
                 member->number);
    return false;
}

static bool can_wait(const dpi_group *group, uint32_t member, bool kept, dpi_text *why)
{
    const dpi_graph_node *own = dpi_group_member(group, member);
    for (size_t place = group->places[member]; ++place < group->places[group->count - 1];) {
        const dpi_graph_node *node = group->graph->nodes.items[place];
        if (!node || member_at(group, place) >= 0)
            continue;
        if (dpi_node_is_opaque(node))
            return blame(why, node, "may use any memory, and comes after", own);
        for (const dpi_operand *input = own->operands; input->read; input++)
            if (group->links[member].sources[input->arg] < 0 &&
                dpi_node_meets(node, DPI_WRITING, input))
                return blame(why, node, "overwrites an input of", own);
        if (kept && dpi_node_meets(node, DPI_READING | DPI_WRITING, dpi_node_result(own)))
            return blame(why, node, "comes between, and uses the result of", own);
    }
    return true;
}

/* Whether the node at `place` reads any of `result` from memory, as it still would when fused. */
static bool looks_at(const dpi_group *group, size_t place, const dpi_operand *result)
{
    const dpi_graph_node *node = group->graph->nodes.items[place];
    const int member = member_at(group, place);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const dpi_operand *input = &node->operands[i];
        if (input->read && (member < 0 || group->links[member].sources[input->arg] < 0) &&
            dpi_operands_overlap(input, result))
            return true;
    }
    return false;
}

/* A result that is kept must still be written before the other members read it. */
static bool is_unseen(const dpi_group *group, uint32_t member, bool kept, dpi_text *why)
{
    const dpi_graph_node *own = dpi_group_member(group, member);
    const dpi_operand *result = dpi_node_result(own);
    const bool ends = kept || dpi_buffer_is_temporary(result->buffer);
    const size_t end = kept   ? group->places[group->count - 1] + 1
                       : ends ? result->buffer->end
                              : group->graph->nodes.count;
    const size_t reach = dpi_min(end, group->places[member] + DPI_RESULT_REACH);
    for (size_t place = group->places[member]; ++place < reach;) {
        const dpi_graph_node *node = group->graph->nodes.items[place];
        if (!node)
            continue;
        if (dpi_node_is_opaque(node))
            return blame(why, node, "may read the result of", own);
        if (looks_at(group, place, result))
            return blame(why, node, "also reads the result of", own);
        const dpi_operand *written = dpi_node_meets(node, DPI_WRITING, result);
        if (written && dpi_operand_covers(written, result))
            return true;
    }
    if (ends && reach == end)
        return true;
    dpi_text_add(why, "the result of %s (%zu) %s", own->name, own->number,
                 ends ? "is freed too late"
                      : "can be seen after the graph, as its memory is no temporary");
    return false;
}

bool dpi_group_frees(const dpi_group *group, uint32_t member, bool kept, dpi_text *why)
{
    dpi_text_clear(why);
    return can_wait(group, member, kept, why) && is_unseen(group, member, kept, why);
}
