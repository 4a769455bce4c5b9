#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>

const char options_help[] =
    "Usage: devplug-llm --model DIR --prompt TEXT [OPTION]...\n"
    "Continue a text with a GPT-2 or Llama model, greedily, on any devplug device.\n"
    "\n"
    "  --model DIR         a Hugging Face folder: config.json, safetensors, tokenizer.json\n"
    "  --prompt TEXT       the text to continue\n"
    "  --prompt-file FILE  the same, from a file; - is the standard input\n"
    "  --prompt-ids 1,2,3  the same, as token ids; needs no tokenizer\n"
    "  --device NAME       a name from 'devctl list' (default: auto)\n"
    "  --dtype TYPE        f32, f16 or bf16 (default: the checkpoint's)\n"
    "  --weights TYPE      int8 or int4: quantise the linear layers while loading\n"
    "  --max-tokens N      the most tokens to generate (default: 64)\n"
    "  --json              print one JSON object with tokens, text, speeds and routes\n"
    "  --logits FILE       save each step's logits as safetensors\n"
    "  --tokenize          print the prompt's token ids, and run no model\n"
    "\n"
    "For benchmarks:\n"
    "  --ignore-eos        do not stop at the end token\n"
    "  --random-weights    run from config.json alone; implies --ignore-eos\n"
    "  --warm-up           run the prompt once before the run that is timed\n"
    "\n"
    "  --help              print this help\n"
    "  --version           print the version\n"
    "\n"
    "Exit status: 0 done, 1 the work failed, 2 wrong usage.\n";

static const struct option known[] = {{"model", required_argument, NULL, 'm'},
                                      {"prompt", required_argument, NULL, 'p'},
                                      {"prompt-file", required_argument, NULL, 'f'},
                                      {"prompt-ids", required_argument, NULL, 'i'},
                                      {"device", required_argument, NULL, 'd'},
                                      {"dtype", required_argument, NULL, 't'},
                                      {"max-tokens", required_argument, NULL, 'n'},
                                      {"json", no_argument, NULL, 'j'},
                                      {"logits", required_argument, NULL, 'l'},
                                      {"tokenize", no_argument, NULL, 'k'},
                                      {"ignore-eos", no_argument, NULL, 'e'},
                                      {"random-weights", no_argument, NULL, 'r'},
                                      {"warm-up", no_argument, NULL, 'w'},
                                      {"help", no_argument, NULL, 'h'},
                                      {"version", no_argument, NULL, 'v'},
                                      {"weights", required_argument, NULL, 'q'},
                                      {0}};

/* Reads digits with spaces around them, and moves `text` past them. */
static bool parse_number(const char **text, int32_t *out_number)
{
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    const long long number = strtoll(*text, &end, 10);
    *text = end + strspn(end, " ");
    *out_number = (int32_t)number;
    return number <= INT32_MAX;
}

static bool parse_ids(const char *text, token_list *ids)
{
    ids->count = 0;
    for (const char *at = text;; at++) {
        int32_t id;
        if (!parse_number(&at, &id) || (*at && *at != ','))
            return FAIL("--prompt-ids takes token ids such as 1,2,3, not '%.80s'", text);
        if (!tokens_append(ids, &id, 1))
            return false;
        if (!*at)
            return true;
    }
}

static bool parse_max_tokens(const char *text, int64_t *out_count)
{
    const char *at = text;
    int32_t count;
    if (!parse_number(&at, &count) || *at || count == 0)
        return FAIL("--max-tokens takes a number from 1 to %d, not '%.80s'", INT32_MAX, text);
    *out_count = count;
    return true;
}

static bool parse_dtype(const char *text, dp_dtype *out_dtype)
{
    *out_dtype = dp_dtype_parse(text);
    return *out_dtype == DP_F32 || *out_dtype == DP_F16 || *out_dtype == DP_BF16 ||
           FAIL("--dtype takes f32, f16 or bf16, not '%.80s'", text);
}

static bool parse_weights(const char *text, int *out_bits)
{
    *out_bits = strcmp(text, "int8") == 0 ? 8 : strcmp(text, "int4") == 0 ? 4 : 0;
    return *out_bits || FAIL("--weights takes int8 or int4, not '%.80s'", text);
}

/* `word` is the argument that the option came from. */
static bool apply(options *self, int key, const char *value, const char *word)
{
    switch (key) {
    case 'm':
        self->model = value;
        break;
    case 'p':
        self->prompt = value;
        break;
    case 'f':
        self->prompt_file = value;
        break;
    case 'i':
        return parse_ids(value, &self->prompt_ids);
    case 'd':
        self->device = value;
        break;
    case 't':
        return parse_dtype(value, &self->dtype);
    case 'q':
        return parse_weights(value, &self->bits);
    case 'n':
        return parse_max_tokens(value, &self->max_tokens);
    case 'j':
        self->json = true;
        break;
    case 'l':
        self->logits = value;
        break;
    case 'k':
        self->tokenize = true;
        break;
    case 'e':
        self->ignore_eos = true;
        break;
    case 'r':
        self->random_weights = self->ignore_eos = true;
        break;
    case 'w':
        self->warm_up = true;
        break;
    case 'h':
        self->help = true;
        break;
    case 'v':
        self->version = true;
        break;
    case ':':
        return FAIL("%s needs a value", word);
    default:
        return FAIL("unknown option '%.80s'", word);
    }
    return true;
}

bool options_parse(int argc, char **argv, options *out_options)
{
    options *self = out_options;
    *self = (options){.device = "auto", .max_tokens = 64};
    for (int key, word = 1; (key = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
         word = optind)
        if (!apply(self, key, optarg, argv[word]))
            return false;
    if (self->help || self->version)
        return true;
    if (optind < argc)
        return FAIL("unexpected argument '%.80s'; quote a prompt that has spaces", argv[optind]);
    if (!self->model || !*self->model)
        return FAIL("--model is required");
    if (self->random_weights && !self->prompt && !self->prompt_file && !self->prompt_ids.count &&
        !parse_ids("0", &self->prompt_ids))
        return false;
    if ((self->prompt != NULL) + (self->prompt_file != NULL) + (self->prompt_ids.count > 0) != 1)
        return FAIL("give one of --prompt, --prompt-file and --prompt-ids");
    if (self->tokenize && self->logits)
        return FAIL("--tokenize runs no model, so there are no logits to save");
    return true;
}
