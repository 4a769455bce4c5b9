/* A prompt joins the batch only when the cache can promise it all the pages that it may come to
 * need. So a running sequence never stalls or is thrown out, and a full cache cannot deadlock. */
#include "schedule.h"

#include "model.h"

#include <stdlib.h>

static int64_t request_pages(const request *task)
{
    return divide_up(request_positions(task), PAGE_TOKENS);
}

static int falling(const void *first, const void *second)
{
    const int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a < b) - (a > b);
}

bool limits_fit(batch_limits *limits, const request *requests, int64_t count)
{
    const int64_t width = limits->draft_tokens + 1;
    int64_t *needs = allocate(count, sizeof *needs), rows = 0, pages = 0;
    if (!needs)
        return false;
    for (int64_t i = 0; i < count; i++) {
        needs[i] = request_pages(&requests[i]);
        rows += larger((int64_t)requests[i].prompt.count, width);
    }
    /* Every running sequence must fit in every step. */
    limits->sequences = smaller(smaller(limits->sequences, count), limits->step_tokens / width);
    limits->step_tokens = smaller(limits->step_tokens, rows);
    qsort(needs, count, sizeof *needs, falling);
    for (int64_t i = 0; i < limits->sequences; i++)
        pages += needs[i];
    free(needs);
    if (limits->cache_tokens)
        pages = smaller(pages, divide_up(limits->cache_tokens, PAGE_TOKENS));
    limits->cache_tokens = smaller(pages, INT32_MAX / PAGE_TOKENS) * PAGE_TOKENS;
    return true;
}

bool schedule_init(schedule *self, const batch_limits *limits, int64_t draft_context,
                   const request *requests, outcome *outcomes, int64_t count)
{
    *self = (schedule){.limits = *limits,
                       .draft_context = draft_context,
                       .sequences = allocate(count, sizeof(sequence)),
                       .running = allocate(limits->sequences, sizeof(sequence *)),
                       .figures.pages = limits->cache_tokens / PAGE_TOKENS};
    if (!self->sequences || !self->running)
        return false;
    for (; self->count < count; self->count++) {
        outcomes[self->count] = (outcome){0};
        self->sequences[self->count] =
            (sequence){.task = &requests[self->count], .result = &outcomes[self->count]};
    }
    for (int32_t page = (int32_t)self->figures.pages - 1; page >= 0; page--)
        if (!tokens_append(&self->free_pages, &page, 1))
            return false;
    return true;
}

void schedule_release(schedule *self)
{
    for (int64_t i = 0; i < self->count; i++) {
        free(self->sequences[i].tokens.items);
        free(self->sequences[i].pages.items);
    }
    free(self->sequences);
    free(self->running);
    free(self->free_pages.items);
}

/* A step in flight may still use the pages, but it runs before any that takes them again. */
static bool retire_finished(schedule *self)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < self->running_count; i++) {
        sequence *each = self->running[i];
        if (!each->result->finished && each->cached < request_positions(each->task)) {
            self->running[kept++] = each;
            continue;
        }
        self->promised_pages -= request_pages(each->task);
        if (!tokens_append(&self->free_pages, each->pages.items, each->pages.count))
            return false;
    }
    self->running_count = kept;
    return true;
}

/* Prompts join in their order, so a long one is not passed over for ever. */
static bool admit_next(schedule *self)
{
    if (self->admitted == self->count || self->running_count == self->limits.sequences)
        return true;
    sequence *next = &self->sequences[self->admitted];
    const token_list *prompt = &next->task->prompt;
    if (self->promised_pages + request_pages(next->task) > self->figures.pages) {
        self->figures.cache_waits++;
        return true;
    }
    self->promised_pages += request_pages(next->task);
    self->admitted++;
    self->running[self->running_count++] = next;
    next->result->waited_steps = self->figures.steps;
    next->prompt_hash = tokens_hash(prompt);
    return tokens_append(&next->tokens, prompt->items, prompt->count);
}

static bool take_pages(schedule *self, sequence *owner)
{
    token_list *free_pages = &self->free_pages;
    batch_figures *figures = &self->figures;
    for (; (int64_t)owner->pages.count * PAGE_TOKENS < owner->cached; figures->pages_taken++)
        if (!tokens_append(&owner->pages, &free_pages->items[--free_pages->count], 1))
            return false;
    figures->peak_pages = larger(figures->peak_pages, figures->pages - (int64_t)free_pages->count);
    return true;
}

/* The model reads every proposal, and the draft all but the last. */
int64_t schedule_proposals(const schedule *self, const sequence *owner, int64_t position)
{
    const int64_t room =
        smaller(request_positions(owner->task) - 1, self->draft_context) - position;
    return larger(0, smaller(self->limits.draft_tokens, room));
}

static span next_span(const schedule *self, sequence *owner, int64_t room)
{
    const int64_t unread = (int64_t)owner->task->prompt.count - owner->cached;
    if (unread > 0)
        return (span){owner, owner->cached, smaller(unread, room), 1};
    const int64_t count = 1 + schedule_proposals(self, owner, owner->cached);
    return (span){owner, owner->cached, count, count};
}

bool schedule_step(schedule *self, span *out_spans, int64_t *out_count)
{
    batch_figures *figures = &self->figures;
    int64_t count = 0;
    if (!retire_finished(self))
        return false;
    for (int64_t room = self->limits.step_tokens; room > 0; room -= out_spans[count++].count) {
        if (count == self->running_count && !admit_next(self))
            return false;
        if (count == self->running_count)
            break;
        sequence *owner = self->running[count];
        out_spans[count] = next_span(self, owner, room);
        owner->cached += out_spans[count].count;
        if (!take_pages(self, owner))
            return false;
    }
    figures->steps += count > 0;
    figures->mixed_steps += count && !is_prefill(out_spans) && is_prefill(&out_spans[count - 1]);
    figures->peak_sequences = larger(figures->peak_sequences, count);
    *out_count = count;
    return true;
}
