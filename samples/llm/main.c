/* devplug-llm: a language model on any device, through the public API alone. */
#include "fields.h"
#include "parallel.h"
#include "report.h"

#include <inttypes.h>
#include <stdlib.h>

static const char program_name[] = "devplug-llm";

static bool create_outputs(session *self, const tokenizer *words, bool streaming)
{
    self->outputs = allocate(self->prompts.count, sizeof *self->outputs);
    for (int64_t i = 0; self->outputs && i < self->prompts.count; i++)
        self->outputs[i] = (transcript){.words = words, .streaming = streaming};
    return self->outputs != NULL;
}

/* The sizes must agree, and so must the tokenizers, if both folders have one. */
static bool check_draft_vocabulary(const session *self)
{
    const char *folder = self->settings.draft;
    const int64_t size = self->target.config.vocabulary;
    char path[PATH_MAX];
    if (self->draft.config.vocabulary != size)
        return FAIL("%s: the draft's vocabulary has %" PRId64
                    " tokens, but the model's has %" PRId64,
                    folder, self->draft.config.vocabulary, size);
    if (!self->prompts.words || !folder_has(folder, "tokenizer.json", path))
        return true;
    tokenizer *words = tokenizer_load(path);
    if (!words)
        return false;
    int32_t token = 0;
    while (token < size && tokenizer_agree(self->prompts.words, words, token))
        token++;
    tokenizer_destroy(words);
    return token == size ||
           FAIL("%s: the draft's vocabulary differs from the model's at token %d", folder, token);
}

static bool open_files(const options *settings, const char *folder, loaded_model *network)
{
    if (!folder || settings->random_weights)
        return true;
    network->files = checkpoint_open(folder);
    return network->files != NULL;
}

static bool load_weights(const session *self, loaded_model *network)
{
    return weights_load(self->stream, &self->crew, &network->config, network->files,
                        self->settings.bits, &network->weights);
}

/* Rank 0 alone reads the prompts and writes the results. */
static bool open_texts(session *self)
{
    const options *settings = &self->settings;
    if (!prompts_load(settings, &self->prompts) ||
        !prompts_prepare(&self->prompts, settings, &self->target.config) ||
        !create_outputs(self, self->prompts.words, !settings->json && !settings->prompts))
        return false;
    if (settings->logits)
        self->outputs->logits_file = output_file_create(settings->logits);
    return !settings->logits || self->outputs->logits_file;
}

static bool open_inputs(session *self)
{
    const options *settings = &self->settings;
    if (!config_load(settings->model, settings->dtype, &self->target.config) ||
        (self->crew.rank == 0 && !open_texts(self)))
        return false;
    if (settings->draft && (!config_load(settings->draft, settings->dtype, &self->draft.config) ||
                            !check_draft_vocabulary(self)))
        return false;
    return open_files(settings, settings->model, &self->target) &&
           open_files(settings, settings->draft, &self->draft);
}

static bool load_models(session *self)
{
    return ok(dp_stream_create(self->device, &self->stream)) && load_weights(self, &self->target) &&
           (!self->settings.draft || load_weights(self, &self->draft) ||
            FAIL("the draft: %s", failure_message()));
}

/* Whatever is quick to refuse comes before the weights are loaded. */
static bool prepare(session *self)
{
    team *crew = &self->crew;
    return team_agree(crew, open_inputs(self)) &&
           team_open_device(crew, self->settings.device, &self->device) &&
           team_agree(crew, load_models(self)) && parallel_check_terms(self) &&
           parallel_share_prompts(self);
}

/* A line of --prompts is printed when it and all before it are finished. */
static bool take_token(void *user, int64_t index, int32_t token, const dp_tensor *logits)
{
    session *self = user;
    if (!transcript_add(&self->outputs[index], token, logits))
        return false;
    if (!self->settings.prompts || self->settings.json)
        return true;
    while (self->printed < self->prompts.count && self->outcomes[self->printed].finished)
        if (!transcript_print_line(&self->outputs[self->printed++]))
            return false;
    return true;
}

static bool continue_prompts(session *self)
{
    const options *settings = &self->settings;
    const bool leads = self->crew.rank == 0;
    const job work = {.config = &self->target.config,
                      .weights = &self->target.weights,
                      .draft_config = &self->draft.config,
                      .draft_weights = &self->draft.weights,
                      .requests = self->prompts.items,
                      .count = self->prompts.count,
                      .limits = settings->limits,
                      .rule = settings->rule,
                      .ignore_eos = settings->ignore_eos,
                      .warm_up = settings->warm_up,
                      .no_graph = settings->no_graph,
                      .wants_logits = leads && settings->logits,
                      .on_token = leads ? take_token : NULL,
                      .user = self};
    self->outcomes = allocate(self->prompts.count, sizeof *self->outcomes);
    return self->outcomes && generate(self->stream, &work, self->outcomes, &self->figures) &&
           parallel_gather_holdings(self, self->figures.cache_bytes) &&
           (!leads || (report_generation(self) && transcript_commit(self->outputs)));
}

static bool score_text(session *self)
{
    text_score score;
    return perplexity_measure(self->stream, &self->target.config, &self->target.weights,
                              &self->settings.limits, &self->prompts.items->prompt, &score) &&
           parallel_gather_holdings(self, score.cache_bytes) &&
           (self->crew.rank || report_perplexity(self, &score));
}

/* Prints the ids; JSON also gets the text that they decode to. */
static bool tokenize_prompts(session *self)
{
    const bool json = self->settings.json;
    if (!prompts_load(&self->settings, &self->prompts) ||
        !create_outputs(self, json ? self->prompts.words : NULL, !json))
        return false;
    for (int64_t i = 0; i < self->prompts.count; i++) {
        const token_list *prompt = &self->prompts.items[i].prompt;
        for (size_t j = 0; j < prompt->count; j++)
            if (!transcript_add(&self->outputs[i], prompt->items[j], NULL))
                return false;
        self->outputs[i].tokens.count = 0;
        if (!json && !transcript_end_stream(&self->outputs[i]))
            return false;
    }
    return !json || report_tokens(self);
}

static bool perform(session *self)
{
    const options *settings = &self->settings;
    if (!settings->help && !settings->version && !settings->tokenize)
        return prepare(self) && (settings->perplexity ? score_text : continue_prompts)(self);
    if (self->crew.rank)
        return true;
    if (settings->help)
        fputs(options_help, stdout);
    else if (settings->version)
        printf("%s %s\n", program_name, dp_version());
    else
        return tokenize_prompts(self);
    return flush_output();
}

static bool unload(dp_stream *stream, loaded_model *network)
{
    const bool released = weights_release(stream, &network->config, &network->weights);
    checkpoint_close(network->files);
    config_release(&network->config);
    return released;
}

static bool session_release(session *self)
{
    bool good = unload(self->stream, &self->target);
    good = unload(self->stream, &self->draft) && good;
    good = team_release(&self->crew) && good;
    good = ok(dp_stream_destroy(self->stream)) && good;
    dp_device_close(self->device);
    for (int64_t i = 0; self->outputs && i < self->prompts.count; i++)
        transcript_release(&self->outputs[i]);
    free(self->outputs);
    free(self->outcomes);
    free(self->holdings);
    prompts_release(&self->prompts);
    free(self->settings.prompt_ids.items);
    return good;
}

static int run(session *self, int argc, char **argv)
{
    if (!hold_standard_streams() || !team_join(&self->crew))
        return EXIT_FAILURE;
    if (!team_agree(&self->crew,
                    options_parse(argc, argv, &self->settings) && parallel_check_launch(self)))
        return EXIT_USAGE;
    return perform(self) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    session self = {0};
    const int status = run(&self, argc, argv);
    if (status != EXIT_SUCCESS)
        team_complain(&self.crew, program_name, status);
    return session_release(&self) || status != EXIT_SUCCESS
               ? status
               : team_complain(&self.crew, program_name, EXIT_FAILURE);
}
