/* Where new tokens go: to the standard output as they come, or into one JSON object at the end,
 * and their logits to a file. */
#ifndef LLM_TRANSCRIPT_H
#define LLM_TRANSCRIPT_H

#include "output_file.h"
#include "tokenizer.h"
#include "utf8.h"

#include <jansson.h>

/* The first three fields are the caller's to set, and the rest start as zero. */
typedef struct transcript {
    const tokenizer *words; /* NULL prints ids */
    bool streaming;
    output_file *logits_file; /* optional; owned */
    token_list tokens;
    byte_list text, token_bytes;
    utf8_decoder decoder;
    float *logits_row;
    int64_t vocabulary;
    uint64_t logits_end;
} transcript;

/* `user` is the transcript; this is a request's `on_token`. */
bool transcript_add(void *user, int32_t token, const dp_tensor *logits);

/* Ends the streamed line, or prints `report`, which it releases, with the keys "prompt_tokens",
 * "tokens" and "text" added. The logits file appears only after that. */
bool transcript_finish(transcript *self, const token_list *prompt, json_t *report);

void transcript_release(transcript *self);

/* Fails if anything written to the standard output was lost. */
bool flush_output(void);

#endif
