#include "input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Jansson takes about 100 bytes for a value, however short its text. The largest tokenizers in use
 * have 2 million. */
enum { MAX_JSON_VALUES = 8 << 20 };

static bool adopt(const char *path, int descriptor, input_file *file)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return FAIL("%s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return FAIL("%s: is a folder, not a file", path);
    if (!S_ISREG(status.st_mode))
        return FAIL("%s: is not a regular file", path);
    *file = (input_file){strdup(path), descriptor, (uint64_t)status.st_size};
    return file->path || FAIL("out of host memory");
}

bool input_file_open(const char *path, input_file *out_file)
{
    *out_file = (input_file){0};
    const int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL("%s: %s", path, strerror(errno));
    if (adopt(path, descriptor, out_file))
        return true;
    close(descriptor);
    return false;
}

void input_file_close(input_file *file)
{
    if (file->path)
        close(file->descriptor);
    free(file->path);
    *file = (input_file){0};
}

bool input_file_read(const input_file *file, uint64_t offset, void *target, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        const ssize_t count =
            pread(file->descriptor, (char *)target + done, bytes - done, (off_t)(offset + done));
        if (count == 0)
            return FAIL("%s: was truncated while being read", file->path);
        if (count < 0 && errno != EINTR)
            return FAIL("%s: %s", file->path, strerror(errno));
        done += count > 0 ? (uint64_t)count : 0;
    }
    return true;
}

/* An upper bound: it also counts what is inside strings. */
static size_t count_values(const char *text, size_t bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return count;
}

static _Thread_local enum { IDLE, PARSING, STARVED } parser;

/* Jansson's parser calls a failed allocation bad syntax, or drops a character and goes on. */
static void *allocate_for_json(size_t bytes)
{
    void *memory = parser == STARVED ? NULL : malloc(bytes);
    if (!memory && parser == PARSING)
        parser = STARVED;
    return memory;
}

__attribute__((constructor)) static void watch_json_allocations(void)
{
    json_set_alloc_funcs(allocate_for_json, free);
}

bool input_text_parse(const char *text, size_t bytes, size_t flags, json_t **out_value,
                      json_error_t *out_error)
{
    parser = PARSING;
    *out_value = json_loadb(text, bytes, flags | JSON_DECODE_ANY, out_error);
    const bool starved = parser == STARVED;
    parser = IDLE;
    if (!starved)
        return true;
    json_decref(*out_value);
    *out_value = NULL;
    return FAIL("out of host memory");
}

static json_t *parse_object(const char *path, const char *text, size_t bytes, size_t flags)
{
    if (bytes >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0)) {
        failure_set("%s: is UTF-16; save it as UTF-8", path);
        return NULL;
    }
    if (count_values(text, bytes) > MAX_JSON_VALUES) {
        failure_set("%s: holds more than the limit of %d JSON values", path, MAX_JSON_VALUES);
        return NULL;
    }
    const size_t mark = bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    json_t *root = NULL;
    if (!input_text_parse(text + mark, bytes - mark, flags, &root, &error)) {
        failure_set("%s: %s", path, failure_message());
        return NULL;
    }
    if (json_is_object(root))
        return root;
    if (root)
        failure_set("%s: expected a JSON object", path);
    else
        failure_set("%s: invalid JSON at line %d: %s", path, error.line, error.text);
    json_decref(root);
    return NULL;
}

json_t *input_file_parse(const input_file *file, uint64_t offset, uint64_t bytes, size_t flags)
{
    char *text = allocate(bytes, 1);
    json_t *root = NULL;
    if (text && input_file_read(file, offset, text, bytes))
        root = parse_object(file->path, text, bytes, flags);
    free(text);
    return root;
}

json_t *input_file_load_json(const char *path, unsigned limit_mib)
{
    input_file file;
    json_t *root = NULL;
    if (!input_file_open(path, &file))
        return NULL;
    if (file.bytes > (uint64_t)limit_mib << 20)
        failure_set("%s: is larger than the limit of %u MiB", path, limit_mib);
    else
        root = input_file_parse(&file, 0, file.bytes, 0);
    input_file_close(&file);
    return root;
}
