#include "output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_NAME_ATTEMPTS = 100 };

struct output_file {
    char path[PATH_MAX];   /* as the user gave it */
    char target[PATH_MAX]; /* after following links */
    int spool;             /* the file with no name */
    int sink;              /* what cannot be replaced by a rename, or -1 */
    bool replaces;
    mode_t earlier_mode;
};

static const int stop_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static volatile sig_atomic_t deferred_signal;

static void defer_signal(int number)
{
    deferred_signal = number;
}

/* For the moments in which a temporary file has a name. A mask would not do: the device's threads
 * could still take the signal. */
static void hold_signals(struct sigaction *saved)
{
    const struct sigaction action = {.sa_handler = defer_signal, .sa_flags = SA_RESTART};
    deferred_signal = 0;
    for (size_t i = 0; i < DP_COUNT_OF(stop_signals); i++)
        sigaction(stop_signals[i], &action, &saved[i]);
}

static void release_signals(const struct sigaction *saved)
{
    const int error = errno;
    for (size_t i = 0; i < DP_COUNT_OF(stop_signals); i++)
        sigaction(stop_signals[i], &saved[i], NULL);
    if (deferred_signal)
        raise(deferred_signal);
    errno = error;
}

/* The static functions below report through errno. */

static bool report(const char *path)
{
    return FAIL("cannot write %s: %s", path, strerror(errno));
}

/* Makes `out`, of PATH_MAX bytes, the path of `name` in the folder that holds `path`. */
static bool beside(const char *path, const char *name, char *out)
{
    const char *slash = strrchr(path, '/');
    const size_t folder = slash && name[0] != '/' ? (size_t)(slash - path) + 1 : 0;
    if (folder + strlen(name) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    memmove(out, path, folder);
    memcpy(out + folder, name, strlen(name) + 1);
    return true;
}

/* Unlike realpath, this follows a link whose target does not exist yet. */
static bool follow_links(char *path)
{
    for (int depth = 0; depth < MAX_LINKS; depth++) {
        char link[PATH_MAX];
        const ssize_t length = readlink(path, link, sizeof link - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        link[length] = '\0';
        if (!beside(path, link, path))
            return false;
    }
    errno = ELOOP;
    return false;
}

static bool open_spool(output_file *file, const char *neighbour)
{
    char path[PATH_MAX];
    if (!beside(neighbour, ".", path))
        return false;
    file->spool = open(path, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (file->spool >= 0)
        return true;
    if (!beside(neighbour, ".devplug-XXXXXX", path))
        return false;
    struct sigaction saved[DP_COUNT_OF(stop_signals)];
    hold_signals(saved);
    file->spool = mkostemp(path, O_CLOEXEC);
    const bool opened = file->spool >= 0 && unlink(path) == 0;
    release_signals(saved);
    return opened;
}

static bool is_standard_output(const struct stat *status)
{
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == status->st_dev &&
           output.st_ino == status->st_ino;
}

static bool open_sink(output_file *file, const struct stat *status)
{
    char neighbour[PATH_MAX];
    const char *folder = getenv("TMPDIR");
    snprintf(neighbour, sizeof neighbour, "%s/", folder && *folder ? folder : P_tmpdir);
    file->sink = is_standard_output(status) ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : open(file->path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    return file->sink >= 0 && open_spool(file, neighbour);
}

static bool open_output(output_file *file, const char *path)
{
    struct stat status;
    if (!beside("", path, file->path) || !beside("", path, file->target))
        return false;
    if (stat(path, &status) == 0) {
        if (!S_ISREG(status.st_mode) || is_standard_output(&status))
            return open_sink(file, &status);
        if (access(path, W_OK) != 0)
            return false;
        file->replaces = true;
        file->earlier_mode = status.st_mode & 0777;
    } else if (errno != ENOENT || !*path) {
        return false;
    }
    return follow_links(file->target) && open_spool(file, file->target);
}

output_file *output_file_create(const char *path)
{
    output_file *file = allocate(1, sizeof *file);
    if (!file)
        return NULL;
    file->spool = file->sink = -1;
    signal(SIGXFSZ, SIG_IGN);
    if (open_output(file, path))
        return file;
    report(path);
    output_file_destroy(file);
    return NULL;
}

static const char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool stat_folder(const output_file *file, struct stat *out_status)
{
    char folder[PATH_MAX];
    return (beside(file->target, ".", folder) && stat(folder, out_status) == 0) ||
           report(file->path);
}

bool output_files_differ(const output_file *first, const output_file *second)
{
    struct stat one, other;
    if (!first || !second || first->sink >= 0 || second->sink >= 0 ||
        strcmp(name_of(first->target), name_of(second->target)) != 0)
        return true;
    return stat_folder(first, &one) && stat_folder(second, &other) &&
           (one.st_dev != other.st_dev || one.st_ino != other.st_ino ||
            FAIL("two outputs would go to one file: %s and %s", first->path, second->path));
}

static bool write_all(int descriptor, const char *data, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        const ssize_t count = write(descriptor, data + done, bytes - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (uint64_t)count : 0;
    }
    return true;
}

bool output_file_write(output_file *file, uint64_t offset, const void *data, uint64_t bytes)
{
    return (lseek(file->spool, (off_t)offset, SEEK_SET) >= 0 &&
            write_all(file->spool, data, bytes)) ||
           report(file->path);
}

static bool copy_spool(const output_file *file, int descriptor)
{
    char piece[65536];
    for (off_t offset = 0;;) {
        const ssize_t count = pread(file->spool, piece, sizeof piece, offset);
        if (count <= 0)
            return count == 0;
        if (!write_all(descriptor, piece, (uint64_t)count))
            return false;
        offset += count;
    }
}

/* Removes a temporary file after a failure, keeping that failure's errno. */
static bool abandon(const char *path)
{
    const int error = errno;
    unlink(path);
    errno = error;
    return false;
}

/* Gives the bytes the new name `path`: by a link where the file system can, else by a copy. */
static bool name_spool(const output_file *file, const char *path)
{
    char source[64];
    snprintf(source, sizeof source, "/proc/self/fd/%d", file->spool);
    if (linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        return fsync(file->spool) == 0 || abandon(path);
    const int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (copy < 0)
        return false;
    const bool copied = copy_spool(file, copy) && fsync(copy) == 0;
    return (close(copy) == 0 && copied) || abandon(path);
}

static bool replace_target(const output_file *file)
{
    for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS; attempt++) {
        char name[64], path[PATH_MAX];
        snprintf(name, sizeof name, ".devplug-%ld-%d", (long)getpid(), attempt);
        if (!beside(file->target, name, path))
            return false;
        if (name_spool(file, path))
            return ((!file->replaces || chmod(path, file->earlier_mode) == 0) &&
                    rename(path, file->target) == 0) ||
                   abandon(path);
        if (errno != EEXIST)
            break;
    }
    return false;
}

bool output_file_commit(output_file *file)
{
    if (file->sink >= 0)
        return copy_spool(file, file->sink) || report(file->path);
    struct sigaction saved[DP_COUNT_OF(stop_signals)];
    hold_signals(saved);
    const bool replaced = replace_target(file);
    release_signals(saved);
    return replaced || report(file->path);
}

void output_file_destroy(output_file *file)
{
    if (!file)
        return;
    if (file->spool >= 0)
        close(file->spool);
    if (file->sink >= 0)
        close(file->sink);
    free(file);
}
