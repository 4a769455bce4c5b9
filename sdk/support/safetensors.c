#include "safetensors.h"

#include "input_file.h"

#include <inttypes.h>
#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "data is read and written as it lies");

enum { LENGTH_BYTES = 8, HEADER_ALIGNMENT = 256 };

static const dp_dtype_entry dtypes[] = {
    {DP_BOOL, "BOOL"}, {DP_U8, "U8"},   {DP_I8, "I8"},          {DP_I16, "I16"},
    {DP_I32, "I32"},   {DP_I64, "I64"}, {DP_F16, "F16"},        {DP_BF16, "BF16"},
    {DP_F32, "F32"},   {DP_F64, "F64"}, {DP_F8E4M3, "F8_E4M3"}, {DP_F8E5M2, "F8_E5M2"}};

struct safetensors_file {
    input_file input;
    json_t *header; /* owns the names */
    safetensors_entry *entries;
    size_t count;
};

static bool parse_dtype(const json_t *value, dp_dtype *out_dtype)
{
    const char *name = json_string_value(value);
    if (!name)
        return FAIL("has no dtype");
    for (size_t i = 0; i < DP_COUNT_OF(dtypes); i++) {
        *out_dtype = dtypes[i].dtype;
        if (strcmp(name, dtypes[i].name) == 0)
            return true;
    }
    return FAIL("has the unsupported dtype %.40s", name);
}

/* -1 for what is no whole number. */
static int64_t integer_at(const json_t *array, size_t index)
{
    const json_t *value = json_array_get(array, index);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static bool parse_shape(const json_t *value, dp_dtype dtype, dp_tensor *out_tensor)
{
    const size_t rank = json_array_size(value);
    int64_t shape[DP_MAX_RANK], bytes = dp_dtype_bytes(dtype);
    if (!json_is_array(value))
        return FAIL("has no shape");
    if (rank > DP_MAX_RANK)
        return FAIL("has rank %zu; the limit is %d", rank, DP_MAX_RANK);
    for (size_t axis = 0; axis < rank; axis++) {
        shape[axis] = integer_at(value, axis);
        if (shape[axis] < 0)
            return FAIL("has a shape with a negative or fractional length");
        /* An empty tensor's other lengths still make its strides. */
        if (__builtin_mul_overflow(bytes, shape[axis] ? shape[axis] : 1, &bytes))
            return FAIL("has a shape whose size overflows");
    }
    *out_tensor = dp_tensor_make(NULL, dtype, (int32_t)rank, shape);
    return true;
}

static bool parse_entry(const json_t *value, uint64_t data_start, safetensors_entry *entry)
{
    dp_dtype dtype;
    if (!parse_dtype(json_object_get(value, "dtype"), &dtype) ||
        !parse_shape(json_object_get(value, "shape"), dtype, &entry->tensor))
        return false;
    const json_t *offsets = json_object_get(value, "data_offsets");
    const int64_t begin = integer_at(offsets, 0), end = integer_at(offsets, 1);
    if (json_array_size(offsets) != 2 || begin < 0 || end < begin)
        return FAIL("has invalid data_offsets");
    if ((uint64_t)(end - begin) != dp_tensor_bytes(&entry->tensor))
        return FAIL("has %" PRId64 " bytes of data, but its shape and dtype need %" PRIu64,
                    end - begin, dp_tensor_bytes(&entry->tensor));
    entry->offset = data_start + (uint64_t)begin;
    return true;
}

static uint64_t end_of(const safetensors_entry *entry)
{
    return entry->offset + dp_tensor_bytes(&entry->tensor);
}

static int compare_places(const void *left, const void *right)
{
    const safetensors_entry *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (end_of(a) > end_of(b)) - (end_of(a) < end_of(b));
}

static int compare_names(const void *left, const void *right)
{
    const safetensors_entry *a = left, *b = right;
    return strcmp(a->name, b->name);
}

static bool check_coverage(safetensors_file *file, uint64_t data_start)
{
    const input_file *input = &file->input;
    uint64_t end = data_start;
    qsort(file->entries, file->count, sizeof *file->entries, compare_places);
    for (size_t i = 0; i < file->count; i++) {
        const safetensors_entry *entry = &file->entries[i];
        if (entry->offset != end)
            return FAIL("%s: tensor '%.200s' %s", input->path, entry->name,
                        entry->offset < end ? "overlaps another" : "has a gap before its data");
        end = end_of(entry);
    }
    if (end != input->bytes)
        return FAIL("%s: %s: it has %" PRIu64 " bytes and its header describes %" PRIu64,
                    input->path, end > input->bytes ? "is truncated" : "is too long", input->bytes,
                    end);
    return true;
}

static bool read_header_length(const input_file *input, uint64_t *out_bytes)
{
    if (input->bytes < LENGTH_BYTES)
        return FAIL("%s: is truncated: it has only %" PRIu64 " bytes", input->path, input->bytes);
    if (!input_file_read(input, 0, out_bytes, LENGTH_BYTES))
        return false;
    if (memcmp(out_bytes, "version ", LENGTH_BYTES) == 0)
        return FAIL("%s: is a Git LFS pointer; fetch the data with 'git lfs pull'", input->path);
    if (*out_bytes > (uint64_t)SAFETENSORS_MAX_HEADER_MIB << 20)
        return FAIL("%s: is no safetensors file, or its header is beyond the limit of %d MiB",
                    input->path, SAFETENSORS_MAX_HEADER_MIB);
    if (*out_bytes > input->bytes - LENGTH_BYTES)
        return FAIL("%s: is truncated inside its header", input->path);
    return true;
}

static bool read_header(safetensors_file *file)
{
    uint64_t bytes;
    if (!read_header_length(&file->input, &bytes))
        return false;
    file->header = input_file_parse(&file->input, LENGTH_BYTES, bytes, JSON_REJECT_DUPLICATES);
    if (!file->header)
        return false;
    json_object_del(file->header, "__metadata__");
    file->entries = allocate(json_object_size(file->header), sizeof *file->entries);
    if (!file->entries)
        return false;
    for (void *at = json_object_iter(file->header); at;
         at = json_object_iter_next(file->header, at)) {
        safetensors_entry *entry = &file->entries[file->count++];
        entry->name = json_object_iter_key(at);
        if (!parse_entry(json_object_iter_value(at), LENGTH_BYTES + bytes, entry))
            return FAIL("%s: tensor '%.200s' %s", file->input.path, entry->name, failure_message());
    }
    if (!check_coverage(file, LENGTH_BYTES + bytes))
        return false;
    qsort(file->entries, file->count, sizeof *file->entries, compare_names);
    return true;
}

safetensors_file *safetensors_open(const char *path)
{
    safetensors_file *file = allocate(1, sizeof *file);
    if (file && input_file_open(path, &file->input) && read_header(file))
        return file;
    safetensors_close(file);
    return NULL;
}

void safetensors_close(safetensors_file *file)
{
    if (!file)
        return;
    input_file_close(&file->input);
    json_decref(file->header);
    free(file->entries);
    free(file);
}

const char *safetensors_path(const safetensors_file *file)
{
    return file->input.path;
}

const safetensors_entry *safetensors_at(const safetensors_file *file, size_t index)
{
    return index < file->count ? &file->entries[index] : NULL;
}

const safetensors_entry *safetensors_find(const safetensors_file *file, const char *name)
{
    const safetensors_entry key = {.name = name};
    return bsearch(&key, file->entries, file->count, sizeof key, compare_names);
}

bool safetensors_read(const safetensors_file *file, const safetensors_entry *entry, uint64_t offset,
                      void *target, uint64_t bytes)
{
    const uint64_t size = dp_tensor_bytes(&entry->tensor);
    if (offset > size || bytes > size - offset)
        return FAIL("%s: a read goes beyond tensor '%.200s'", file->input.path, entry->name);
    return input_file_read(&file->input, entry->offset + offset, target, bytes);
}

/* NULL for a dtype that the format lacks, or without memory. */
static json_t *describe(const safetensors_entry *entry)
{
    const char *dtype = NULL;
    for (size_t i = 0; i < DP_COUNT_OF(dtypes); i++)
        if (dtypes[i].dtype == entry->tensor.dtype)
            dtype = dtypes[i].name;
    json_t *shape = json_array();
    for (int32_t axis = 0; axis < entry->tensor.rank; axis++) {
        if (json_array_append_new(shape, json_integer(entry->tensor.shape[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{s:o, s:s, s:[I,I]}", "shape", shape, "dtype", dtype, "data_offsets",
                     (json_int_t)entry->offset, (json_int_t)end_of(entry));
}

/* Offsets count from the start of the data. The widest elements go first, which aligns them all. */
static void place(safetensors_entry *entries, size_t count)
{
    uint64_t end = 0;
    for (int64_t width = 8; width > 0; width /= 2) {
        for (size_t i = 0; i < count; i++) {
            if (dp_dtype_bytes(entries[i].tensor.dtype) == width) {
                entries[i].offset = end;
                end = end_of(&entries[i]);
            }
        }
    }
}

static bool describe_all(const safetensors_entry *entries, size_t count, json_t *header)
{
    for (size_t i = 0; i < count; i++) {
        const safetensors_entry *entry = &entries[i];
        if (json_object_get(header, entry->name))
            return FAIL("two tensors are named '%s'", entry->name);
        if (!dp_tensor_is_contiguous(&entry->tensor) ||
            json_object_set_new(header, entry->name, describe(entry)) != 0)
            return FAIL("tensor '%s' cannot be stored as safetensors", entry->name);
    }
    return true;
}

static bool write_padded(output_file *file, const json_t *header, uint64_t *out_data_start)
{
    const size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    const size_t total = ((LENGTH_BYTES + length - 1) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT;
    const uint64_t padded = total - LENGTH_BYTES;
    char *bytes = allocate(total, 1);
    if (!bytes)
        return false;
    memcpy(bytes, &padded, LENGTH_BYTES);
    memset(bytes + LENGTH_BYTES, ' ', padded);
    const bool written = length && json_dumpb(header, bytes + LENGTH_BYTES, length, JSON_COMPACT)
                             ? output_file_write(file, 0, bytes, total)
                             : FAIL("out of host memory");
    free(bytes);
    *out_data_start = total;
    return written;
}

bool safetensors_write_header(output_file *file, safetensors_entry *entries, size_t count)
{
    json_t *header = json_object();
    uint64_t data_start = 0;
    place(entries, count);
    const bool written =
        describe_all(entries, count, header) && write_padded(file, header, &data_start);
    json_decref(header);
    for (size_t i = 0; i < count; i++)
        entries[i].offset += data_start;
    return written;
}

bool safetensors_save(const char *path, safetensors_entry *entries, size_t count)
{
    output_file *file = output_file_create(path);
    bool saved = file && safetensors_write_header(file, entries, count);
    for (size_t i = 0; saved && i < count; i++)
        saved = output_file_write(file, entries[i].offset, entries[i].tensor.data,
                                  dp_tensor_bytes(&entries[i].tensor));
    saved = saved && output_file_commit(file);
    output_file_destroy(file);
    return saved;
}
