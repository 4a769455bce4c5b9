/* Fills weights on the device through a few MiB of pinned memory, so that the host never holds a
 * whole tensor. Targets are vectors or matrices; all work is queued on the one stream. */
#ifndef LLM_UPLOAD_H
#define LLM_UPLOAD_H

#include "checkpoint.h"
#include "tensors.h"

typedef struct uploader {
    dp_stream *stream;
    void *staging[2];    /* one is filled while the other is copied */
    dp_event *copied[2]; /* when each may be filled again */
    int turn;
    void *unconverted; /* device memory for a piece as the file has it */
    void *noise;       /* device memory with random weights, made on first use */
    uint64_t random_state;
} uploader;

/* Destroy even after a failure. */
bool uploader_init(uploader *self, dp_stream *stream);
/* Waits for the uploads. */
bool uploader_destroy(uploader *self);

/* Converts to the dtype and strides of `target`, which takes the stored values from `row` and
 * `column` on. Nothing else is read. */
bool upload_stored(uploader *self, stored_tensor source, int64_t row, int64_t column,
                   const dp_tensor *target);

/* For contiguous targets, all of one dtype. */
bool upload_random(uploader *self, const dp_tensor *target);
bool upload_ones(uploader *self, const dp_tensor *target);

#endif
