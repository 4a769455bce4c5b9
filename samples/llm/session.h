/* All that one run of the program holds. */
#ifndef LLM_SESSION_H
#define LLM_SESSION_H

#include "generate.h"
#include "prompt.h"
#include "transcript.h"

typedef struct loaded_model {
    model_config config;
    checkpoint *files;
    model_weights weights;
} loaded_model;

/* What one rank has of the main model. */
typedef struct holding {
    char device[DEVICE_ID_BYTES];
    uint64_t weight_bytes, cache_bytes, peak_device_bytes;
} holding;

typedef struct session {
    team crew;
    options settings;
    prompt_set prompts;
    loaded_model target, draft;
    dp_device *device;
    dp_stream *stream;
    transcript *outputs; /* one for each prompt, like `outcomes` */
    outcome *outcomes;
    int64_t printed; /* results of --prompts */
    job_figures figures;
    holding *holdings; /* one for each rank, once the work is done */
} session;

#endif
