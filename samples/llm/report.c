#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

static double rate(size_t tokens, double seconds)
{
    return seconds > 0 ? (double)tokens / seconds : 0;
}

static double prefill_rate(const session *self, int64_t index)
{
    return rate(self->prompts.items[index].prompt.count, self->outcomes[index].prefill_seconds);
}

/* The first new token comes out of the prefill, so it is not counted. */
static double decode_rate(const session *self, int64_t index)
{
    return rate(self->outputs[index].tokens.count - 1, self->outcomes[index].decode_seconds);
}

static double total_rate(const session *self)
{
    size_t tokens = 0;
    for (int64_t i = 0; i < self->prompts.count; i++)
        tokens += self->outputs[i].tokens.count;
    return rate(tokens, self->figures.seconds);
}

static bool filled_context(const session *self, int64_t index)
{
    return !self->outcomes[index].ended &&
           self->outputs[index].tokens.count < (size_t)self->settings.max_tokens;
}

/* clang-format off */
static json_t *describe_holding(const holding *held)
{
    return json_pack("{s:s, s:I, s:I, s:I}",
                     "device", held->device,
                     "weight_bytes", (json_int_t)held->weight_bytes,
                     "cache_bytes", (json_int_t)held->cache_bytes,
                     "peak_device_bytes", (json_int_t)held->peak_device_bytes);
}

static json_t *describe_ranks(const session *self)
{
    json_t *ranks = json_array();
    for (int32_t rank = 0; rank < self->crew.ranks; rank++)
        ranks = appended(ranks, describe_holding(&self->holdings[rank]));
    return json_pack("{s:o}", "ranks", ranks);
}

static json_t *describe_model(const session *self)
{
    const model_weights *weights = &self->target.weights;
    const char *quantized = weights->bits == 8 ? "int8" : weights->bits ? "int4" : NULL;
    json_t *report = json_pack("{s:o, s:s, s:s?, s:I}",
                               "routes", describe_routes(self->device),
                               "dtype", dp_dtype_name(weights->dtype),
                               "weights", quantized,
                               "weight_bytes_per_token", (json_int_t)weights->bytes_per_token);
    report = joined(report, describe_holding(self->holdings));
    return self->settings.tensor_parallel ? joined(report, describe_ranks(self)) : report;
}

static json_t *describe_batch(const session *self)
{
    const batch_figures *figures = &self->figures.batch;
    return json_pack("{s:{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:f}, s:{s:I, s:I}}", "batch",
                     "steps", (json_int_t)figures->steps,
                     "mixed_steps", (json_int_t)figures->mixed_steps,
                     "peak_sequences", (json_int_t)figures->peak_sequences,
                     "pages", (json_int_t)figures->pages,
                     "peak_pages", (json_int_t)figures->peak_pages,
                     "pages_taken", (json_int_t)figures->pages_taken,
                     "cache_waits", (json_int_t)figures->cache_waits,
                     "tokens_per_s", total_rate(self),
                     "graphs", "captures", (json_int_t)self->figures.graphs.captures,
                               "replays", (json_int_t)self->figures.graphs.replays);
}

static json_t *describe_draft(const session *self, const outcome *result)
{
    return json_pack("{s:{s:I, s:I, s:I, s:I}}", "draft",
                     "proposed", (json_int_t)result->proposed,
                     "accepted", (json_int_t)result->accepted,
                     "weight_bytes", (json_int_t)self->draft.weights.bytes,
                     "cache_bytes", (json_int_t)self->figures.draft_cache_bytes);
}

static json_t *describe_prompt(const session *self, int64_t index)
{
    const request *task = &self->prompts.items[index];
    const outcome *result = &self->outcomes[index];
    const char *limit = filled_context(self, index) ? "context" : "max_tokens";
    json_t *report = json_pack("{s:s, s:f, s:f}",
                               "stop_reason", result->ended ? "eos" : limit,
                               "prefill_tokens_per_s", prefill_rate(self, index),
                               "decode_tokens_per_s", decode_rate(self, index));
    if (task->line)
        report = joined(report, json_pack("{s:I, s:I}",
                                          "line", (json_int_t)task->line,
                                          "waited_steps", (json_int_t)result->waited_steps));
    if (self->settings.rule.temperature > 0)
        report = joined(report, json_pack("{s:I}", "seed", (json_int_t)task->seed));
    return self->settings.draft ? joined(report, describe_draft(self, result)) : report;
}
/* clang-format on */

/* One object, or for --prompts a list of them. `shared` is NULL if no model ran. */
static bool print_objects(const session *self, json_t *shared)
{
    const bool many = self->settings.prompts != NULL;
    for (int64_t i = 0; i < self->prompts.count; i++) {
        fputs(!many ? "" : i == 0 ? "[" : ",\n ", stdout);
        json_t *report =
            shared ? joined(describe_prompt(self, i), json_incref(shared)) : json_object();
        if (!transcript_print_json(&self->outputs[i], &self->prompts.items[i].prompt, report))
            return false;
    }
    puts(many ? "]" : "");
    return flush_output();
}

bool report_tokens(const session *self)
{
    return print_objects(self, NULL);
}

static bool print_generation(const session *self)
{
    json_t *shared = joined(describe_model(self), describe_batch(self));
    const bool printed = shared ? print_objects(self, shared) : FAIL("out of host memory");
    json_decref(shared);
    return printed;
}

static void print_speeds(const session *self)
{
    int64_t proposed = 0, accepted = 0;
    for (int64_t i = 0; i < self->prompts.count; i++) {
        proposed += self->outcomes[i].proposed;
        accepted += self->outcomes[i].accepted;
    }
    fprintf(stderr, "[%s, %s: ", dp_device_id(self->device),
            dp_dtype_name(self->target.weights.dtype));
    if (self->settings.prompts)
        fprintf(stderr, "%.1f new tokens/s", total_rate(self));
    else
        fprintf(stderr, "prefill %.1f tokens/s, decode %.1f tokens/s", prefill_rate(self, 0),
                decode_rate(self, 0));
    if (self->settings.draft)
        fprintf(stderr, ", %" PRId64 " of %" PRId64 " proposals accepted", accepted, proposed);
    fputs("]\n", stderr);
}

static void print_notes(const session *self)
{
    for (int64_t i = 0; i < self->prompts.count; i++) {
        if (!filled_context(self, i))
            continue;
        fputs("devplug-llm: ", stderr);
        if (self->settings.prompts)
            fprintf(stderr, "line %" PRId64 " ", self->prompts.items[i].line);
        fprintf(stderr, "stopped at the end of the context of %" PRId64 " tokens\n",
                self->target.config.context);
    }
    if (isatty(STDERR_FILENO))
        print_speeds(self);
}

bool report_generation(const session *self)
{
    if (self->settings.json)
        return print_generation(self);
    if (!self->settings.prompts && !transcript_end_stream(self->outputs))
        return false;
    print_notes(self);
    return true;
}

bool report_perplexity(const session *self, const text_score *score)
{
    const double perplexity = exp(score->loss);
    const json_int_t predicted = (json_int_t)self->prompts.items->prompt.count - 1;
    if (!isfinite(perplexity))
        return FAIL("the perplexity is too large to print: its logarithm is %g", score->loss);
    if (!self->settings.json) {
        printf("%.7g\n", perplexity);
        return flush_output();
    }
    json_t *report = json_pack("{s:f, s:f, s:I, s:I, s:I}", "perplexity", perplexity, "loss",
                               score->loss, "predicted_tokens", predicted, "window",
                               (json_int_t)score->window, "windows", (json_int_t)score->windows);
    if (!print_json(joined(report, describe_model(self))))
        return false;
    putchar('\n');
    return flush_output();
}
