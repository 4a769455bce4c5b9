/* What the files of the frozen plugin share. */
#ifndef COMPAT_PLUGIN_H
#define COMPAT_PLUGIN_H

#include <devplug/plugin.h>

typedef struct work {
    void (*run)(const struct work *job);
    void (*function)(void *);
    void *target;
    const void *source;
    uint64_t count;
    float number;
} work;

typedef struct queue {
    struct tape *recording;
    int taken; /* by its creator, and by each wrapper */
} queue;

typedef struct chip {
    queue streams[16];
    double clock;
} chip;

/* plugin.c */
dp_status queue_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                     uint32_t direction);
dp_status already_done(void *context, void *object);
void release_nothing(void *context, void *object);
void destroy(void *context, void *object);

/* plugin_extensions.c */
/* Runs the work now, or records it. `stream` may be NULL. */
dp_status submit(queue *stream, work job);
const void *find_extension(void *context, const char *name);

/* plugin_kernels.c */
extern const dp_op_def scale_def;
dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count);

#endif
