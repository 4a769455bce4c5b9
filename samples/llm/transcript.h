/* Where one prompt's new tokens go: to the standard output as they come, or into a line or a JSON
 * object at the end, and their logits to a file. */
#ifndef LLM_TRANSCRIPT_H
#define LLM_TRANSCRIPT_H

#include "output_file.h"
#include "program.h"
#include "tokenizer.h"
#include "utf8.h"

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

/* `logits` is a host vector, or NULL. */
bool transcript_add(transcript *self, int32_t token, const dp_tensor *logits);

/* After the last token, one of these three prints what is left. */
bool transcript_end_stream(transcript *self);
/* Escapes line ends and backslashes, so that the text takes one line. */
bool transcript_print_line(transcript *self);
/* Prints `report`, which it releases, with "prompt_tokens", "tokens" and "text" added. */
bool transcript_print_json(transcript *self, const token_list *prompt, json_t *report);

/* Makes the logits file appear, if there is one. */
bool transcript_commit(transcript *self);

void transcript_release(transcript *self);

#endif
