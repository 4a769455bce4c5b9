/* The JSON files of a model's folder, and typed access to their keys. A key that is absent or null
 * leaves `value` as it is, so callers set the default first. Failures name the key. */
#ifndef SAMPLES_FIELDS_H
#define SAMPLES_FIELDS_H

#include "input_file.h"

#include <limits.h>

/* Joins the two into `path`, and tells whether there is such an entry. A dangling link counts, so
 * that opening it reports the fault. */
bool folder_has(const char *folder, const char *name, char path[PATH_MAX]);

/* NULL if the key is absent or null. */
json_t *field(const json_t *object, const char *key);

/* Whether the key holds exactly this string. */
bool field_is(const json_t *object, const char *key, const char *text);

bool field_bool(const json_t *object, const char *key, bool *value);
bool field_string(const json_t *object, const char *key, const char **value);
/* A whole number from 1 to `limit`. */
bool field_size(const json_t *object, const char *key, int64_t limit, int64_t *value);
/* A list of `count` such numbers, or one that stands for all. */
bool field_sizes(const json_t *object, const char *key, int64_t limit, size_t count,
                 int64_t *values);
bool field_positive(const json_t *object, const char *key, double *value);
/* The dtype that a config.json names, under its new key or its old one. */
bool field_dtype(const json_t *config, dp_dtype *value);

/* A whole number that fits a token id; 2.0 counts. */
bool json_token_id(const json_t *number, int32_t *out_id);

/* Sets the failure "KEY VALUE is not supported", with what is if `supported` is not NULL. */
void field_unsupported(const json_t *object, const char *key, const char *supported);
#define REFUSE(object, key, supported) (field_unsupported(object, key, supported), false)

/* Refuses the first of `keys`, ended by NULL, that is not null, false, 0 or empty. */
bool fields_unset(const json_t *object, const char *const *keys);
/* Refuses the first of `keys` that is not null, true or 1. */
bool fields_one(const json_t *object, const char *const *keys);

#endif
