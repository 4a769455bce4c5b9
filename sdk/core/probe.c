#include "probe.h"

#include "search.h"
#include "util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_HELPERS = 32, POLL_MILLISECONDS = 10 };

/* A process stuck in a driver may outlive SIGKILL; it is then left behind. */
static const double KILL_SECONDS = 2;

typedef struct helper {
    dpi_probe *probe; /* NULL while the slot is free */
    dpi_probe_answer *answer;
    size_t received;
    pid_t pid;
    int descriptor; /* -1 after the pipe's end */
    double deadline;
} helper;

static int describe_spawn(posix_spawn_file_actions_t *actions, posix_spawnattr_t *attributes,
                          int pipe_end)
{
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             POSIX_SPAWN_SETPGROUP);
    int error = posix_spawn_file_actions_adddup2(actions, pipe_end, DPI_PROBE_DESCRIPTOR);
    const int last_silenced = dpi_log_enabled(DP_LOG_DEBUG) ? STDOUT_FILENO : STDERR_FILENO;
    for (int descriptor = 0; !error && descriptor <= last_silenced; descriptor++)
        error = posix_spawn_file_actions_addopen(actions, descriptor, "/dev/null", O_RDWR, 0);
    return error;
}

/* Returns an errno value. */
static int spawn(helper *slot, char *program, bool first_only)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    char *const arguments[] = {program, slot->probe->manifest->path, first_only ? "first" : "all",
                               NULL};
    int error = describe_spawn(&actions, &attributes, ends[1]);
    if (!error)
        error = posix_spawn(&slot->pid, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return error;
    }
    slot->descriptor = ends[0];
    fcntl(slot->descriptor, F_SETFL, O_NONBLOCK);
    return 0;
}

static void hand_over(helper *slot)
{
    slot->probe->answer = slot->answer;
    *slot = (helper){.descriptor = -1};
}

/* Replaces whatever has arrived with the thread's error message. */
static void blame(dpi_probe_answer *answer)
{
    answer->status = DP_PLUGIN_ERROR;
    answer->device_count = 0;
    snprintf(answer->reason, sizeof answer->reason, "%s", dp_last_error());
}

__attribute__((nonnull)) static dp_status start(helper *slot, dpi_probe *probe, double seconds,
                                                bool first_only)
{
    dpi_probe_answer *answer = calloc(1, sizeof *answer);
    if (!answer)
        return dpi_no_host_memory();
    *slot = (helper){.probe = probe, .answer = answer, .deadline = dpi_seconds() + seconds};
    char program[PATH_MAX + sizeof DPI_PROBE_PROGRAM];
    snprintf(program, sizeof program, "%s/" DPI_PROBE_PROGRAM, dpi_own_folder());
    const int error = spawn(slot, program, first_only);
    if (error) {
        dpi_error_set("cannot start %s: %s", program, strerror(error));
        blame(answer);
        hand_over(slot);
    }
    return DP_OK;
}

/* Leaves the process unreaped, so that its number cannot be reused before its group is killed. If
 * the host program reaps all children itself, how it ended is unknown and si_pid stays 0. */
static bool has_ended(const helper *slot, siginfo_t *out_end)
{
    *out_end = (siginfo_t){0};
    return waitid(P_PID, (id_t)slot->pid, out_end, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           out_end->si_pid != 0;
}

static void stop(helper *slot)
{
    siginfo_t end;
    if (!has_ended(slot, &end) || end.si_pid != 0) {
        kill(-slot->pid, SIGKILL);
        const double deadline = dpi_seconds() + KILL_SECONDS;
        while (waitpid(slot->pid, NULL, WNOHANG) == 0 && dpi_seconds() < deadline)
            dpi_nap();
    }
    if (slot->descriptor >= 0)
        close(slot->descriptor);
}

static void receive(helper *slot)
{
    while (slot->descriptor >= 0 && slot->received < sizeof *slot->answer) {
        const ssize_t length = read(slot->descriptor, (char *)slot->answer + slot->received,
                                    sizeof *slot->answer - slot->received);
        if (length < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (length <= 0) {
            close(slot->descriptor);
            slot->descriptor = -1;
            return;
        }
        slot->received += (size_t)length;
    }
}

/* The plugin shared the helper's memory and descriptors, so nothing in the answer is trusted. */
static void vet(dpi_probe_answer *answer)
{
    if (answer->status < DP_PLUGIN_READY || answer->status > DP_PLUGIN_ERROR ||
        answer->device_count > DPI_PROBE_MAX_DEVICES ||
        (answer->status == DP_PLUGIN_READY) != (answer->device_count > 0)) {
        dpi_error_set("the plugin garbled the answer of the process that probed it");
        blame(answer);
    }
    answer->reason[sizeof answer->reason - 1] = '\0';
    for (uint32_t i = 0; i < answer->device_count; i++)
        answer->devices[i].name[sizeof answer->devices[i].name - 1] = '\0';
}

static void advance(helper *slot, double seconds)
{
    siginfo_t end;
    const bool ended = has_ended(slot, &end);
    receive(slot);
    if (slot->received == sizeof *slot->answer) {
        vet(slot->answer);
    } else if (ended || dpi_seconds() > slot->deadline) {
        if (!ended)
            dpi_error_set("the plugin hangs: timed out after %g s without an answer", seconds);
        else if (end.si_pid == 0)
            dpi_error_set("the plugin crashed or exited while it was probed");
        else if (end.si_code == CLD_EXITED)
            dpi_error_set("the plugin exited with status %d while it was probed", end.si_status);
        else
            dpi_error_set("the plugin crashed while it was probed: signal %d (%s)", end.si_status,
                          strsignal(end.si_status));
        blame(slot->answer);
    } else {
        return;
    }
    stop(slot);
    hand_over(slot);
}

static bool is_finished(const dpi_probe *probes, uint32_t count, bool until_first_ready)
{
    for (uint32_t i = 0; i < count; i++) {
        if (!probes[i].answer)
            return false;
        if (until_first_ready && probes[i].answer->status == DP_PLUGIN_READY)
            break;
    }
    return true;
}

dp_status dpi_probe_all(dpi_probe *probes, uint32_t count, double seconds, bool until_first_ready)
{
    helper slots[MAX_HELPERS] = {0};
    uint32_t started = 0;
    dp_status status = DP_OK;
    while (status == DP_OK && !is_finished(probes, count, until_first_ready)) {
        struct pollfd waits[MAX_HELPERS];
        nfds_t wait_count = 0;
        for (helper *slot = slots; slot < slots + MAX_HELPERS; slot++) {
            if (!slot->probe && started < count && status == DP_OK)
                status = start(slot, &probes[started++], seconds, until_first_ready);
            if (slot->probe)
                waits[wait_count++] = (struct pollfd){.fd = slot->descriptor, .events = POLLIN};
        }
        poll(waits, wait_count, POLL_MILLISECONDS);
        for (helper *slot = slots; slot < slots + MAX_HELPERS; slot++)
            if (slot->probe)
                advance(slot, seconds);
    }
    for (helper *slot = slots; slot < slots + MAX_HELPERS; slot++) {
        if (slot->probe)
            stop(slot);
        free(slot->answer);
    }
    return status;
}

/* Equal priorities keep their search order. */
static int by_priority(const void *first, const void *second)
{
    const dpi_manifest *a = ((const dpi_probe *)first)->manifest;
    const dpi_manifest *b = ((const dpi_probe *)second)->manifest;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return a < b ? -1 : a > b;
}

dpi_probe *dpi_probe_rank(const dpi_manifests *manifests, uint32_t *out_count)
{
    dpi_probe *ranked = calloc(manifests->count + 1, sizeof *ranked);
    *out_count = 0;
    if (!ranked)
        return NULL;
    for (uint32_t i = 0; i < manifests->count; i++)
        if (dpi_manifest_usable(&manifests->items[i]))
            ranked[(*out_count)++].manifest = &manifests->items[i];
    qsort(ranked, *out_count, sizeof *ranked, by_priority);
    return ranked;
}

void dpi_probe_pass_over(const dpi_probe *probe, const char *chooser)
{
    dpi_log(probe->answer->status == DP_PLUGIN_ERROR ? DP_LOG_WARN : DP_LOG_INFO,
            "%s: passing over %s: %s", chooser, probe->manifest->name, probe->answer->reason);
}

void dpi_probe_release(dpi_probe *probes, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        free(probes[i].answer);
    free(probes);
}
