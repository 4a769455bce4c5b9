/* The command line. */
#ifndef MOE_OPTIONS_H
#define MOE_OPTIONS_H

#include "failure.h"

typedef struct layer_sizes {
    int64_t tokens;  /* T */
    int64_t experts; /* E */
    int64_t top_k;   /* k */
    int64_t width;   /* D */
    int64_t inner;   /* F */
} layer_sizes;

typedef struct options {
    layer_sizes sizes;
    const char *device;
    const char *save;
    int64_t seed;
    int64_t repeats;
    bool json;
    bool help;
    bool version;
} options;

extern const char options_help[];

/* False means wrong usage. Strings point into `argv`. */
bool options_parse(int argc, char **argv, options *out_options);

#endif
