#include "checkpoint.h"

#include "fields.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_INDEX_MIB = 64, MAX_SHARDS = 1000 };

struct checkpoint {
    const char *folder;
    safetensors_file *files[MAX_SHARDS];
    size_t count;
    /* Hash tables to indices of `files`, so that the work for a tensor does not grow with them. */
    json_t *by_file_name, *by_tensor_name;
};

/* The first index for a name stays. */
static bool remember(json_t *table, const char *name, size_t index)
{
    return json_object_get(table, name) ||
           json_object_set_new_nocheck(table, name, json_integer((json_int_t)index)) == 0 ||
           FAIL("out of host memory");
}

static bool open_shard(checkpoint *self, const char *name)
{
    char path[PATH_MAX];
    if (json_object_get(self->by_file_name, name))
        return true;
    if (self->count == MAX_SHARDS)
        return FAIL("%s: has more than the limit of %d shards", self->folder, MAX_SHARDS);
    folder_has(self->folder, name, path);
    const size_t index = self->count++;
    const safetensors_file *file = self->files[index] = safetensors_open(path);
    bool good = file && remember(self->by_file_name, name, index);
    for (size_t i = 0; good && safetensors_at(file, i); i++)
        good = remember(self->by_tensor_name, safetensors_at(file, i)->name, index);
    return good;
}

static bool open_shards(checkpoint *self, const char *index_path)
{
    json_t *index = input_file_load_json(index_path, MAX_INDEX_MIB);
    json_t *map = field(index, "weight_map");
    bool good = index && (json_object_size(map) || FAIL("%s: has no weight_map", index_path));
    for (void *at = json_object_iter(map); good && at; at = json_object_iter_next(map, at)) {
        const char *name = json_string_value(json_object_iter_value(at));
        if (name && !strchr(name, '/'))
            good = open_shard(self, name);
        else
            good = FAIL("%s: '%.200s' is not mapped to a file of this folder", index_path,
                        json_object_iter_key(at));
    }
    json_decref(index);
    return good;
}

static bool open_files(checkpoint *self)
{
    char path[PATH_MAX];
    if (folder_has(self->folder, "model.safetensors", path))
        return open_shard(self, "model.safetensors");
    if (folder_has(self->folder, "model.safetensors.index.json", path))
        return open_shards(self, path);
    return FAIL("%s: has neither model.safetensors nor model.safetensors.index.json", self->folder);
}

checkpoint *checkpoint_open(const char *folder)
{
    checkpoint *self = allocate(1, sizeof *self);
    if (!self)
        return NULL;
    self->folder = folder;
    self->by_file_name = json_object();
    self->by_tensor_name = json_object();
    if (open_files(self))
        return self;
    checkpoint_close(self);
    return NULL;
}

void checkpoint_close(checkpoint *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++)
        safetensors_close(self->files[i]);
    json_decref(self->by_file_name);
    json_decref(self->by_tensor_name);
    free(self);
}

stored_tensor checkpoint_find(const checkpoint *self, const char *name)
{
    static const char *const prefixes[] = {"model.", "transformer.", ""};
    for (size_t prefix = 0; prefix < DP_COUNT_OF(prefixes); prefix++) {
        char full_name[256];
        snprintf(full_name, sizeof full_name, "%s%s", prefixes[prefix], name);
        const json_t *index = json_object_get(self->by_tensor_name, full_name);
        if (index) {
            const safetensors_file *file = self->files[json_integer_value(index)];
            return (stored_tensor){file, safetensors_find(file, full_name)};
        }
    }
    return (stored_tensor){0};
}

typedef struct shape_text {
    char text[DP_MAX_RANK * 22];
} shape_text;

static shape_text show_shape(const dp_tensor *tensor)
{
    shape_text shown = {""};
    for (int axis = 0, length = 0; axis < tensor->rank; axis++)
        length += snprintf(shown.text + length, sizeof shown.text - (size_t)length, "%s%" PRId64,
                           axis ? ", " : "", tensor->shape[axis]);
    return shown;
}

static bool same_shape(const dp_tensor *a, const dp_tensor *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

bool checkpoint_require(const checkpoint *self, const char *name, const dp_tensor *like,
                        stored_tensor *out_tensor)
{
    *out_tensor = checkpoint_find(self, name);
    if (!out_tensor->entry)
        return FAIL("%s: the weights lack tensor '%s'", self->folder, name);
    const char *path = safetensors_path(out_tensor->file);
    const dp_tensor *tensor = &out_tensor->entry->tensor;
    if (tensor->dtype != DP_F32 && tensor->dtype != DP_F16 && tensor->dtype != DP_BF16)
        return FAIL("%s: tensor '%s' has dtype %s; weights must be f32, f16 or bf16", path,
                    out_tensor->entry->name, dp_dtype_name(tensor->dtype));
    if (!same_shape(tensor, like))
        return FAIL("%s: tensor '%s' has shape [%s], but config.json asks for [%s]", path,
                    out_tensor->entry->name, show_shape(tensor).text, show_shape(like).text);
    return true;
}

bool checkpoint_compare(stored_tensor first, stored_tensor second, bool *out_same)
{
    const dp_tensor *a = &first.entry->tensor, *b = &second.entry->tensor;
    char pieces[2][32768];
    *out_same = a->dtype == b->dtype && same_shape(a, b);
    for (uint64_t at = 0; *out_same && at < dp_tensor_bytes(a); at += sizeof pieces[0]) {
        const uint64_t left = dp_tensor_bytes(a) - at;
        const uint64_t bytes = left < sizeof pieces[0] ? left : sizeof pieces[0];
        if (!safetensors_read(first.file, first.entry, at, pieces[0], bytes) ||
            !safetensors_read(second.file, second.entry, at, pieces[1], bytes))
            return false;
        *out_same = memcmp(pieces[0], pieces[1], bytes) == 0;
    }
    return true;
}
