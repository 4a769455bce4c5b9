/* All that one run of the program holds. */
#ifndef VISION_SESSION_H
#define VISION_SESSION_H

#include "classifier.h"
#include "options.h"
#include "processor.h"

#define PROGRAM "devplug-classify"

typedef struct timings {
    double images;                        /* reading and resizing */
    double capture;                       /* with loading the weights */
    double run;                           /* of all batches, with their copies */
    double fastest_replay, median_replay; /* of --repeat */
} timings;

typedef struct session {
    options settings;
    model_config config;
    processor preparation;
    classifier network;
    output_file *graph_file, *graphviz_file, *logits_file, *pixels_file;

    /* The images that wait to run: their pixels and logits, and their places in the arguments. */
    dp_tensor *batch;
    float *batch_logits;
    int *places;
    int64_t waiting;

    /* One for each image. */
    json_t **results;
    float *logits;     /* kept only for --logits */
    dp_tensor *pixels; /* and for --pixels */

    int failures;
    int64_t first_batch; /* its size; 0 until it has run */
    dp_graph_info first_graph;
    timings seconds;
} session;

#endif
