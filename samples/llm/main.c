/* devplug-llm: a language model on any device, through the public API alone. */
#include "generate.h"
#include "prompt.h"
#include "transcript.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

typedef struct session {
    options settings;
    model_config config;
    tokenizer *words;
    token_list prompt;
    checkpoint *files;
    dp_device *device;
    dp_stream *stream;
    model_weights weights;
    transcript output;
    outcome result;
} session;

/* The first new token comes out of the prefill, so it is not counted. */
static double decode_rate(const session *self)
{
    const double seconds = self->result.decode_seconds;
    return seconds > 0 ? (double)(self->output.tokens.count - 1) / seconds : 0;
}

static double prefill_rate(const session *self)
{
    const double seconds = self->result.prefill_seconds;
    return seconds > 0 ? (double)self->prompt.count / seconds : 0;
}

static bool filled_context(const session *self)
{
    return !self->result.ended && self->output.tokens.count < (size_t)self->settings.max_tokens;
}

static json_t *describe_run(const session *self, const dp_memory_stats *memory)
{
    json_int_t routes[DP_ROUTE_HOST + 1];
    for (dp_route route = DP_ROUTE_NATIVE; route <= DP_ROUTE_HOST; route++)
        routes[route] = (json_int_t)dp_device_route_count(self->device, route);
    const char *stop = self->result.ended ? "eos" : filled_context(self) ? "context" : "max_tokens";
    /* clang-format off */
    return json_pack("{s:s, s:f, s:f, s:{s:I, s:I, s:I}, s:s, s:s, s:I, s:I, s:I, s:I}",
                     "stop_reason", stop,
                     "prefill_tokens_per_s", prefill_rate(self),
                     "decode_tokens_per_s", decode_rate(self),
                     "routes", "native", routes[DP_ROUTE_NATIVE],
                               "composed", routes[DP_ROUTE_COMPOSED],
                               "host", routes[DP_ROUTE_HOST],
                     "device", dp_device_id(self->device),
                     "dtype", dp_dtype_name(self->weights.dtype),
                     "weight_bytes", (json_int_t)self->weights.bytes,
                     "weight_bytes_per_token", (json_int_t)self->weights.bytes_per_token,
                     "cache_bytes", (json_int_t)self->result.cache_bytes,
                     "peak_device_bytes", (json_int_t)memory->peak_held_bytes);
    /* clang-format on */
}

static bool finish(session *self)
{
    dp_memory_stats memory = {.size = sizeof memory};
    if (!ok(dp_memory_get_stats(self->device, &memory)) ||
        !transcript_finish(&self->output, &self->prompt, describe_run(self, &memory)))
        return false;
    if (self->settings.json)
        return true;
    if (filled_context(self))
        fprintf(stderr, "devplug-llm: stopped at the end of the context of %" PRId64 " tokens\n",
                self->config.context);
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "[%s, %s: prefill %.1f tokens/s, decode %.1f tokens/s]\n",
                dp_device_id(self->device), dp_dtype_name(self->weights.dtype), prefill_rate(self),
                decode_rate(self));
    return true;
}

/* Whatever is quick to refuse comes before the weights are loaded. */
static bool prepare(session *self)
{
    const options *settings = &self->settings;
    if (!config_load(settings->model, settings->dtype, &self->config) ||
        !prompt_load(settings, &self->words, &self->prompt) ||
        !prompt_check(&self->prompt, &self->config))
        return false;
    self->output = (transcript){.words = self->words, .streaming = !settings->json};
    if (settings->logits) {
        self->output.logits_file = output_file_create(settings->logits);
        if (!self->output.logits_file)
            return false;
    }
    if (!settings->random_weights) {
        self->files = checkpoint_open(settings->model);
        if (!self->files)
            return false;
    }
    return ok(dp_device_open(settings->device, &self->device)) &&
           ok(dp_stream_create(self->device, &self->stream)) &&
           weights_load(self->stream, &self->config, self->files, settings->bits, &self->weights);
}

static bool continue_prompt(session *self)
{
    const options *settings = &self->settings;
    if (!prepare(self))
        return false;
    /* The last new token is never fed back, so it needs no place in the context. */
    const int64_t room = self->config.context - (int64_t)self->prompt.count + 1;
    const request task = {.prompt = &self->prompt,
                          .max_tokens = settings->max_tokens < room ? settings->max_tokens : room,
                          .ignore_eos = settings->ignore_eos,
                          .warm_up = settings->warm_up,
                          .wants_logits = settings->logits != NULL,
                          .on_token = transcript_add,
                          .user = &self->output};
    return generate(self->stream, &self->config, &self->weights, &task, &self->result) &&
           finish(self);
}

/* Prints the ids; JSON also gets the text that they decode to. */
static bool tokenize_prompt(session *self)
{
    if (!prompt_load(&self->settings, &self->words, &self->prompt))
        return false;
    const bool json = self->settings.json;
    self->output = (transcript){.words = json ? self->words : NULL, .streaming = !json};
    for (size_t i = 0; i < self->prompt.count; i++)
        if (!transcript_add(&self->output, self->prompt.items[i], NULL))
            return false;
    self->output.tokens.count = 0;
    return transcript_finish(&self->output, &self->prompt, json_object());
}

static bool perform(session *self)
{
    if (self->settings.help)
        fputs(options_help, stdout);
    else if (self->settings.version)
        printf("devplug-llm %s\n", dp_version());
    else
        return self->settings.tokenize ? tokenize_prompt(self) : continue_prompt(self);
    return flush_output();
}

static bool session_release(session *self)
{
    bool good = weights_release(self->stream, &self->config, &self->weights);
    good = ok(dp_stream_destroy(self->stream)) && good;
    dp_device_close(self->device);
    transcript_release(&self->output);
    checkpoint_close(self->files);
    tokenizer_destroy(self->words);
    config_release(&self->config);
    free(self->prompt.items);
    free(self->settings.prompt_ids.items);
    return good;
}

int main(int argc, char **argv)
{
    session self = {0};
    int status = !options_parse(argc, argv, &self.settings) ? EXIT_USAGE
                 : perform(&self)                           ? EXIT_SUCCESS
                                                            : EXIT_FAILURE;
    if (!session_release(&self) && status == EXIT_SUCCESS)
        status = EXIT_FAILURE;
    if (status != EXIT_SUCCESS)
        fprintf(stderr, "devplug-llm: %s%s\n", failure_message(),
                status == EXIT_USAGE ? " (see devplug-llm --help)" : "");
    return status;
}
