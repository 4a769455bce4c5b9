#include "save.h"

#include "safetensors.h"

#include <stdio.h>
#include <stdlib.h>

enum { INPUT_COUNT = 5, NAME_BYTES = 16 };

/* The entry's data is on the device. */
static bool write_entry(output_file *file, dp_stream *stream, const safetensors_entry *entry)
{
    const uint64_t bytes = dp_tensor_bytes(&entry->tensor);
    void *copy = allocate(bytes, 1);
    const bool good = copy && ok(dp_copy_to_host(stream, copy, entry->tensor.data, bytes)) &&
                      ok(dp_stream_synchronize(stream)) &&
                      output_file_write(file, entry->offset, copy, bytes);
    free(copy);
    return good;
}

bool save_tensors(output_file *file, const layer *fp8, const layer *f32)
{
    const problem *in = fp8->inputs;
    char names[2 * RESULT_COUNT][NAME_BYTES];
    safetensors_entry entries[INPUT_COUNT + DP_COUNT_OF(names)] = {
        {.name = "x", .tensor = in->x},
        {.name = "logits", .tensor = in->logits},
        {.name = "w1", .tensor = in->w1},
        {.name = "w2", .tensor = in->w2},
        {.name = "dout", .tensor = in->dout}};
    for (size_t i = 0; i < DP_COUNT_OF(names); i++) {
        const layer *source = i < RESULT_COUNT ? fp8 : f32;
        snprintf(names[i], NAME_BYTES, "%s.%s", source == fp8 ? "fp8" : "f32",
                 result_names[i % RESULT_COUNT]);
        entries[INPUT_COUNT + i] =
            (safetensors_entry){.name = names[i], .tensor = source->results[i % RESULT_COUNT]};
    }
    bool good = safetensors_write_header(file, entries, DP_COUNT_OF(entries));
    for (size_t i = 0; good && i < DP_COUNT_OF(entries); i++)
        good = write_entry(file, fp8->products.stream, &entries[i]);
    return good && output_file_commit(file);
}
