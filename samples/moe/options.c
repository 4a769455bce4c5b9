#include "options.h"

#include "settings.h"

#include <inttypes.h>

const char options_help[] =
    "Usage: devplug-moe [OPTION]...\n"
    "Run one mixture-of-experts layer in fp8, forward and backward, on any devplug device.\n"
    "Print its time, and the error of each result against the same layer in f32.\n"
    "Under mpirun, the experts and the tokens are spread over the ranks.\n"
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

/* Within these, no tensor's size overflows. */
enum { MOST_TOKENS = 1 << 24, MOST_EXPERTS = 1 << 16, MOST_WIDTH = 1 << 20 };

bool options_parse(int argc, char **argv, options *out_options)
{
    options *self = out_options;
    *self = (options){
        .sizes = {.tokens = 4096, .experts = 16, .top_k = 8, .width = 7168, .inner = 2048},
        .device = "auto",
        .repeats = 10};
    const setting settings[] = {{"help", NULL, &self->help, 0, 0},
                                {"version", NULL, &self->version, 0, 0},
                                {"device", parse_text, &self->device, 0, 0},
                                {"tokens", parse_whole, &self->sizes.tokens, 1, MOST_TOKENS},
                                {"experts", parse_whole, &self->sizes.experts, 1, MOST_EXPERTS},
                                {"top-k", parse_whole, &self->sizes.top_k, 1, MOST_EXPERTS},
                                {"width", parse_whole, &self->sizes.width, 1, MOST_WIDTH},
                                {"inner", parse_whole, &self->sizes.inner, 1, MOST_WIDTH},
                                {"seed", parse_whole, &self->seed, 0, INT32_MAX},
                                {"repeats", parse_whole, &self->repeats, 1, INT32_MAX},
                                {"json", NULL, &self->json, 0, 0},
                                {"save", parse_file, &self->save, 0, 0}};
    int words;
    if (!settings_parse(argc, argv, settings, DP_COUNT_OF(settings), &words))
        return false;
    if (self->help || self->version)
        return true;
    if (words)
        return FAIL("unexpected argument '%.80s'", argv[1]);
    return self->sizes.top_k <= self->sizes.experts ||
           FAIL("--top-k is %" PRId64 ", but --experts is only %" PRId64, self->sizes.top_k,
                self->sizes.experts);
}
