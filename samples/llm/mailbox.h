/* The small tensors that a step sends to the device and gets back. They lie side by side, alike in
 * pinned memory and on the device, so that one copy moves many. Two mailboxes take turns: the host
 * fills one while the device works on the other. On the device, where the stream keeps steps
 * apart, both have their inputs at the same addresses, so that one graph serves both. */
#ifndef LLM_MAILBOX_H
#define LLM_MAILBOX_H

#include "tensors.h"

enum { DEVICE_TRAYS = 3 };

/* Offsets into the mailboxes' memory. What lies from `copied` to `next` is still to be copied. */
typedef struct tray {
    uint64_t copied, next, end;
} tray;

typedef struct mailboxes {
    dp_stream *stream;
    char *host, *device;
    uint64_t tray_bytes;
    dp_event *done[2];
    int turn;
    tray inputs, outputs; /* of the mailbox whose turn it is */
} mailboxes;

/* A step may take `bytes` of inputs and as many of outputs. Release even after a failure. */
bool mail_init(mailboxes *self, dp_stream *stream, uint64_t bytes);
/* The stream must be idle. */
bool mail_release(mailboxes *self);

/* Turns to the other mailbox and empties it. The step that last used it must be done. */
void mail_begin(mailboxes *self);

/* Give device memory to a tensor that has its shape. An input is filled through the result. */
void *mail_input(mailboxes *self, dp_tensor *tensor);
void mail_output(mailboxes *self, dp_tensor *tensor);

/* Queues the copy of the new inputs. */
bool mail_send(mailboxes *self);
/* Queues the copy of the outputs, and gives the event after which the host may read them. */
bool mail_end(mailboxes *self, dp_event **out_done);

/* Where an output arrives. */
static inline void *mail_on_host(const mailboxes *self, const dp_tensor *tensor)
{
    return self->host + ((char *)tensor->data - self->device);
}

/* Both mailboxes as one i64 vector, from which a step can gather what the one before it chose. */
static inline dp_tensor mail_words(const mailboxes *self)
{
    return vector(self->device, DP_I64,
                  (int64_t)(DEVICE_TRAYS * self->tray_bytes / sizeof(int64_t)));
}

/* The index in those words at which an i64 tensor starts. */
static inline int32_t mail_place(const mailboxes *self, const dp_tensor *tensor)
{
    return (int32_t)((int64_t *)tensor->data - (int64_t *)self->device);
}

#endif
