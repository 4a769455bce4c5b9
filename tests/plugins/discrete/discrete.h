/* A test plugin that behaves like a discrete card: the host faults if it touches the card's memory,
 * and each stream is a thread that runs its work later, after seeded delays. */
#ifndef DISCRETE_H
#define DISCRETE_H

#include "control.h"

#include <devplug/collectives.h>
#include <devplug/graph.h>
#include <devplug/modules.h>
#include <devplug/plugin.h>

#include <pthread.h>
#include <stdbool.h>

extern DP_API discrete_controls discrete_control;

typedef struct card {
    pthread_mutex_t lock;
    struct region *regions;
    uint64_t capacity, used, max_allocation;
    unsigned seed;
    bool misaligned, contiguous_only, primitives_only, rough_divide, lazy;
    dp_kernel *kernels;
    uint32_t kernel_count;
    void *heap; /* of the faulty allocator */
    uint64_t heap_used;
} card;

/* Whether the comma-separated variable holds `word`. */
bool setting_has(const char *variable, const char *word);

/* A line for DISCRETE_JOURNAL. */
void journal(const char *what);

/* memory.c */
dp_status card_alloc(void *context, uint64_t bytes, void **out_memory);
dp_status card_free(void *context, void *memory);
/* Frees what a faulty `free` has left. */
void card_free_all(card *owner);
dp_status card_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                    uint32_t direction);
dp_status card_peer_copy(void *context, void *stream, void *target, void *source_context,
                         const void *source, uint64_t bytes);
/* Where the bytes from address + begin to address + end really are. Fails unless they lie within
 * one of the card's allocations. */
dp_status card_translate(card *owner, const void *address, int64_t begin, int64_t end,
                         void **out_host);

/* queue.c */
/* Runs `function` on a copy of `payload`: on the stream's thread, or at once without a stream. */
dp_status queue_push(void *stream, void (*function)(void *), const void *payload, size_t bytes);
dp_status queue_create(void *context, int32_t priority, void **out_stream);
void queue_destroy(void *context, void *stream);
dp_status queue_synchronize(void *context, void *stream);
/* Wakes the stream's thread. */
void queue_flush(void *stream);
dp_status queue_callback(void *context, void *stream, void (*function)(void *), void *user);
dp_status queue_wrap(void *context, void *native, void **out_stream);
dp_status queue_native(void *context, void *stream, void **out_native);
/* Runs a lazy stream's jobs on this thread, at most `most` of them, until *done if given. */
void queue_advance(void *stream, const _Atomic bool *done, int most);
extern dp_graph_calls graph_calls;
/* Takes the failure that a test has planted, if any. */
dp_status planted_failure(_Atomic dp_status *planted);

/* events.c */
void add_events(dp_plugin *plugin);

/* extensions.c */
extern dp_module_calls module_calls;
extern dp_collective_calls collective_calls;
const void *card_extension(void *context, const char *name);

/* gate.c */
void add_gate(dp_plugin *plugin);
dp_status pass_gate(const char *function);

/* polynomial.c */
extern const dp_op_def polynomial_def;

/* kernels.c */
enum { MOST_LIST_ITEMS = 16 }; /* in an attribute */
dp_status card_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count);

#endif
