#include "fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

bool folder_has(const char *folder, const char *name, char path[PATH_MAX])
{
    struct stat status;
    const size_t length = strlen(folder);
    const char *slash = length && folder[length - 1] == '/' ? "" : "/";
    if (snprintf(path, PATH_MAX, "%s%s%s", folder, slash, name) >= PATH_MAX)
        path[0] = '\0';
    return lstat(path, &status) == 0;
}

json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool field_is(const json_t *object, const char *key, const char *text)
{
    const char *value = json_string_value(field(object, key));
    return value && strcmp(value, text) == 0;
}

/* The value as JSON, shortened; valid until the next call. */
static const char *show(const json_t *value)
{
    static char shown[84];
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    snprintf(shown, sizeof shown, "%.80s%s", text ? text : "null",
             text && strlen(text) > 80 ? "..." : "");
    free(text);
    return shown;
}

bool field_bool(const json_t *object, const char *key, bool *value)
{
    const json_t *found = field(object, key);
    if (found && !json_is_boolean(found))
        return FAIL("%s must be true or false, not %s", key, show(found));
    if (found)
        *value = json_is_true(found);
    return true;
}

bool field_string(const json_t *object, const char *key, const char **value)
{
    const json_t *found = field(object, key);
    if (found && !json_is_string(found))
        return FAIL("%s must be a string, not %s", key, show(found));
    if (found)
        *value = json_string_value(found);
    return true;
}

static bool is_whole(const json_t *number, int64_t low, int64_t high)
{
    const double value = json_number_value(number);
    return json_is_number(number) && value == floor(value) && value >= (double)low &&
           value <= (double)high;
}

static bool read_size(const json_t *found, const char *key, int64_t limit, int64_t *value)
{
    if (found && !is_whole(found, 1, limit))
        return FAIL("%s must be a whole number from 1 to %" PRId64 ", not %s", key, limit,
                    show(found));
    if (found)
        *value = (int64_t)json_number_value(found);
    return true;
}

bool field_size(const json_t *object, const char *key, int64_t limit, int64_t *value)
{
    return read_size(field(object, key), key, limit, value);
}

bool field_sizes(const json_t *object, const char *key, int64_t limit, size_t count,
                 int64_t *values)
{
    const json_t *found = field(object, key);
    const bool list = json_is_array(found);
    if (list && json_array_size(found) != count)
        return FAIL("%s must have %zu numbers, not %s", key, count, show(found));
    for (size_t i = 0; i < count; i++)
        if (!read_size(list ? json_array_get(found, i) : found, key, limit, &values[i]))
            return false;
    return true;
}

bool field_positive(const json_t *object, const char *key, double *value)
{
    const json_t *found = field(object, key);
    if (found && json_number_value(found) <= 0)
        return FAIL("%s must be a positive number, not %s", key, show(found));
    if (found)
        *value = json_number_value(found);
    return true;
}

bool field_dtype(const json_t *config, dp_dtype *value)
{
    const char *key = field(config, "dtype") ? "dtype" : "torch_dtype";
    if (!field(config, key))
        return true;
    *value = field_is(config, key, "float32")    ? DP_F32
             : field_is(config, key, "float16")  ? DP_F16
             : field_is(config, key, "bfloat16") ? DP_BF16
                                                 : 0;
    return *value || REFUSE(config, key, "float32, float16, bfloat16; or choose one with --dtype");
}

bool json_token_id(const json_t *number, int32_t *out_id)
{
    if (!is_whole(number, 0, INT32_MAX))
        return FAIL("%s is not a token id", show(number));
    *out_id = (int32_t)json_number_value(number);
    return true;
}

void field_unsupported(const json_t *object, const char *key, const char *supported)
{
    failure_set("%s %s is not supported%s%s", key, show(field(object, key)),
                supported ? "; supported: " : "", supported ? supported : "");
}

bool fields_unset(const json_t *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const json_t *value = field(object, *keys);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
            json_array_size(value) || json_object_size(value))
            return REFUSE(object, *keys, NULL);
    }
    return true;
}

bool fields_one(const json_t *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const json_t *value = field(object, *keys);
        if (value && !json_is_true(value) && json_number_value(value) != 1)
            return REFUSE(object, *keys, NULL);
    }
    return true;
}
