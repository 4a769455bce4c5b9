/* Random calls of the allocator, checked against a model. The streams are lazy, so a seed fixes the
 * whole run, and a callback tells the model how far each has really come. */
#include "core/fixture.h"

SUITE(allocator_model);

enum { SEEDS = 3, STEPS = 4000, STREAMS = 4, SLOTS = 48, MOST_GHOSTS = STEPS, MIB = 1 << 20 };

/* Work is numbered within each lane, and a lane goes on when its stream is replaced. */
typedef struct lane {
    dp_stream *stream;
    int queued, finished;
} lane;

typedef struct block {
    uintptr_t begin, end; /* with the tail padding */
    int owner;
    bool users[STREAMS];
    int awaits[STREAMS]; /* once it is freed, the work that must finish in each lane */
} block;

typedef struct model {
    unsigned seed, state;
    int step;
    lane lanes[STREAMS];
    block held[SLOTS];
    block ghosts[MOST_GHOSTS]; /* freed, with work that may not have finished */
    int ghost_count;
    uint64_t limit, allocations;
    int refusals, ordered_reuses;
} model;

/* Criterion reports each assertion to its runner, which would take most of the time. */
#define HOLDS(self, condition) ((condition) ? (void)0 : report(self, #condition))

static void report(const model *self, const char *condition)
{
    cr_assert_fail("seed %u, step %d: %s; %s", self->seed, self->step, condition, dp_last_error());
}

static int draw(model *self, int bound)
{
    return rand_r(&self->state) % bound;
}

static void note_progress(void *finished)
{
    ++*(int *)finished;
}

static void queue_work(model *self, lane *on)
{
    HOLDS(self, dp_stream_callback(on->stream, note_progress, &on->finished) == DP_OK);
    on->queued++;
}

static bool overlap(const block *a, const block *b)
{
    return a->begin < b->end && b->begin < a->end;
}

static bool is_finished(const model *self, const block *ghost, int except)
{
    for (int i = 0; i < STREAMS; i++)
        if (i != except && self->lanes[i].finished < ghost->awaits[i])
            return false;
    return true;
}

/* Only the new owner's own work may be pending, since that comes first on its stream. */
static void check_fresh(model *self, const block *fresh)
{
    HOLDS(self, fresh->begin % DISCRETE_ALIGNMENT == 0);
    for (int slot = 0; slot < SLOTS; slot++)
        HOLDS(self, !overlap(fresh, &self->held[slot]));
    int kept = 0;
    for (int i = 0; i < self->ghost_count; i++) {
        const block *ghost = &self->ghosts[i];
        if (is_finished(self, ghost, -1))
            continue;
        HOLDS(self, !overlap(fresh, ghost) || is_finished(self, ghost, fresh->owner));
        self->ordered_reuses += overlap(fresh, ghost);
        self->ghosts[kept++] = *ghost;
    }
    self->ghost_count = kept;
}

static dp_memory_stats read_stats(const model *self)
{
    dp_memory_stats stats = {.size = sizeof stats};
    HOLDS(self, dp_memory_get_stats(device, &stats) == DP_OK);
    return stats;
}

static void allocate(model *self, block *slot, int owner)
{
    const uint64_t bytes = 1 + (uint64_t)draw(self, 1 << (6 + draw(self, 16)));
    const uint64_t held_before = read_stats(self).held_bytes;
    void *memory = NULL;
    const dp_status status = dp_memory_alloc(self->lanes[owner].stream, bytes, &memory);
    const uint64_t held = read_stats(self).held_bytes;
    HOLDS(self, !self->limit || held <= self->limit || held <= held_before);
    if (status != DP_OK) {
        HOLDS(self, status == DP_ERROR_OUT_OF_MEMORY && self->limit && !memory);
        HOLDS(self, held + bytes + DISCRETE_TAIL_PADDING + DISCRETE_ALIGNMENT > self->limit);
        self->refusals++;
        return;
    }
    const block fresh = {.begin = (uintptr_t)memory,
                         .end = (uintptr_t)memory + bytes + DISCRETE_TAIL_PADDING,
                         .owner = owner};
    check_fresh(self, &fresh);
    *slot = fresh;
    slot->users[owner] = true;
    self->allocations++;
}

/* The card refuses a copy that is not within one of its allocations. */
static void use(model *self, block *slot, int user)
{
    static char byte;
    lane *on = &self->lanes[user];
    HOLDS(self, dp_memory_record_use(on->stream, (void *)slot->begin) == DP_OK);
    HOLDS(self, dp_copy_to_device(on->stream, (void *)(slot->end - 1), &byte, 1) == DP_OK);
    queue_work(self, on);
    slot->users[user] = true;
}

static void release(model *self, block *slot, int releaser)
{
    slot->users[releaser] = true;
    for (int i = 0; i < STREAMS; i++)
        slot->awaits[i] = slot->users[i] ? self->lanes[i].queued : 0;
    HOLDS(self, dp_memory_free(self->lanes[releaser].stream, (void *)slot->begin) == DP_OK);
    self->ghosts[self->ghost_count++] = *slot;
    *slot = (block){0};
}

static void replace_stream(model *self, int index)
{
    HOLDS(self, dp_stream_destroy(self->lanes[index].stream) == DP_OK);
    HOLDS(self, dp_stream_create(device, &self->lanes[index].stream) == DP_OK);
    for (int slot = 0; slot < SLOTS; slot++)
        self->held[slot].users[index] = false;
}

static void check_totals(const model *self)
{
    uint64_t asked = 0;
    for (int slot = 0; slot < SLOTS; slot++)
        asked += self->held[slot].end - self->held[slot].begin;
    const dp_memory_stats stats = read_stats(self);
    HOLDS(self, stats.allocations == self->allocations);
    HOLDS(self, asked <= stats.used_bytes && (asked > 0 || stats.used_bytes == 0));
    HOLDS(self, stats.used_bytes <= stats.held_bytes && stats.used_bytes <= stats.peak_used_bytes);
    HOLDS(self, stats.held_bytes + stats.available_bytes == UINT64_C(8) << 30);
}

static void take_step(model *self)
{
    block *slot = &self->held[draw(self, SLOTS)];
    const int index = draw(self, STREAMS);
    const int choice = draw(self, 400);
    if (choice < 1) {
        HOLDS(self, dp_memory_trim(device) == DP_OK);
    } else if (choice < 3) {
        self->limit = draw(self, 3) ? 0 : (uint64_t)(4 + draw(self, 16)) * MIB;
        HOLDS(self, dp_memory_set_limit(device, self->limit) == DP_OK);
    } else if (choice < 7) {
        replace_stream(self, index);
    } else if (choice < 20) {
        HOLDS(self, dp_stream_synchronize(self->lanes[index].stream) == DP_OK);
    } else if (!slot->begin) {
        allocate(self, slot, index);
    } else if (choice < 160) {
        use(self, slot, index);
    } else {
        release(self, slot, choice < 300 ? slot->owner : index);
    }
    check_totals(self);
}

static void run(model *self)
{
    for (int i = 0; i < STREAMS; i++)
        self->lanes[i].stream = new_stream();
    for (self->step = 0; self->step < STEPS - SLOTS; self->step++)
        take_step(self);
    for (int slot = 0; slot < SLOTS; slot++)
        if (self->held[slot].begin)
            release(self, &self->held[slot], 0);
    HOLDS(self, dp_memory_trim(device) == DP_OK);
    HOLDS(self, read_stats(self).held_bytes == 0 && card->live_blocks == 0);
    for (int i = 0; i < STREAMS; i++)
        OK(dp_stream_destroy(self->lanes[i].stream));
}

static void run_seeds(const char *traits, unsigned first)
{
    static model self;
    int refusals = 0;
    for (unsigned seed = first; seed < first + SEEDS; seed++) {
        self = (model){.seed = seed, .state = seed};
        open_device("discrete", traits);
        run(&self);
        close_device();
        refusals += self.refusals;
        cr_assert_gt(self.ordered_reuses, 0);
    }
    cr_assert_gt(refusals, 0);
}

Test(allocator_model, with_events)
{
    run_seeds("lazy", 10);
}

Test(allocator_model, without_events_or_aligned_segments)
{
    run_seeds("lazy,no-events,misaligned", 20);
}
