/* An input is a header, the data after it, and optionally an index of shards, to which that file is
 * known as "first" and as "second". The whole input is also tried as a file. */
#include "target.h"

#include "checkpoint.h"

#include <stdlib.h>

const char fuzz_name[] = "safetensors";

static void read_entry(const safetensors_file *file, const safetensors_entry *entry, size_t size)
{
    const uint64_t bytes = dp_tensor_bytes(&entry->tensor);
    REQUIRE(entry->offset <= size && bytes <= size - entry->offset);
    REQUIRE(safetensors_find(file, entry->name) == entry);
    char *data = allocate(bytes, 1);
    REQUIRE(data && safetensors_read(file, entry, 0, data, bytes));
    REQUIRE(!safetensors_read(file, entry, 1, data, bytes));
    free(data);
}

static bool read_file(const char *name, fuzz_input content)
{
    const char *path = fuzz_write(name, content);
    safetensors_file *file = safetensors_open(path);
    if (!file) {
        REQUIRE(strstr(failure_message(), path));
        return false;
    }
    for (size_t i = 0; safetensors_at(file, i); i++)
        read_entry(file, safetensors_at(file, i), content.size);
    safetensors_close(file);
    return true;
}

static bool read_shards(fuzz_input index, fuzz_input shard)
{
    fuzz_write("second", shard);
    fuzz_write("model.safetensors.index.json", index);
    checkpoint *files = checkpoint_open(fuzz_folder());
    if (!files)
        return false;
    const dp_tensor like = dp_tensor_make(NULL, DP_F32, 1, (const int64_t[]){2});
    stored_tensor found;
    if (checkpoint_require(files, "a", &like, &found))
        REQUIRE(dp_tensor_count(&found.entry->tensor) == 2);
    checkpoint_close(files);
    return true;
}

bool fuzz_one(fuzz_input input)
{
    const bool whole = read_file("first", input);
    const fuzz_input header = fuzz_take_part(&input), data = fuzz_take_part(&input);
    const uint64_t length = header.size;
    const size_t size = sizeof length + header.size + data.size;
    char *bytes = malloc(size);
    REQUIRE(bytes);
    char *end = mempcpy(bytes, &length, sizeof length);
    memcpy(mempcpy(end, header.data, header.size), data.data, data.size);
    const fuzz_input file = {bytes, size};
    const bool framed = read_file("first", file) && (input.size == 0 || read_shards(input, file));
    free(bytes);
    return whole || framed;
}
