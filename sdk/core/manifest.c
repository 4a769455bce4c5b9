#include "manifest.h"

#include "support/printable.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT = 1, MAX_FILE_BYTES = 1 << 20, DEFAULT_PRIORITY = 50 };

#define broken(...) dpi_error(DP_ERROR_PLUGIN, __VA_ARGS__)

typedef struct feed {
    const char *next, *end;
    bool starved;
} feed;

/* Jansson calls a failed allocation bad syntax, or drops a character and goes on. Its allocator is
 * the host program's to set, so errno is looked at after each byte, before a number resets it. */
static size_t feed_byte(void *buffer, size_t room, void *user)
{
    (void)room;
    feed *self = user;
    self->starved |= errno == ENOMEM;
    if (self->starved || self->next == self->end)
        return 0;
    *(char *)buffer = *self->next++;
    return 1;
}

/* False for want of memory. It tries twice, since a malloc that succeeds may set errno too. */
static bool load_json(const char *text, const char *end, json_t **out_document,
                      json_error_t *out_error)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        feed source = {text, end, false};
        errno = 0;
        *out_document = json_load_callback(feed_byte, &source, JSON_REJECT_DUPLICATES, out_error);
        if (*out_document || (!source.starved && errno != ENOMEM))
            return true;
    }
    return false;
}

static dp_status parse_text(const char *text, size_t length, json_t **out_document)
{
    if (length >= 2 && (!text[0] || !text[1] || memcmp(text, "\xff\xfe", 2) == 0 ||
                        memcmp(text, "\xfe\xff", 2) == 0))
        return broken("line 1: the file is UTF-16; save it as UTF-8");
    const size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    if (!load_json(text + mark, text + length, out_document, &error))
        return dpi_no_host_memory();
    if (*out_document)
        return json_is_object(*out_document) ? DP_OK : broken("the file holds no JSON object");

    if (json_error_code(&error) == json_error_null_character)
        return broken("line %d: a string holds the character NUL", error.line);
    const char *hint = "";
    if (strstr(error.text, "near '/'") || strstr(error.text, "near '#'"))
        hint = " (JSON allows no comments)";
    else if (strstr(error.text, "expected near '}'") || strstr(error.text, "token near ']'"))
        hint = " (JSON allows no trailing comma)";
    else if (json_error_code(&error) == json_error_invalid_utf8)
        hint = " (save the file as UTF-8)";
    return broken("line %d: invalid JSON: %s%s", error.line, error.text, hint);
}

static dp_status parse_descriptor(int descriptor, json_t **out_document)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return broken("cannot be read: %m");
    if (!S_ISREG(file.st_mode))
        return broken("is not a regular file");
    if (file.st_size > MAX_FILE_BYTES)
        return broken("is larger than %d bytes, the limit for a manifest", MAX_FILE_BYTES);
    char *text = malloc((size_t)file.st_size + 1);
    if (!text)
        return dpi_no_host_memory();
    const ssize_t length = TEMP_FAILURE_RETRY(read(descriptor, text, (size_t)file.st_size));
    const dp_status status =
        length < 0 ? broken("cannot be read: %m") : parse_text(text, (size_t)length, out_document);
    free(text);
    return status;
}

static dp_status parse_file(const char *path, json_t **out_document)
{
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return broken("cannot be opened: %m");
    const dp_status status = parse_descriptor(descriptor, out_document);
    close(descriptor);
    return status;
}

/* A key whose value is null counts as absent. */
static const json_t *member(const dpi_manifest *manifest, const char *key)
{
    const json_t *value = json_object_get(manifest->document, key);
    return json_is_null(value) ? NULL : value;
}

static dp_status read_string(const dpi_manifest *manifest, const char *key, const char **out_text)
{
    const json_t *value = member(manifest, key);
    if (value && !json_is_string(value))
        return broken("\"%s\" must be a string", key);
    if (value)
        *out_text = json_string_value(value);
    return DP_OK;
}

static dp_status read_integer(const dpi_manifest *manifest, const char *key, int32_t *out_integer)
{
    const json_t *value = member(manifest, key);
    if (!value)
        return DP_OK;
    const double number = json_number_value(value);
    if (!json_is_number(value) || number < INT32_MIN || number > INT32_MAX ||
        number != (int32_t)number)
        return broken("\"%s\" must be a whole number, without quotes", key);
    *out_integer = (int32_t)number;
    return DP_OK;
}

static dp_status check_name(const char *key, const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    if (!name)
        return broken("a name in \"%s\" must be a string", key);
    const size_t length = strlen(name);
    if (length == 0 || length >= DPI_NAME_BYTES || strspn(name, allowed) != length)
        return broken("\"%s\" takes 1 to %d letters, digits, '_' or '-', not \"%.100s\"", key,
                      DPI_NAME_BYTES - 1, name);
    if (name[0] == '-')
        return broken("\"%s\" may not be \"%s\", which would be read as an option", key, name);
    if (strcasecmp(name, "auto") == 0 || strcasecmp(name, "ref") == 0)
        return broken("\"%s\" may not be \"%s\", which is reserved", key, name);
    return DP_OK;
}

static dp_status read_names(dpi_manifest *manifest)
{
    const char *name = json_string_value(member(manifest, "name"));
    dp_status status = check_name("name", name);
    if (status != DP_OK)
        return status;
    snprintf(manifest->name, sizeof manifest->name, "%s", name);
    for (char *at = manifest->name; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';

    const json_t *aliases = member(manifest, "aliases");
    if (aliases && !json_is_array(aliases))
        return broken("\"aliases\" must be a list of names");
    for (size_t i = 0; status == DP_OK && i < json_array_size(aliases); i++)
        status = check_name("aliases", json_string_value(json_array_get(aliases, i)));
    if (status == DP_OK)
        manifest->aliases = aliases;
    return status;
}

static dp_status read_abi(dpi_manifest *manifest)
{
    const json_t *value = member(manifest, "abi");
    const double number = json_number_value(value);
    if (json_is_string(value)) {
        snprintf(manifest->abi, sizeof manifest->abi, "%s", json_string_value(value));
    } else if (number > 0 && number < 1000) {
        /* Not by "%g", which would follow the host program's locale. */
        const int hundredths = (int)(number * 100 + 0.5);
        const int minor = hundredths % 10 ? hundredths % 100 : hundredths % 100 / 10;
        snprintf(manifest->abi, sizeof manifest->abi, "%d.%d", hundredths / 100, minor);
    }
    char *end = NULL;
    const long major = strtol(manifest->abi, &end, 10);
    if (end == manifest->abi || (*end && *end != '.') || end[strspn(end, ".0123456789")])
        return broken("\"abi\" must be a version such as \"%d.%d\"", DP_ABI_MAJOR, DP_ABI_MINOR);
    if (major != DP_ABI_MAJOR)
        return broken("the plugin needs ABI %s, and this devplug has ABI %d.%d; %s", manifest->abi,
                      DP_ABI_MAJOR, DP_ABI_MINOR,
                      major > DP_ABI_MAJOR ? "upgrade devplug" : "rebuild the plugin");
    return DP_OK;
}

static dp_status read_library(dpi_manifest *manifest)
{
    const char *library = json_string_value(member(manifest, "library"));
    if (!library || !*library)
        return broken("\"library\" must be the path of a shared library");
    char folder[PATH_MAX] = "";
    if (library[0] != '/') {
        if (!realpath(manifest->path, folder))
            return broken("cannot be located%s: %m",
                          manifest->path[0] == '/' ? "" : " from the working directory");
        strrchr(folder, '/')[1] = '\0';
    }
    if (asprintf(&manifest->library, "%s%s", folder, library) >= 0)
        return DP_OK;
    manifest->library = NULL;
    return dpi_no_host_memory();
}

static dp_status read_format(const dpi_manifest *manifest)
{
    static const char *const required[] = {"format", "name", "abi", "library"};
    int32_t format = FORMAT;
    const dp_status status = read_integer(manifest, "format", &format);
    if (status != DP_OK)
        return status;
    if (format != FORMAT)
        return broken("the manifest has format %d, and this devplug reads format %d%s", format,
                      FORMAT, format > FORMAT ? "; upgrade devplug" : "");
    for (size_t i = 0; i < DP_COUNT_OF(required); i++)
        if (!member(manifest, required[i]))
            return broken("the key \"%s\" is missing", required[i]);
    return DP_OK;
}

static dp_status read_members(dpi_manifest *manifest)
{
    const json_t *host = member(manifest, "host");
    manifest->host = json_is_true(host);
    dp_status status = read_format(manifest);
    if (status == DP_OK)
        status = read_names(manifest);
    if (status == DP_OK)
        status = read_string(manifest, "version", &manifest->version);
    if (status == DP_OK)
        status = read_string(manifest, "vendor", &manifest->vendor);
    if (status == DP_OK)
        status = read_string(manifest, "description", &manifest->description);
    if (status == DP_OK)
        status = read_integer(manifest, "priority", &manifest->priority);
    if (status == DP_OK && host && !json_is_boolean(host))
        status = broken("\"host\" must be true or false");
    if (status == DP_OK)
        status = read_abi(manifest);
    return status == DP_OK ? read_library(manifest) : status;
}

static void name_after_file(dpi_manifest *manifest)
{
    const char *file = basename(manifest->path);
    const char *ending = strrchr(file, '.');
    char stem[NAME_MAX + 1];
    snprintf(stem, sizeof stem, "%.*s", (int)(ending ? (size_t)(ending - file) : strlen(file)),
             file);
    printable_copy(manifest->name, sizeof manifest->name, stem, "");
}

dp_status dpi_manifest_read(const char *path, dpi_manifest *out_manifest)
{
    *out_manifest = (dpi_manifest){.status = DP_PLUGIN_NOT_PROBED,
                                   .path = strdup(path),
                                   .version = "",
                                   .vendor = "",
                                   .description = "",
                                   .priority = DEFAULT_PRIORITY};
    if (!out_manifest->path)
        return dpi_no_host_memory();
    name_after_file(out_manifest);

    dp_status status = parse_file(path, &out_manifest->document);
    if (status == DP_OK)
        status = read_members(out_manifest);
    if (status != DP_ERROR_PLUGIN)
        return status;
    dpi_error_prefix("%s", path);
    return dpi_manifest_reject(out_manifest, DP_PLUGIN_ERROR);
}

dp_status dpi_manifest_reject(dpi_manifest *manifest, int32_t status)
{
    free(manifest->reason);
    manifest->status = status;
    manifest->reason = strdup(dp_last_error());
    return manifest->reason ? DP_OK : dpi_no_host_memory();
}

void dpi_manifest_release(dpi_manifest *manifest)
{
    json_decref(manifest->document);
    free(manifest->library);
    free(manifest->path);
    free(manifest->reason);
}

bool dpi_manifest_has_alias(const dpi_manifest *manifest, const char *name)
{
    for (size_t i = 0; i < json_array_size(manifest->aliases); i++)
        if (strcasecmp(json_string_value(json_array_get(manifest->aliases, i)), name) == 0)
            return true;
    return false;
}
