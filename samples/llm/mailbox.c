#include "mailbox.h"

#include <assert.h>

/* Alignment is part of a plan, so a tensor must have the same in both mailboxes. */
enum { TRAY_ALIGNMENT = 256, TENSOR_ALIGNMENT = 16 };

/* The device has one tray of inputs and two of outputs. The host has the same three, and then the
 * second mailbox's inputs. */
static char *inputs_on_host(const mailboxes *self)
{
    return self->host + self->tray_bytes * DEVICE_TRAYS * self->turn;
}

bool mail_init(mailboxes *self, dp_stream *stream, uint64_t bytes)
{
    dp_device *device = dp_stream_device(stream);
    *self = (mailboxes){.stream = stream,
                        .tray_bytes = divide_up((int64_t)bytes, TRAY_ALIGNMENT) * TRAY_ALIGNMENT};
    if (mail_words(self).shape[0] > INT32_MAX)
        return FAIL("a step is too large to describe; lower --batch or --batch-tokens");
    return ok(dp_pinned_alloc(device, (DEVICE_TRAYS + 1) * self->tray_bytes,
                              (void **)&self->host)) &&
           ok(dp_memory_alloc(stream, DEVICE_TRAYS * self->tray_bytes, (void **)&self->device)) &&
           ok(dp_event_create(device, 0, &self->done[0])) &&
           ok(dp_event_create(device, 0, &self->done[1]));
}

bool mail_release(mailboxes *self)
{
    dp_event_destroy(self->done[0]);
    dp_event_destroy(self->done[1]);
    const bool freed = FREE_ALL(self->stream, self->device);
    return (!self->host || ok(dp_pinned_free(dp_stream_device(self->stream), self->host))) && freed;
}

void mail_begin(mailboxes *self)
{
    self->turn ^= 1;
    const uint64_t start = self->tray_bytes * (1 + self->turn);
    self->inputs = (tray){0, 0, self->tray_bytes};
    self->outputs = (tray){start, start, start + self->tray_bytes};
}

static void take(const mailboxes *self, tray *from, dp_tensor *tensor)
{
    tensor->data = self->device + from->next;
    from->next += divide_up((int64_t)dp_tensor_bytes(tensor), TENSOR_ALIGNMENT) * TENSOR_ALIGNMENT;
    assert(from->next <= from->end);
}

void *mail_input(mailboxes *self, dp_tensor *tensor)
{
    take(self, &self->inputs, tensor);
    return inputs_on_host(self) + ((char *)tensor->data - self->device);
}

void mail_output(mailboxes *self, dp_tensor *tensor)
{
    take(self, &self->outputs, tensor);
}

bool mail_send(mailboxes *self)
{
    const uint64_t first = self->inputs.copied, bytes = self->inputs.next - first;
    self->inputs.copied += bytes;
    return ok(
        dp_copy_to_device(self->stream, self->device + first, inputs_on_host(self) + first, bytes));
}

bool mail_end(mailboxes *self, dp_event **out_done)
{
    const uint64_t first = self->outputs.copied, bytes = self->outputs.next - first;
    *out_done = self->done[self->turn];
    return ok(dp_copy_to_host(self->stream, self->host + first, self->device + first, bytes)) &&
           ok(dp_event_record(*out_done, self->stream));
}
