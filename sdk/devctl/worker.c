/* Starting, watching and ending the worker. */
#include "worker.h"

#include "command.h"
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Time is counted in ticks, not read from a clock, so that a suspended run does not time out. */
enum { REPLY_TICK_MS = 20, EXIT_TICK_MS = 1 };

/* A process that is stuck in a driver may never end, even when killed. */
enum { KILL_SECONDS = 10 };

static _Noreturn void become_worker(char *program, int socket, pid_t parent)
{
    /* Thousands of crashes would leave as many core files; `devctl run` leaves one. */
    const struct rlimit no_core = {0, 0};
    char *const arguments[] = {program, WORKER_ARGUMENT, NULL};
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        setrlimit(RLIMIT_CORE, &no_core) == 0 && nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(socket, WORKER_DESCRIPTOR) >= 0 && fcntl(WORKER_DESCRIPTOR, F_SETFD, 0) == 0)
        execv(program, arguments);
    report("cannot run %s as a worker: %s", program, strerror(errno));
    _exit(EXIT_FAILED);
}

static int start(worker *self)
{
    int sockets[2];
    char *program = realpath("/proc/self/exe", NULL);
    if (!program || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
        report("cannot prepare a worker: %s", strerror(errno));
        free(program);
        return EXIT_FAILED;
    }
    /* If this was inherited as ignored, the worker's exit status would be lost. */
    signal(SIGCHLD, SIG_DFL);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child == 0)
        become_worker(program, sockets[1], parent);
    if (child > 0) {
        *self = (worker){child, sockets[0]};
    } else {
        report("cannot start a worker: %s", strerror(errno));
        close(sockets[0]);
    }
    close(sockets[1]);
    free(program);
    return child > 0 ? EXIT_DONE : EXIT_FAILED;
}

int worker_send(worker *self, const worker_request *request)
{
    if (!self->process && start(self) != EXIT_DONE)
        return EXIT_FAILED;
    /* That the worker has died is for worker_receive to tell. */
    if (send(self->socket, request, sizeof *request, MSG_NOSIGNAL) < 0 && errno != EPIPE &&
        errno != ECONNRESET)
        return report("cannot reach the worker: %s", strerror(errno));
    return EXIT_DONE;
}

static void forget(worker *self)
{
    close(self->socket);
    *self = (worker){0};
}

static bool await_end(worker *self, double seconds, int *out_status)
{
    for (int64_t waited = 0; waitpid(self->process, out_status, WNOHANG) != self->process;
         waited += EXIT_TICK_MS) {
        if ((double)waited >= 1000 * seconds)
            return false;
        poll(NULL, 0, EXIT_TICK_MS);
    }
    forget(self);
    return true;
}

void worker_kill(worker *self)
{
    int status;
    if (!self->process)
        return;
    kill(self->process, SIGKILL);
    if (!await_end(self, KILL_SECONDS, &status)) {
        report("process %ld does not end although it was killed", (long)self->process);
        forget(self);
    }
}

static const char *signal_name(int number)
{
    static const char *const names[] = {
        [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",   [SIGILL] = "SIGILL",
        [SIGKILL] = "SIGKILL", [SIGPIPE] = "SIGPIPE", [SIGSEGV] = "SIGSEGV", [SIGTRAP] = "SIGTRAP"};
    return (size_t)number < DP_COUNT_OF(names) && names[number] ? names[number] : "a signal";
}

static worker_fate describe_end(int status, dp_report *out_reason)
{
    if (WIFSIGNALED(status))
        dp_report_set(out_reason, "crashed with %s (signal %d, %s)", signal_name(WTERMSIG(status)),
                      WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        dp_report_set(out_reason, "the process exited with status %d", WEXITSTATUS(status));
    return WORKER_DIED;
}

static worker_fate time_out(worker *self, double seconds, dp_report *out_reason)
{
    worker_kill(self);
    dp_report_set(out_reason, "hung: timed out after %g s", seconds);
    return WORKER_HUNG;
}

/* A plugin may have written over the worker's memory, so nothing in a reply is taken on trust. */
static bool take_reply(int socket, worker_reply *out_reply)
{
    worker_reply reply;
    if (recv(socket, &reply, sizeof reply, MSG_DONTWAIT | MSG_TRUNC) != sizeof reply ||
        (unsigned)reply.outcome.verdict > DP_SKIPPED || reply.outcome.route < DP_ROUTE_UNKNOWN ||
        reply.outcome.route > DP_ROUTE_HOST)
        return false;
    reply.name.text[sizeof reply.name.text - 1] = '\0';
    reply.outcome.report.text[sizeof reply.outcome.report.text - 1] = '\0';
    *out_reply = reply;
    return true;
}

worker_fate worker_receive(worker *self, double seconds, worker_reply *out_reply)
{
    struct pollfd watch = {.fd = self->socket, .events = POLLIN};
    dp_report *reason = &out_reply->outcome.report;
    *out_reply = (worker_reply){.outcome = {.verdict = DP_FAILED, .route = DP_ROUTE_UNKNOWN}};
    for (int64_t waited = 0; (double)waited < 1000 * seconds; waited += REPLY_TICK_MS) {
        /* The socket alone would not tell of a death, since a plugin's child may hold it open. */
        int status;
        const bool ready = poll(&watch, 1, REPLY_TICK_MS) > 0;
        if (ready && take_reply(self->socket, out_reply))
            return WORKER_WELL;
        if (await_end(self, ready ? REPLY_TICK_MS / 1000.0 : 0, &status))
            return describe_end(status, reason);
    }
    return time_out(self, seconds, reason);
}

bool worker_finish(worker *self, double seconds, dp_report *out_reason)
{
    int status;
    if (!await_end(self, seconds, &status))
        time_out(self, seconds, out_reason);
    else if (status != 0)
        describe_end(status, out_reason);
    else
        return true;
    return false;
}
