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

typedef struct session {
    options settings;
    prompt_set prompts;
    loaded_model target, draft;
    dp_device *device;
    dp_stream *stream;
    transcript *outputs; /* one for each prompt, like `outcomes` */
    outcome *outcomes;
    int64_t printed; /* results of --prompts */
    job_figures figures;
} session;

#endif
