#include "transcript.h"

#include "safetensors.h"

#include <devplug/numeric.h>

#include <stdlib.h>

/* Written before the first row, and again when the number of steps is known. */
static bool write_logits_header(const transcript *self, uint64_t *out_data_start)
{
    const int64_t shape[] = {(int64_t)self->tokens.count, self->vocabulary};
    safetensors_entry entry = {"logits", dp_tensor_make(NULL, DP_F32, 2, shape), 0};
    const bool written = safetensors_write_header(self->logits_file, &entry, 1);
    *out_data_start = entry.offset;
    return written;
}

static bool add_logits(transcript *self, const dp_tensor *logits)
{
    if (!self->logits_row) {
        self->vocabulary = logits->shape[0];
        self->logits_row = allocate(self->vocabulary, sizeof(float));
        if (!self->logits_row || !write_logits_header(self, &self->logits_end))
            return false;
    }
    for (int64_t i = 0; i < self->vocabulary; i++)
        self->logits_row[i] = (float)dp_load(logits->dtype, logits->data, i);
    const uint64_t bytes = self->vocabulary * sizeof(float), offset = self->logits_end;
    self->logits_end += bytes;
    return output_file_write(self->logits_file, offset, self->logits_row, bytes);
}

static void print_text(const transcript *self, size_t from)
{
    if (self->text.count > from)
        fwrite(self->text.items + from, 1, self->text.count - from, stdout);
}

bool transcript_add(transcript *self, int32_t token, const dp_tensor *logits)
{
    byte_list *bytes = &self->token_bytes;
    const size_t printed = self->text.count;
    bytes->count = 0;
    if (!tokens_append(&self->tokens, &token, 1) || (logits && !add_logits(self, logits)))
        return false;
    if (self->words && (!tokenizer_decode(self->words, token, bytes) ||
                        !utf8_feed(&self->decoder, bytes->items, bytes->count, &self->text)))
        return false;
    if (!self->streaming)
        return true;
    if (self->words)
        print_text(self, printed);
    else
        printf("%s%d", self->tokens.count > 1 ? "," : "", token);
    return flush_output();
}

/* NULL without memory. */
static json_t *json_ids(const token_list *tokens)
{
    json_t *array = json_array();
    for (size_t i = 0; i < tokens->count; i++) {
        if (json_array_append_new(array, json_integer(tokens->items[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

bool transcript_print_json(transcript *self, const token_list *prompt, json_t *report)
{
    json_t *root = NULL;
    if (utf8_finish(&self->decoder, &self->text)) {
        const char *text = self->text.count ? self->text.items : "";
        root = json_pack("{s:o, s:o, s:o}", "prompt_tokens", json_ids(prompt), "tokens",
                         json_ids(&self->tokens), "text",
                         self->words ? json_stringn(text, self->text.count) : json_null());
    }
    const bool merged = json_object_update(root, report) == 0;
    json_decref(report);
    if (!merged)
        json_decref(root);
    return print_json(merged ? root : NULL);
}

bool transcript_end_stream(transcript *self)
{
    const size_t printed = self->text.count;
    if (!utf8_finish(&self->decoder, &self->text))
        return false;
    print_text(self, printed);
    putchar('\n');
    return flush_output();
}

bool transcript_print_line(transcript *self)
{
    if (!utf8_finish(&self->decoder, &self->text))
        return false;
    for (size_t i = 0; i < self->text.count; i++) {
        const char byte = self->text.items[i];
        if (byte == '\n' || byte == '\r' || byte == '\\')
            putchar('\\');
        putchar(byte == '\n' ? 'n' : byte == '\r' ? 'r' : byte);
    }
    putchar('\n');
    return flush_output();
}

bool transcript_commit(transcript *self)
{
    uint64_t data_start;
    return !self->logits_file ||
           (write_logits_header(self, &data_start) && output_file_commit(self->logits_file));
}

void transcript_release(transcript *self)
{
    output_file_destroy(self->logits_file);
    free(self->tokens.items);
    free(self->text.items);
    free(self->token_bytes.items);
    free(self->logits_row);
}
