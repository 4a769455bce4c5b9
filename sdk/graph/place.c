/* Addresses for a graph's temporaries. */
#include "graph.h"

#include "core/util.h"

/* No device's addresses come near these. */
static const uint64_t MADE_UP = UINT64_C(1) << 62;

static uint64_t padded_bytes(const dp_device *device, const dpi_buffer *buffer)
{
    return dpi_round_up(buffer->bytes + device->properties.tail_padding, device->allocator.unit);
}

/* Moves each temporary to its offset in a line of memory that is cut into pieces of one size. */
static void move_buffers(dp_graph *graph, char *const *pieces, uint64_t piece_bytes)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        dpi_graph_node *node = graph->nodes.items[i];
        for (dpi_operand *at = node->operands; at < node->operands + node->operand_count; at++) {
            const dpi_buffer *buffer = at->buffer;
            if (dpi_buffer_moves(buffer))
                at->view.data = pieces[buffer->offset / piece_bytes] +
                                buffer->offset % piece_bytes +
                                ((char *)at->view.data - buffer->address);
        }
    }
    for (size_t i = 0; i < graph->buffers.count; i++) {
        dpi_buffer *buffer = graph->buffers.items[i];
        if (dpi_buffer_moves(buffer))
            buffer->address = pieces[buffer->offset / piece_bytes] + buffer->offset % piece_bytes;
    }
}

void dpi_graph_separate(dp_graph *graph)
{
    uint64_t offset = 0;
    for (size_t i = 0; i < graph->buffers.count; i++) {
        dpi_buffer *buffer = graph->buffers.items[i];
        buffer->offset = offset;
        offset += padded_bytes(graph->device, buffer);
    }
    move_buffers(graph, &(char *){(char *)(uintptr_t)MADE_UP}, MADE_UP);
}

/* Fusion has changed them. A temporary that it made needless is left with an end of 0. */
static void measure_lives(dp_graph *graph)
{
    for (size_t i = 0; i < graph->buffers.count; i++) {
        graph->buffers.items[i]->end = 0;
        graph->buffers.items[i]->offset = 0;
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const dpi_graph_node *node = graph->nodes.items[i];
        for (uint32_t j = 0; j < node->operand_count; j++) {
            dpi_buffer *buffer = node->operands[j].buffer;
            if (buffer && buffer->end == 0)
                buffer->first = i;
            if (buffer)
                buffer->end = i + 1;
        }
    }
}

typedef struct gap {
    uint64_t begin, end;
} gap;

typedef struct layout {
    const dp_device *device;
    uint64_t piece_bytes; /* the most that one allocation gives; no gap lies in two pieces */
    uint64_t top, bytes;  /* where the buffers end now, and at the most */
    gap *gaps;            /* below the top, rising */
    size_t gap_count;
} layout;

static void remove_gap(layout *self, size_t place)
{
    self->gap_count--;
    memmove(self->gaps + place, self->gaps + place + 1, (self->gap_count - place) * sizeof(gap));
}

static void add_gap(layout *self, gap freed)
{
    size_t place = self->gap_count;
    while (place > 0 && self->gaps[place - 1].begin > freed.begin)
        place--;
    if (place < self->gap_count && self->gaps[place].begin == freed.end &&
        freed.end % self->piece_bytes) {
        freed.end = self->gaps[place].end;
        remove_gap(self, place);
    }
    if (place > 0 && self->gaps[place - 1].end == freed.begin && freed.begin % self->piece_bytes) {
        freed.begin = self->gaps[--place].begin;
        remove_gap(self, place);
    }
    if (freed.end == self->top) {
        self->top = freed.begin;
        return;
    }
    memmove(self->gaps + place + 1, self->gaps + place, (self->gap_count++ - place) * sizeof(gap));
    self->gaps[place] = freed;
}

/* The lowest offset that has room. */
static uint64_t take(layout *self, uint64_t bytes)
{
    for (size_t place = 0; place < self->gap_count; place++) {
        const gap found = self->gaps[place];
        if (found.end - found.begin < bytes)
            continue;
        self->gaps[place].begin += bytes;
        if (found.end - found.begin == bytes)
            remove_gap(self, place);
        return found.begin;
    }
    const uint64_t top = self->top;
    const bool fits = top % self->piece_bytes + bytes <= self->piece_bytes;
    const uint64_t offset = fits ? top : dpi_round_up(top, self->piece_bytes);
    self->top = offset + bytes;
    self->bytes = dpi_max(self->bytes, self->top);
    if (!fits)
        add_gap(self, (gap){top, offset});
    return offset;
}

/* The operand's buffer if that moves, and no earlier operand of the node has it; else NULL. */
static dpi_buffer *first_mention(const dpi_graph_node *node, uint32_t operand)
{
    dpi_buffer *buffer = node->operands[operand].buffer;
    for (uint32_t i = 0; i < operand; i++)
        if (node->operands[i].buffer == buffer)
            return NULL;
    return dpi_buffer_moves(buffer) ? buffer : NULL;
}

static dp_status lay_out(dp_graph *graph, layout *self)
{
    self->gaps = calloc(2 * graph->buffers.count + 1, sizeof(gap));
    if (!self->gaps)
        return dpi_no_host_memory();
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const dpi_graph_node *node = graph->nodes.items[i];
        for (uint32_t j = 0; j < node->operand_count; j++) {
            dpi_buffer *buffer = first_mention(node, j);
            if (buffer && buffer->first == i)
                buffer->offset = take(self, padded_bytes(self->device, buffer));
        }
        for (uint32_t j = 0; j < node->operand_count; j++) {
            const dpi_buffer *buffer = first_mention(node, j);
            if (buffer && buffer->end == i + 1)
                add_gap(self,
                        (gap){buffer->offset, buffer->offset + padded_bytes(self->device, buffer)});
        }
    }
    free(self->gaps);
    return DP_OK;
}

dp_status dpi_graph_place(dp_graph *graph, dp_stream *stream)
{
    const dp_device *device = graph->device;
    const uint64_t largest = dpi_min(device->properties.max_allocation, MADE_UP);
    layout whole = {.device = device, .piece_bytes = largest & ~(device->allocator.unit - 1)};
    measure_lives(graph);
    dp_status status = lay_out(graph, &whole);
    if (status != DP_OK || whole.bytes == 0)
        return status;
    const uint64_t count = (whole.bytes - 1) / whole.piece_bytes + 1;
    char **pieces = calloc(count, sizeof *pieces);
    if (!pieces)
        return dpi_no_host_memory();
    for (uint64_t i = 0; status == DP_OK && i < count; i++) {
        const uint64_t bytes = dpi_min(whole.bytes - i * whole.piece_bytes, whole.piece_bytes);
        void *memory = NULL;
        status = dpi_holdings_alloc(&graph->holdings, stream,
                                    bytes - device->properties.tail_padding, &memory);
        pieces[i] = memory;
    }
    if (status == DP_OK)
        move_buffers(graph, pieces, whole.piece_bytes);
    free(pieces);
    return status;
}
