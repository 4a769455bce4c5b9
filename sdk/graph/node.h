/* One piece of captured work, and the memory that it names. */
#ifndef DP_GRAPH_NODE_H
#define DP_GRAPH_NODE_H

#include "core/call.h"
#include "core/module.h"

/* What one dp_memory_alloc of the capture gave, or older memory that the capture frees. One that it
 * allocates, fills and frees is a temporary. */
typedef struct dpi_buffer {
    char *address;
    uint64_t bytes;
    size_t number;
    bool freed;
    /* It keeps its address, which a launch or a callback may know. Any other temporary gives its
     * memory back when it is freed, and the graph finds a place for it. */
    bool fixed;
    bool preset;     /* the graph may read what was in it before, so it is no temporary */
    size_t first;    /* no node before this one uses it */
    size_t end;      /* nor, if it is freed, one from this one on */
    uint64_t offset; /* among the graph's own memory */

    /* For the capture alone. */
    dpi_span filled;                  /* bytes that nodes have surely written */
    const struct dpi_operand *latest; /* write */
    uint64_t returns;                 /* the allocator's count of those when it was freed */
} dpi_buffer;

static inline bool dpi_buffer_is_temporary(const dpi_buffer *buffer)
{
    return buffer && buffer->freed && !buffer->preset;
}

static inline bool dpi_buffer_moves(const dpi_buffer *buffer)
{
    return dpi_buffer_is_temporary(buffer) && !buffer->fixed;
}

/* A tensor of an operator, or the bytes at one end of a copy. */
typedef struct dpi_operand {
    dp_tensor view;
    dpi_span span;
    dpi_buffer *buffer; /* NULL for other memory */
    const char *name;
    uint32_t arg;
    bool read, written;
    bool elsewhere; /* in host memory that is not the device's */
} dpi_operand;

typedef enum dpi_work_kind { DPI_OPERATOR, DPI_COPY, DPI_LAUNCH, DPI_CALLBACK } dpi_work_kind;

typedef struct dpi_graph_node {
    dpi_work_kind kind;
    const char *name;
    size_t number;  /* among the captured nodes; a fused node has that of its last */
    dp_route route; /* an operator's */
    bool settled;   /* it is fused, or in a chain that the device has no operator for */
    union {
        dpi_arguments arguments; /* they point into the node */
        uint32_t direction;
        struct {
            dp_function *function;
            dp_launch extents;
            void *values[DP_MAX_ARGS];
        } launch;
        struct {
            void (*function)(void *);
            void *user;
        } callback;
    } as;
    uint32_t operand_count;
    dpi_operand operands[];
} dpi_graph_node;

/* Each copies what it is given, and gives NULL if the host has no memory. */
dpi_graph_node *dpi_node_of_call(const dpi_arguments *arguments);
dpi_graph_node *dpi_node_of_copy(const dp_device *device, void *target, const void *source,
                                 uint64_t bytes, uint32_t direction);
dpi_graph_node *dpi_node_of_launch(dp_function *function, const dp_launch *extents,
                                   const void *parameters);
dpi_graph_node *dpi_node_of_callback(void (*function)(void *), void *user);

/* Takes NULL too. */
dp_status dpi_node_destroy(dpi_graph_node *node);

/* Queues the work on the locked stream, as the program's own call would. */
dp_status dpi_node_run(dpi_graph_node *node, dp_stream *stream);

/* Such a node may read and write anything. */
static inline bool dpi_node_is_opaque(const dpi_graph_node *node)
{
    return node->kind == DPI_LAUNCH || node->kind == DPI_CALLBACK;
}

/* Whether it leaves no gaps in its span. Only for one that is written. */
bool dpi_operand_is_dense(const dpi_operand *operand);
bool dpi_operands_overlap(const dpi_operand *a, const dpi_operand *b);
/* Whether every byte of `b` is surely one of a's. */
bool dpi_operand_covers(const dpi_operand *a, const dpi_operand *b);

enum { DPI_READING = 1, DPI_WRITING = 2 };

/* One of the node's operands that it uses in one of those ways and that overlaps `operand`, or
 * NULL. The node may be NULL. */
const dpi_operand *dpi_node_meets(const dpi_graph_node *node, unsigned ways,
                                  const dpi_operand *operand);

#endif
