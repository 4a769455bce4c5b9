/* The command line. */
#ifndef VISION_OPTIONS_H
#define VISION_OPTIONS_H

#include "failure.h"

typedef struct options {
    const char *model, *device;
    const char *graph, *graphviz, *logits, *pixels; /* files to write, or NULL */
    char **images;
    int count; /* of images */
    int64_t top, batch, repeat;
    dp_dtype dtype; /* 0 for the checkpoint's */
    bool no_fuse, json, help, version;
} options;

extern const char options_help[];

/* False means wrong usage. Strings point into `argv`. */
bool options_parse(int argc, char **argv, options *out_options);

#endif
