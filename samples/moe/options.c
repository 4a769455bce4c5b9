#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

const char options_help[] =
    "Usage: devplug-moe [OPTION]...\n"
    "Run one mixture-of-experts layer in fp8, forward and backward, on any devplug device.\n"
    "Print its time, and the error of each result against the same layer in f32.\n"
    "\n"
    "  --device NAME   a name from 'devctl list' (default: auto)\n"
    "  --tokens T      rows of the input (default: 4096)\n"
    "  --experts E     experts to choose from (default: 16)\n"
    "  --top-k K       experts for each token (default: 8)\n"
    "  --width D       of a token (default: 7168)\n"
    "  --inner F       of an expert's hidden layer (default: 2048)\n"
    "  --seed N        for other random inputs (default: 0)\n"
    "  --repeats N     runs in fp8, of which the fastest counts (default: 10)\n"
    "  --json          print one JSON object\n"
    "  --save FILE     save the inputs and results as safetensors\n"
    "  --help          print this help\n"
    "  --version       print the version\n"
    "\n"
    "The defaults need a GPU with 16 GB. For a CPU, try --tokens 256 --width 512 --inner 256.\n"
    "Exit status: 0 done, 1 the work failed, 2 wrong usage.\n";

static const struct option known[] = {{"device", required_argument, NULL, 'd'},
                                      {"tokens", required_argument, NULL, 't'},
                                      {"experts", required_argument, NULL, 'e'},
                                      {"top-k", required_argument, NULL, 'k'},
                                      {"width", required_argument, NULL, 'w'},
                                      {"inner", required_argument, NULL, 'i'},
                                      {"seed", required_argument, NULL, 's'},
                                      {"repeats", required_argument, NULL, 'r'},
                                      {"json", no_argument, NULL, 'j'},
                                      {"save", required_argument, NULL, 'o'},
                                      {"help", no_argument, NULL, 'h'},
                                      {"version", no_argument, NULL, 'v'},
                                      {0}};

/* Within these, no tensor's size overflows. */
enum { MOST_TOKENS = 1 << 24, MOST_EXPERTS = 1 << 16, MOST_WIDTH = 1 << 20 };

static bool parse_number(const char *name, const char *text, int64_t least, int64_t most,
                         int64_t *out_number)
{
    char *end;
    *out_number = strtoll(text, &end, 10);
    return (isdigit((unsigned char)*text) && !*end && *out_number >= least &&
            *out_number <= most) ||
           FAIL("%s takes a number from %" PRId64 " to %" PRId64 ", not '%.80s'", name, least, most,
                text);
}

/* `word` is the argument that the option came from. */
static bool apply(options *self, int key, const char *value, const char *word)
{
    switch (key) {
    case 'd':
        self->device = value;
        return true;
    case 't':
        return parse_number("--tokens", value, 1, MOST_TOKENS, &self->sizes.tokens);
    case 'e':
        return parse_number("--experts", value, 1, MOST_EXPERTS, &self->sizes.experts);
    case 'k':
        return parse_number("--top-k", value, 1, MOST_EXPERTS, &self->sizes.top_k);
    case 'w':
        return parse_number("--width", value, 1, MOST_WIDTH, &self->sizes.width);
    case 'i':
        return parse_number("--inner", value, 1, MOST_WIDTH, &self->sizes.inner);
    case 's':
        return parse_number("--seed", value, 0, INT32_MAX, &self->seed);
    case 'r':
        return parse_number("--repeats", value, 1, INT32_MAX, &self->repeats);
    case 'j':
        self->json = true;
        return true;
    case 'o':
        self->save = value;
        return *value || FAIL("--save needs a file's name");
    case 'h':
        self->help = true;
        return true;
    case 'v':
        self->version = true;
        return true;
    case ':':
        return FAIL("%s needs a value", word);
    default:
        return FAIL("unknown option '%.80s'", word);
    }
}

bool options_parse(int argc, char **argv, options *out_options)
{
    options *self = out_options;
    *self = (options){
        .sizes = {.tokens = 4096, .experts = 16, .top_k = 8, .width = 7168, .inner = 2048},
        .device = "auto",
        .repeats = 10};
    for (int key, word = 1; (key = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
         word = optind)
        if (!apply(self, key, optarg, argv[word]))
            return false;
    if (self->help || self->version)
        return true;
    if (optind < argc)
        return FAIL("unexpected argument '%.80s'", argv[optind]);
    return self->sizes.top_k <= self->sizes.experts ||
           FAIL("--top-k is %" PRId64 ", but --experts is only %" PRId64, self->sizes.top_k,
                self->sizes.experts);
}
