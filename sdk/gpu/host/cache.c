#include "cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <devplug/plugin.h>

#define WIDE(high, low) ((unsigned __int128)(high) << 64 | (low))

typedef struct entry_header {
    char magic[8]; /* ends with the format's version */
    uint64_t bytes;
    unsigned __int128 check; /* the key with the contents added */
} entry_header;

/* FNV-1a, of 128 bits. */
gpu_cache_key gpu_cache_key_of(const char *plugin)
{
    return (gpu_cache_key){plugin, WIDE(0x6c62272e07bb0142, 0x62b821756295c58d)};
}

static unsigned __int128 mix(unsigned __int128 hash, const unsigned char *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ data[i]) * WIDE(0x1000000, 0x13b);
    return hash;
}

void gpu_cache_key_add(gpu_cache_key *key, const void *data, size_t bytes)
{
    const uint64_t length = bytes;
    key->hash = mix(mix(key->hash, (const unsigned char *)&length, sizeof length), data, bytes);
}

static entry_header header_of(gpu_cache_key key, const void *data, size_t bytes)
{
    gpu_cache_key_add(&key, data, bytes);
    return (entry_header){{'d', 'p', 'c', 'a', 'c', 'h', 'e', 1}, bytes, key.hash};
}

static bool is_off(void)
{
    const char *chosen = secure_getenv("DEVPLUG_CACHE");
    return chosen && strcmp(chosen, "off") == 0;
}

/* NULL, or why there is no path. */
static const char *find_path(const gpu_cache_key *key, char path[PATH_MAX])
{
    const char *folder = secure_getenv("DEVPLUG_CACHE");
    const char *below = "";
    if (!folder || !*folder) {
        folder = secure_getenv("XDG_CACHE_HOME");
        below = "/devplug";
        if (!folder || *folder != '/') {
            folder = secure_getenv("HOME");
            below = "/.cache/devplug";
        }
    }
    if (!folder || !*folder)
        return "HOME is not set";
    const int length = snprintf(path, PATH_MAX, "%s%s/%s/%016" PRIx64 "%016" PRIx64, folder, below,
                                key->plugin, (uint64_t)(key->hash >> 64), (uint64_t)key->hash);
    return length < PATH_MAX ? NULL : "the path is too long";
}

static void *read_entry(FILE *file, const gpu_cache_key *key, size_t *out_bytes)
{
    struct stat facts;
    entry_header header;
    if (fstat(fileno(file), &facts) != 0 || !S_ISREG(facts.st_mode) ||
        fread(&header, sizeof header, 1, file) != 1 ||
        header.bytes != (uint64_t)facts.st_size - sizeof header)
        return NULL;
    void *data = malloc(header.bytes + 1);
    if (data && fread(data, 1, header.bytes, file) == header.bytes) {
        const entry_header expected = header_of(*key, data, header.bytes);
        *out_bytes = header.bytes;
        if (memcmp(header.magic, expected.magic, sizeof header.magic) == 0 &&
            header.check == expected.check)
            return data;
    }
    free(data);
    return NULL;
}

bool gpu_cache_read(const gpu_cache_key *key, void **out_data, size_t *out_bytes)
{
    char path[PATH_MAX];
    /* Opening a FIFO would otherwise wait for ever. */
    const int descriptor =
        is_off() || find_path(key, path) ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    FILE *file = fdopen(descriptor, "r");
    if (!file) {
        close(descriptor);
        return false;
    }
    *out_data = read_entry(file, key, out_bytes);
    fclose(file);
    if (!*out_data)
        dp_log(DP_LOG_INFO, "%s: ignoring %s, which is damaged or of another format", key->plugin,
               path);
    return *out_data != NULL;
}

/* A folder that cannot be made shows when the file cannot. */
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool write_all(int descriptor, const char *data, size_t bytes)
{
    while (bytes > 0) {
        const ssize_t written = write(descriptor, data, bytes);
        if (written < 0 && errno != EINTR)
            return false;
        data += written > 0 ? written : 0;
        bytes -= written > 0 ? (size_t)written : 0;
    }
    return true;
}

/* 0 or an errno. An entry that a power cut leaves half written fails its check. */
static int replace(char *path, const entry_header *header, const void *data)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    make_folders(path);
    const int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    int error = 0;
    if (!write_all(descriptor, (const char *)header, sizeof *header) ||
        !write_all(descriptor, data, header->bytes))
        error = errno;
    if (close(descriptor) != 0 && !error)
        error = errno;
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error)
        unlink(draft);
    return error;
}

void gpu_cache_write(const gpu_cache_key *key, const void *data, size_t bytes)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (is_off())
        return;
    char path[PATH_MAX];
    const entry_header header = header_of(*key, data, bytes);
    const char *problem = find_path(key, path);
    const int error = problem ? 0 : replace(path, &header, data);
    if ((problem || error) && !atomic_flag_test_and_set(&warned))
        dp_log(DP_LOG_WARN,
               "%s: cannot write %s: %s; set DEVPLUG_CACHE to a folder for the cache, or to off",
               key->plugin, problem ? "the cache" : path, problem ? problem : strerror(error));
}
