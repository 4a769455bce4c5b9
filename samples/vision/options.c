#include "options.h"

#include "settings.h"

const char options_help[] =
    "Usage: devplug-classify --model DIR [OPTION]... IMAGE...\n"
    "Name what JPEG and PNG images show, with a ResNet or a ViT, on any devplug device.\n"
    "\n"
    "  --model DIR      a Hugging Face folder: config.json, preprocessor_config.json, safetensors\n"
    "  --device NAME    a name from 'devctl list' (default: auto)\n"
    "  --dtype TYPE     f32, f16 or bf16 (default: the checkpoint's)\n"
    "  --top K          how many classes to print for each image (default: 5)\n"
    "  --batch N        the most images that run at once (default: 8)\n"
    "  --json           print classes, routes, fusions and times as JSON\n"
    "  --logits FILE    save the logits as safetensors\n"
    "  --pixels FILE    save each image as the model gets it, as safetensors\n"
    "\n"
    "The graph of the first batch:\n"
    "  --no-fuse        run every operator by itself, in all batches\n"
    "  --graph FILE     write it as text, with each fusion made or declined\n"
    "  --graphviz FILE  the same, for dot\n"
    "  --repeat N       replay it N more times, and report the times\n"
    "\n"
    "  --help           print this help\n"
    "  --version        print the version\n"
    "\n"
    "Exit status: 0 done, 1 an image or the work failed, 2 wrong usage.\n";

enum { MOST_BATCH = 4096, MOST_REPEATS = 1 << 20 };

bool options_parse(int argc, char **argv, options *out_options)
{
    options *self = out_options;
    *self = (options){.device = "auto", .images = argv + 1, .top = 5, .batch = 8};
    const setting settings[] = {{"help", NULL, &self->help, 0, 0},
                                {"version", NULL, &self->version, 0, 0},
                                {"model", parse_text, &self->model, 0, 0},
                                {"device", parse_text, &self->device, 0, 0},
                                {"dtype", parse_dtype, &self->dtype, 0, 0},
                                {"top", parse_whole, &self->top, 1, INT32_MAX},
                                {"batch", parse_whole, &self->batch, 1, MOST_BATCH},
                                {"json", NULL, &self->json, 0, 0},
                                {"logits", parse_file, &self->logits, 0, 0},
                                {"pixels", parse_file, &self->pixels, 0, 0},
                                {"no-fuse", NULL, &self->no_fuse, 0, 0},
                                {"graph", parse_file, &self->graph, 0, 0},
                                {"graphviz", parse_file, &self->graphviz, 0, 0},
                                {"repeat", parse_whole, &self->repeat, 0, MOST_REPEATS}};
    if (!settings_parse(argc, argv, settings, DP_COUNT_OF(settings), &self->count))
        return false;
    if (self->help || self->version)
        return true;
    if (!self->model || !*self->model)
        return FAIL("--model is required");
    return self->count > 0 || FAIL("name at least one image");
}
