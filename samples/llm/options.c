#include "options.h"

#include "settings.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

const char options_help[] =
    "Usage: devplug-llm --model DIR --prompt TEXT [OPTION]...\n"
    "Continue texts with a GPT-2 or Llama model, on any devplug device.\n"
    "\n"
    "  --model DIR         a Hugging Face folder: config.json, safetensors, tokenizer.json\n"
    "  --prompt TEXT       the text to continue\n"
    "  --prompt-file FILE  the same, from a file; - is the standard input\n"
    "  --prompt-ids 1,2,3  the same, as token ids; needs no tokenizer\n"
    "  --prompts FILE      many prompts, one on each line, run as one batch\n"
    "  --quoted            each of those lines is a JSON string, and may hold \\n\n"
    "  --perplexity FILE   score this text, and generate nothing\n"
    "  --device NAME       a name from 'devctl list' (default: auto)\n"
    "  --dtype TYPE        f32, f16 or bf16 (default: the checkpoint's)\n"
    "  --weights TYPE      int8 or int4: quantise the linear layers while loading\n"
    "  --max-tokens N      the most tokens to generate (default: 64)\n"
    "  --json              print tokens, text, speeds and routes as JSON\n"
    "  --logits FILE       save each step's logits as safetensors\n"
    "  --tokenize          print the prompt's token ids, and run no model\n"
    "\n"
    "Sampling (greedy without the first three):\n"
    "  --temperature T     divides the logits; 0 is greedy (default with the next two: 1)\n"
    "  --top-p P           keep the likeliest tokens until they sum to P, from 0 to 1\n"
    "  --top-k K           keep at most K tokens; 0 keeps all\n"
    "  --seed N            the same seed gives the same tokens (default: 0)\n"
    "\n"
    "Serving:\n"
    "  --draft DIR         a smaller model that proposes tokens; the result stays the same\n"
    "  --draft-tokens N    how many it proposes in a step (default: 4)\n"
    "  --batch N           the most sequences that run at once (default: 32)\n"
    "  --batch-tokens N    the most tokens in a step (default: 1024)\n"
    "  --cache-tokens N    the size of the cache (default: all that the batch can use)\n"
    "  --tensor-parallel   split the model among the ranks that mpirun starts\n"
    "\n"
    "For benchmarks:\n"
    "  --ignore-eos        do not stop at the end token\n"
    "  --random-weights    run from config.json alone; implies --ignore-eos\n"
    "  --warm-up           run the prompt once before the run that is timed\n"
    "  --no-graph          call each operator by itself, and replay no graph\n"
    "\n"
    "  --help              print this help\n"
    "  --version           print the version\n"
    "\n"
    "Exit status: 0 done, 1 the work failed, 2 wrong usage.\n";

enum { DEFAULT_DRAFT_TOKENS = 4, MAX_STEP_TOKENS = 1 << 16 };

/* Marks a sampling option that was not given. */
enum { UNSET = -1 };

/* There is no upper bound if `most` is 0. */
static bool parse_real(const setting *self, const char *text)
{
    char *end;
    const double number = *(double *)self->target = strtod(text, &end);
    const bool read = end > text && !end[strspn(end, " ")] && isfinite(number);
    return (read && number >= 0 && (!self->most || number <= (double)self->most)) ||
           FAIL("--%s takes a number %s, such as 0.8, not '%.80s'", self->name,
                self->most ? "from 0 to 1" : "of 0 or more", text);
}

static bool parse_ids(const setting *self, const char *text)
{
    token_list *ids = self->target;
    ids->count = 0;
    for (const char *at = text;; at++) {
        int64_t id;
        if (!read_number(&at, INT32_MAX, &id) || (*at && *at != ','))
            return FAIL("--prompt-ids takes token ids such as 1,2,3, not '%.80s'", text);
        if (!tokens_append(ids, &(int32_t){(int32_t)id}, 1))
            return false;
        if (!*at)
            return true;
    }
}

static bool parse_weights(const setting *self, const char *text)
{
    int *bits = self->target;
    *bits = strcmp(text, "int8") == 0 ? 8 : strcmp(text, "int4") == 0 ? 4 : 0;
    return *bits || FAIL("--weights takes int8 or int4, not '%.80s'", text);
}

static bool read_options(int argc, char **argv, options *self, int *out_words)
{
    const setting settings[] = {
        {"help", NULL, &self->help, 0, 0},
        {"version", NULL, &self->version, 0, 0},
        {"model", parse_text, &self->model, 0, 0},
        {"prompt", parse_text, &self->prompt, 0, 0},
        {"prompt-file", parse_text, &self->prompt_file, 0, 0},
        {"prompt-ids", parse_ids, &self->prompt_ids, 0, 0},
        {"prompts", parse_text, &self->prompts, 0, 0},
        {"quoted", NULL, &self->quoted, 0, 0},
        {"perplexity", parse_text, &self->perplexity, 0, 0},
        {"device", parse_text, &self->device, 0, 0},
        {"dtype", parse_dtype, &self->dtype, 0, 0},
        {"weights", parse_weights, &self->bits, 0, 0},
        {"max-tokens", parse_whole, &self->max_tokens, 1, INT32_MAX},
        {"json", NULL, &self->json, 0, 0},
        {"logits", parse_text, &self->logits, 0, 0},
        {"tokenize", NULL, &self->tokenize, 0, 0},
        {"temperature", parse_real, &self->rule.temperature, 0, 0},
        {"top-p", parse_real, &self->rule.top_p, 0, 1},
        {"top-k", parse_whole, &self->rule.top_k, 0, INT64_MAX},
        {"seed", parse_whole, &self->seed, 0, INT64_MAX},
        {"draft", parse_text, &self->draft, 0, 0},
        {"draft-tokens", parse_whole, &self->limits.draft_tokens, 1, MAX_DRAFT_TOKENS},
        {"batch", parse_whole, &self->limits.sequences, 1, MAX_STEP_TOKENS},
        {"batch-tokens", parse_whole, &self->limits.step_tokens, 1, MAX_STEP_TOKENS},
        {"cache-tokens", parse_whole, &self->limits.cache_tokens, 1, INT32_MAX},
        {"tensor-parallel", NULL, &self->tensor_parallel, 0, 0},
        {"ignore-eos", NULL, &self->ignore_eos, 0, 0},
        {"random-weights", NULL, &self->random_weights, 0, 0},
        {"warm-up", NULL, &self->warm_up, 0, 0},
        {"no-graph", NULL, &self->no_graph, 0, 0}};
    return settings_parse(argc, argv, settings, DP_COUNT_OF(settings), out_words);
}

static int count_inputs(const options *self)
{
    return !!self->prompt + !!self->prompt_file + !!self->prompt_ids.count + !!self->prompts +
           !!self->perplexity;
}

static bool fill_defaults(options *self)
{
    sampling *rule = &self->rule;
    if (rule->temperature == UNSET)
        rule->temperature = rule->top_p != UNSET || rule->top_k != UNSET;
    if (rule->top_p == UNSET)
        rule->top_p = 1;
    if (rule->top_k == UNSET)
        rule->top_k = 0;
    if (self->draft && !self->limits.draft_tokens)
        self->limits.draft_tokens = DEFAULT_DRAFT_TOKENS;
    self->ignore_eos |= self->random_weights;
    return !self->random_weights || count_inputs(self) ||
           tokens_append(&self->prompt_ids, &(int32_t){0}, 1);
}

static bool check_together(const options *self)
{
    if (!self->model || !*self->model)
        return FAIL("--model is required");
    if (count_inputs(self) != 1)
        return FAIL(
            "give one of --prompt, --prompt-file, --prompt-ids, --prompts and --perplexity");
    if (self->tokenize && self->logits)
        return FAIL("--tokenize runs no model, so there are no logits to save");
    if (self->prompts && self->logits)
        return FAIL("--logits saves those of a single prompt, not of --prompts");
    if (self->quoted && !self->prompts)
        return FAIL("--quoted needs --prompts");
    if (self->draft && !*self->draft)
        return FAIL("--draft takes a folder, not an empty name");
    if (self->limits.draft_tokens && !self->draft)
        return FAIL("--draft is required with --draft-tokens");
    if (self->limits.draft_tokens >= self->limits.step_tokens)
        return FAIL("--batch-tokens must be more than the draft's %" PRId64 " tokens",
                    self->limits.draft_tokens);
    if (self->perplexity && (self->draft || self->logits || self->rule.temperature > 0))
        return FAIL("--perplexity generates nothing, so it takes no --draft, --logits or sampling");
    return true;
}

bool options_parse(int argc, char **argv, options *out_options)
{
    options *self = out_options;
    *self = (options){.device = "auto",
                      .max_tokens = 64,
                      .rule = {UNSET, UNSET, UNSET},
                      .limits = {.sequences = 32, .step_tokens = 1024}};
    int words;
    if (!read_options(argc, argv, self, &words))
        return false;
    if (self->help || self->version)
        return true;
    if (words)
        return FAIL("unexpected argument '%.80s'; quote a prompt that has spaces", argv[1]);
    return fill_defaults(self) && check_together(self);
}
