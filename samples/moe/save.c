#include "save.h"

#include "safetensors.h"

#include <stdio.h>
#include <stdlib.h>

enum { INPUT_COUNT = 5, NAME_BYTES = 16 };

static bool read_part(dp_stream *stream, const dp_tensor *part, void *copy)
{
    return ok(dp_copy_to_host(stream, copy, part->data, dp_tensor_bytes(part))) &&
           ok(dp_stream_synchronize(stream));
}

/* The entry has the whole tensor's shape, and this rank's rows of it on the device. */
static bool write_entry(output_file *file, const layer *of, const safetensors_entry *entry)
{
    const team *crew = of->crew;
    const int64_t rows = entry->tensor.shape[0];
    const uint64_t row_bytes = dp_tensor_bytes(&entry->tensor) / rows;
    const dp_tensor own = slice(entry->tensor, 0, 0, share_of(rows, crew->ranks, crew->rank).count);
    /* No share is larger than rank 0's, so its copy has room for each of the others. */
    void *copy = allocate(dp_tensor_bytes(&own), 1);
    bool good = copy && read_part(of->stream, &own, copy);
    for (int32_t rank = 0; good && rank < crew->ranks; rank++) {
        const extent bytes = times(share_of(rows, crew->ranks, rank), (int64_t)row_bytes);
        good = team_hand_in(crew, rank, copy, bytes.count) &&
               (!file || output_file_write(file, entry->offset + bytes.first, copy, bytes.count));
    }
    free(copy);
    return good;
}

static safetensors_entry entry_of(const char *name, dp_tensor part, extent rows)
{
    part.shape[0] = rows.whole;
    return (safetensors_entry){.name = name, .tensor = part};
}

bool save_tensors(output_file *file, const layer *fp8, const layer *f32)
{
    const problem *in = fp8->inputs;
    char names[2 * RESULT_COUNT][NAME_BYTES];
    safetensors_entry entries[INPUT_COUNT + DP_COUNT_OF(names)] = {
        entry_of("x", in->x, in->tokens), entry_of("logits", in->logits, in->tokens),
        entry_of("w1", in->w1, in->experts), entry_of("w2", in->w2, in->experts),
        entry_of("dout", in->dout, in->tokens)};
    for (size_t i = 0; i < DP_COUNT_OF(names); i++) {
        const layer *source = i < RESULT_COUNT ? fp8 : f32;
        const size_t result = i % RESULT_COUNT;
        snprintf(names[i], NAME_BYTES, "%s.%s", source == fp8 ? "fp8" : "f32",
                 result_names[result]);
        entries[INPUT_COUNT + i] = entry_of(names[i], source->results[result],
                                            result < RESULT_DW1 ? in->tokens : in->experts);
    }
    bool good = !file || safetensors_write_header(file, entries, DP_COUNT_OF(entries));
    for (size_t i = 0; good && i < DP_COUNT_OF(entries); i++)
        good = write_entry(file, fp8, &entries[i]);
    return good && (!file || output_file_commit(file));
}
