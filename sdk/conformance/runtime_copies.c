/* Runtime cases: copies in each direction, of odd sizes and at odd offsets.
 *
 * Each copy has a slot of its own in a source and a target. The target starts as the complement of
 * the source, so a byte that is missing, and one too many, both show. */
#include "runtime_session.h"

#include <inttypes.h>

enum { GUARD_BYTES = 256, MOST_OFFSET = 15 };

static const uint64_t SIZES[] = {1,  2,  3,  4,   5,   7,    8,    15,   16,   17,   31,
                                 33, 64, 65, 255, 257, 1023, 4095, 4096, 4097, 16387};
static const uint64_t OFFSETS[] = {0, 1, 2, 3, 4, 8, MOST_OFFSET};

enum { PAIRS = DP_COUNT_OF(OFFSETS) * DP_COUNT_OF(OFFSETS) };

typedef struct side {
    dp_place place;
    dp_stream *stream;
    uint8_t *memory;
    uint8_t *image; /* on the host: what `memory` holds beforehand */
} side;

typedef struct trial {
    dp_session *session;
    side source, target;
    uint8_t *result;
    uint64_t bytes; /* of each copy */
    size_t copies;
} trial;

static uint64_t slot_bytes(uint64_t bytes)
{
    return (bytes + MOST_OFFSET) / GUARD_BYTES * GUARD_BYTES + 3 * GUARD_BYTES;
}

/* A single copy has two odd offsets that differ. */
static uint64_t source_offset(const trial *self, size_t copy)
{
    return self->copies == 1 ? MOST_OFFSET : OFFSETS[copy % DP_COUNT_OF(OFFSETS)];
}

static uint64_t target_offset(const trial *self, size_t copy)
{
    return self->copies == 1 ? 1 : OFFSETS[copy / DP_COUNT_OF(OFFSETS)];
}

static uint64_t start_of(const trial *self, size_t copy, uint64_t offset)
{
    return copy * slot_bytes(self->bytes) + GUARD_BYTES + offset;
}

static void draw_images(const trial *self, uint64_t total)
{
    const int64_t margin = GUARD_BYTES / 2;
    const int64_t end = (int64_t)self->bytes + margin;
    dp_session_randomise(self->session, self->source.image, total);
    memset(self->target.image, 0x5a, total);
    for (size_t copy = 0; copy < self->copies; copy++) {
        const uint8_t *from = self->source.image + start_of(self, copy, source_offset(self, copy));
        uint8_t *to = self->target.image + start_of(self, copy, target_offset(self, copy));
        for (int64_t i = -margin; i < end; i++)
            to[i] = (uint8_t)~from[i];
    }
}

static bool fill(const trial *self, const side *end, uint64_t total)
{
    if (end->place == DP_ON_DEVICE)
        return dp_session_ok(self->session,
                             dp_copy_to_device(end->stream, end->memory, end->image, total));
    memcpy(end->memory, end->image, total);
    return true;
}

static bool fetch(const trial *self, const side *end, uint64_t total)
{
    if (end->place == DP_ON_DEVICE &&
        !dp_session_ok(self->session,
                       dp_copy_to_host(end->stream, self->result, end->memory, total)))
        return false;
    if (!dp_session_ok(self->session, dp_stream_synchronize(end->stream)))
        return false;
    if (end->place != DP_ON_DEVICE)
        memcpy(self->result, end->memory, total);
    return true;
}

static dp_status queue_copy(const trial *self, size_t copy)
{
    const uint8_t *from = self->source.memory + start_of(self, copy, source_offset(self, copy));
    uint8_t *to = self->target.memory + start_of(self, copy, target_offset(self, copy));
    if (self->source.place != DP_ON_DEVICE)
        return dp_copy_to_device(self->target.stream, to, from, self->bytes);
    if (self->target.place != DP_ON_DEVICE)
        return dp_copy_to_host(self->source.stream, to, from, self->bytes);
    return dp_copy_between(self->target.stream, to, self->source.stream, from, self->bytes);
}

/* How many bytes lead up to the last one in which the two differ. */
static uint64_t differing_reach(const uint8_t *one, const uint8_t *other, uint64_t bytes)
{
    while (bytes > 0 && one[bytes - 1] == other[bytes - 1])
        bytes--;
    return bytes;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static bool judge_slot(const trial *self, size_t copy)
{
    dp_session *session = self->session;
    const uint64_t lead = GUARD_BYTES + target_offset(self, copy);
    const uint64_t start = start_of(self, copy, target_offset(self, copy));
    const uint8_t *want = self->source.image + start_of(self, copy, source_offset(self, copy));
    const uint8_t *before = self->target.image + start;
    const uint8_t *got = self->result + start;
    if (memcmp(got, want, self->bytes) != 0) {
        uint64_t right = 0;
        while (got[right] == want[right])
            right++;
        const uint64_t rest = self->bytes - right;
        if (memcmp(got + right, before + right, rest) == 0)
            return dp_session_fail(session, "is %" PRIu64 " byte%s short: the end was not written",
                                   rest, plural(rest));
        return dp_session_fail(session, "gave wrong data: byte %" PRIu64 " is 0x%02x, not 0x%02x",
                               right, got[right], want[right]);
    }
    const uint64_t excess = differing_reach(got + self->bytes, before + self->bytes,
                                            slot_bytes(self->bytes) - lead - self->bytes);
    if (excess > 0)
        return dp_session_fail(session, "wrote %" PRIu64 " byte%s too many, past its target's end",
                               excess, plural(excess));
    return memcmp(got - lead, before - lead, lead) == 0 ||
           dp_session_fail(session, "wrote before the start of its target");
}

static bool judge(const trial *self)
{
    for (size_t copy = 0; copy < self->copies; copy++)
        if (!judge_slot(self, copy))
            return dp_session_fail(self->session,
                                   "a copy of %" PRIu64 " byte%s from offset %" PRIu64
                                   " to offset %" PRIu64 " %s%s",
                                   self->bytes, plural(self->bytes), source_offset(self, copy),
                                   target_offset(self, copy), self->session->report.text,
                                   copy > 0 ? "; it is right between aligned addresses" : "");
    return true;
}

static bool run_trial(const trial *self)
{
    const uint64_t total = self->copies * slot_bytes(self->bytes);
    draw_images(self, total);
    bool good = fill(self, &self->source, total) && fill(self, &self->target, total);
    for (size_t copy = 0; good && copy < self->copies; copy++)
        good = dp_session_ok(self->session, queue_copy(self, copy));
    return good && fetch(self, &self->target, total) && judge(self) &&
           dp_session_ok(self->session, dp_stream_synchronize(self->source.stream));
}

static bool prepare_side(dp_session *owner, dp_place place, uint64_t total, side *out_side)
{
    *out_side = (side){.place = place, .stream = owner->first};
    return dp_session_buffer(owner, place, total, &out_side->memory) &&
           dp_session_buffer(owner, DP_PAGEABLE, total, &out_side->image);
}

static bool prepare(trial *self, dp_place from, dp_place to, uint64_t total)
{
    return prepare_side(self->session, from, total, &self->source) &&
           prepare_side(self->session, to, total, &self->target) &&
           dp_session_buffer(self->session, DP_PAGEABLE, total, &self->result);
}

static uint64_t sweep_bytes(void)
{
    return PAIRS * slot_bytes(SIZES[DP_COUNT_OF(SIZES) - 1]);
}

static bool run_sizes(trial *self, size_t copies)
{
    bool good = true;
    self->copies = copies;
    for (size_t i = 0; good && i < DP_COUNT_OF(SIZES); i++) {
        self->bytes = SIZES[i];
        good = run_trial(self);
    }
    return good;
}

static bool sweep(dp_session *session, dp_place from, dp_place to)
{
    trial self = {.session = session};
    return prepare(&self, from, to, sweep_bytes()) && run_sizes(&self, PAIRS);
}

static bool pageable_to_device(dp_session *session)
{
    return sweep(session, DP_PAGEABLE, DP_ON_DEVICE);
}

static bool pinned_to_device(dp_session *session)
{
    return sweep(session, DP_PINNED, DP_ON_DEVICE);
}

static bool device_to_pageable(dp_session *session)
{
    return sweep(session, DP_ON_DEVICE, DP_PAGEABLE);
}

static bool device_to_pinned(dp_session *session)
{
    return sweep(session, DP_ON_DEVICE, DP_PINNED);
}

static bool on_device(dp_session *session)
{
    return sweep(session, DP_ON_DEVICE, DP_ON_DEVICE);
}

static bool run_one(trial *self, uint64_t bytes)
{
    self->copies = 1;
    self->bytes = bytes;
    return run_trial(self);
}

/* More than a staging buffer or a descriptor of 24 bits holds. */
static uint64_t large_bytes(const dp_session *session)
{
    return dp_session_fit(session, DP_MIB(17)) + 3;
}

/* Filling and fetching are large copies of pageable memory too. */
static bool large(dp_session *session)
{
    const uint64_t bytes = large_bytes(session);
    trial self = {.session = session};
    if (!prepare(&self, DP_ON_DEVICE, DP_ON_DEVICE, slot_bytes(bytes)) || !run_one(&self, bytes))
        return false;
    side pinned = {DP_PINNED, session->first, NULL, self.source.image};
    if (!dp_session_buffer(session, DP_PINNED, slot_bytes(bytes), &pinned.memory))
        return false;
    trial upload = {
        .session = session, .source = pinned, .target = self.target, .result = self.result};
    trial download = {
        .session = session, .source = self.target, .target = pinned, .result = self.result};
    return run_one(&upload, bytes) && run_one(&download, bytes);
}

static bool between_streams(dp_session *session)
{
    return dp_session_hold(session, session->first) &&
           dp_session_ok(session, dp_copy_to_device(session->first, session->far, session->sent,
                                                    DP_SESSION_BYTES)) &&
           dp_session_ok(session, dp_copy_between(session->second, session->near, session->first,
                                                  session->far, DP_SESSION_BYTES)) &&
           dp_session_receive(session, session->second) && dp_session_release(session) &&
           dp_session_ok(session, dp_stream_synchronize(session->second)) &&
           dp_session_arrived(session, "a copy did not wait for the stream of its source");
}

static bool exchange(dp_session *session, const char *other_name)
{
    const uint64_t bytes = large_bytes(session);
    const uint64_t total = slot_bytes(bytes) + sweep_bytes();
    dp_session other = {.device_name = other_name};
    trial there = {.session = session};
    bool good =
        (dp_session_open(&other) && prepare_side(&other, DP_ON_DEVICE, total, &there.target)) ||
        dp_session_fail(session, "%s", other.report.text);
    good = good && prepare_side(session, DP_ON_DEVICE, total, &there.source) &&
           dp_session_buffer(session, DP_PAGEABLE, total, &there.result);
    trial back = {
        .session = session, .source = there.target, .target = there.source, .result = there.result};
    good = good && run_sizes(&there, 1) && run_sizes(&back, 1) && run_one(&there, bytes) &&
           run_one(&back, bytes);
    /* After a failure, work of this device may still use the other's memory. */
    good = dp_session_also(session, good, dp_stream_synchronize(session->first));
    const bool closed = dp_session_close(&other, true);
    return good && (closed || dp_session_fail(session, "%s", other.report.text));
}

static bool between_plugins(dp_session *session)
{
    return exchange(session, "ref");
}

static bool between_peers(dp_session *session)
{
    const char *id = dp_device_id(session->device);
    const int length = (int)strcspn(id, ":");
    dp_report name;
    dp_report_set(&name, "%.*s:%d", length, id, strcmp(id + length, ":0") == 0);
    dp_device *peer = NULL;
    if (dp_device_open(name.text, &peer) != DP_OK)
        return dp_session_skip(session, "it needs a second device: %s", dp_last_error());
    const bool good = exchange(session, name.text);
    dp_device_close(peer);
    return good;
}

const dp_runtime_case dp_copy_cases[] = {
    {"runtime/copies/pageable_to_device", pageable_to_device},
    {"runtime/copies/pinned_to_device", pinned_to_device},
    {"runtime/copies/device_to_pageable", device_to_pageable},
    {"runtime/copies/device_to_pinned", device_to_pinned},
    {"runtime/copies/on_device", on_device},
    {"runtime/copies/large", large},
    {"runtime/copies/between_streams", between_streams},
    {"runtime/copies/between_plugins", between_plugins},
    {"runtime/copies/between_peers", between_peers},
    {0},
};
