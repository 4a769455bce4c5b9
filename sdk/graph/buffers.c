#include "buffers.h"

#include <inttypes.h>

/* The position of the first buffer that ends above `address`. */
static size_t search(const dpi_buffers *self, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = self->sorted.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const dpi_buffer *buffer = self->sorted.items[middle];
        if ((uintptr_t)buffer->address + buffer->bytes > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Memory that has gone back to the driver since its buffer was freed may be anyone's by now. */
static dpi_buffer *buffer_at(const dpi_buffers *self, const void *address)
{
    const size_t position = search(self, (uintptr_t)address);
    dpi_buffer *buffer = position < self->sorted.count ? self->sorted.items[position] : NULL;
    if (!buffer || (uintptr_t)buffer->address > (uintptr_t)address)
        return NULL;
    const bool stale =
        dpi_buffer_moves(buffer) && buffer->returns != self->graph->device->allocator.returns;
    return stale ? NULL : buffer;
}

/* There is room for it. It replaces those that it overlaps. */
static void insert(dpi_buffers *self, dpi_buffer *buffer)
{
    dpi_buffer **items = self->sorted.items;
    const uintptr_t address = (uintptr_t)buffer->address;
    const size_t first = search(self, address);
    size_t end = first;
    while (end < self->sorted.count && (uintptr_t)items[end]->address < address + buffer->bytes)
        end++;
    memmove(items + first + 1, items + end, (self->sorted.count - end) * sizeof(dpi_buffer *));
    items[first] = buffer;
    self->sorted.count += first + 1 - end;
}

static dp_status make_buffer(dpi_buffers *self, uint64_t bytes, dpi_buffer **out_buffer)
{
    dp_graph *graph = self->graph;
    dp_status status = DPI_RESERVE(graph->buffers);
    if (status == DP_OK)
        status = DPI_RESERVE(self->sorted);
    if (status != DP_OK)
        return status;
    dpi_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return dpi_no_host_memory();
    *buffer =
        (dpi_buffer){.bytes = bytes, .number = graph->buffers.count, .first = graph->nodes.count};
    *out_buffer = graph->buffers.items[graph->buffers.count++] = buffer;
    return DP_OK;
}

/* The memory of a fixed temporary cannot go back to the allocator, so it is used again here. The
 * caller may keep what it gets, which must therefore not be much too large. */
dp_status dpi_buffers_alloc(dpi_buffers *self, dp_stream *stream, uint64_t bytes, void **out_memory)
{
    dpi_buffer *buffer = NULL;
    dp_status status = make_buffer(self, bytes, &buffer);
    if (status != DP_OK)
        return status;
    dpi_holdings *holdings = &self->graph->holdings;
    dpi_holding *spare = dpi_holdings_find_spare(holdings, bytes);
    if (spare && spare->bytes / 2 <= bytes) {
        *out_memory = spare->memory;
        buffer->bytes = spare->bytes;
        buffer->fixed = true;
        *spare = holdings->items[--holdings->count];
    } else {
        status = dpi_memory_alloc(stream, bytes, out_memory);
    }
    buffer->address = *out_memory;
    if (status == DP_OK)
        insert(self, buffer);
    else
        buffer->bytes = 0;
    return status;
}

dp_status dpi_buffers_free(dpi_buffers *self, void *memory, bool *out_kept)
{
    dp_graph *graph = self->graph;
    const uint64_t held_bytes = dpi_memory_size(graph->device, memory);
    dpi_buffer *buffer = buffer_at(self, memory);
    if (held_bytes == 0)
        return DP_OK;
    if (buffer && buffer->freed && !dpi_buffer_moves(buffer))
        return dpi_invalid("%s: %p is freed already", graph->device->id, memory);
    const bool older = !buffer || buffer->freed || buffer->address != memory;
    dp_status status = DPI_RESERVE(graph->presets);
    if (status == DP_OK)
        status = DPI_RESERVE(graph->holdings);
    if (status == DP_OK && older)
        status = make_buffer(self, held_bytes, &buffer);
    if (status != DP_OK)
        return status;
    if (older) {
        buffer->address = memory;
        buffer->preset = true;
        insert(self, buffer);
    }
    buffer->freed = true;
    buffer->fixed |= self->opaque_end > buffer->first;
    buffer->end = graph->nodes.count;
    buffer->returns = graph->device->allocator.returns;
    *out_kept = !dpi_buffer_moves(buffer);
    const dpi_holding holding = {memory, buffer->bytes, true};
    return *out_kept
               ? dpi_holdings_add(buffer->preset ? &graph->presets : &graph->holdings, holding)
               : DP_OK;
}

static dpi_buffer *buffer_of(const dpi_buffers *self, const dpi_operand *operand)
{
    const bool has_memory = !operand->elsewhere && operand->span.end > 0;
    return has_memory ? buffer_at(self, operand->view.data) : NULL;
}

static dpi_span place_of(const dpi_operand *operand)
{
    const int64_t offset = (char *)operand->view.data - operand->buffer->address;
    return (dpi_span){offset + operand->span.begin, offset + operand->span.end};
}

static dp_status check_use(const dpi_buffers *self, const dpi_operand *operand)
{
    const dpi_buffer *buffer = operand->buffer;
    const dpi_span place = place_of(operand);
    if (buffer->freed)
        return dpi_invalid("%s is in memory that this capture has freed", operand->name);
    if (place.begin < 0 || (uint64_t)place.end > buffer->bytes)
        return dpi_invalid("%s reaches outside the %" PRIu64 " bytes that were allocated for it",
                           operand->name, buffer->bytes);
    if (operand->read && buffer->fixed && !buffer->latest && self->opaque_end <= buffer->first)
        return dpi_invalid("%s is read before the graph writes it, and shares its memory with a "
                           "temporary; allocate it before dp_graph_begin",
                           operand->name);
    return DP_OK;
}

/* What no node has surely written may have been filled in from elsewhere, such as another stream.
 * After a launch or a callback there is no telling. */
static void note_read(const dpi_buffers *self, const dpi_operand *operand)
{
    dpi_buffer *buffer = operand->buffer;
    const dpi_span place = place_of(operand);
    const bool written = (buffer->filled.begin <= place.begin && place.end <= buffer->filled.end) ||
                         (buffer->latest && dpi_operand_covers(buffer->latest, operand));
    buffer->preset |= !written && self->opaque_end <= buffer->first;
}

static void note_write(const dpi_operand *operand)
{
    dpi_span *filled = &operand->buffer->filled;
    const dpi_span place = place_of(operand);
    operand->buffer->latest = operand;
    if (!dpi_operand_is_dense(operand))
        return;
    if (place.begin <= filled->end && filled->begin <= place.end)
        *filled = (dpi_span){place.begin < filled->begin ? place.begin : filled->begin,
                             place.end > filled->end ? place.end : filled->end};
    else if (place.end - place.begin > filled->end - filled->begin)
        *filled = place;
}

dp_status dpi_buffers_use(dpi_buffers *self, dpi_graph_node *node)
{
    dpi_operand *const end = node->operands + node->operand_count;
    for (dpi_operand *operand = node->operands; operand < end; operand++) {
        operand->buffer = buffer_of(self, operand);
        const dp_status status = operand->buffer ? check_use(self, operand) : DP_OK;
        if (status != DP_OK)
            return status;
    }
    for (const dpi_operand *operand = node->operands; operand < end; operand++)
        if (operand->buffer && operand->read)
            note_read(self, operand);
    for (const dpi_operand *operand = node->operands; operand < end; operand++)
        if (operand->buffer && operand->written)
            note_write(operand);
    if (dpi_node_is_opaque(node))
        self->opaque_end = self->graph->nodes.count + 1;
    return DP_OK;
}

/* Leaves `first` 0 in the preset buffers that some node may use, and in no others. */
static void find_used_presets(const dpi_buffers *self)
{
    const dp_graph *graph = self->graph;
    for (size_t i = 0; i < graph->buffers.count; i++)
        if (graph->buffers.items[i]->preset)
            graph->buffers.items[i]->first = self->opaque_end == 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const dpi_graph_node *node = graph->nodes.items[i];
        for (uint32_t j = 0; j < node->operand_count; j++) {
            dpi_buffer *buffer = buffer_of(self, &node->operands[j]);
            if (buffer && buffer->preset)
                buffer->first = 0;
        }
    }
}

void dpi_buffers_close(dpi_buffers *self, dpi_holdings *unused)
{
    dpi_holdings *presets = &self->graph->presets;
    size_t kept = 0;
    find_used_presets(self);
    for (size_t i = 0; i < presets->count; i++) {
        const dpi_buffer *buffer = buffer_at(self, presets->items[i].memory);
        if (!buffer || buffer->first == 0 || dpi_holdings_add(unused, presets->items[i]) != DP_OK)
            presets->items[kept++] = presets->items[i];
    }
    presets->count = kept;
    for (size_t i = 0; i < self->graph->holdings.count; i++)
        self->graph->holdings.items[i].spare = false;
    free(self->sorted.items);
}
