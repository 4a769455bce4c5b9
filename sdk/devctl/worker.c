/* Starting, watching and ending the worker. */
#include "worker.h"

#include "command.h"
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A wait counts for one tick at most, so that a suspended run does not time out. */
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
        *self = (worker){.process = child, .socket = sockets[0]};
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
    self->busy = true;
    /* That the worker has died is for worker_check to tell. */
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

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

bool workers_wait(worker *workers, size_t count)
{
    struct pollfd watches[WORKER_MOST];
    nfds_t watched = 0;
    for (size_t index = 0; index < count; index++)
        if (workers[index].busy)
            watches[watched++] = (struct pollfd){.fd = workers[index].socket, .events = POLLIN};
    if (watched == 0)
        return false;
    const double start = now();
    poll(watches, watched, REPLY_TICK_MS);
    const double elapsed = MIN(now() - start, REPLY_TICK_MS / 1000.0);
    for (size_t index = 0; index < count; index++)
        workers[index].waited += workers[index].busy ? elapsed : 0;
    return true;
}

/* A plugin may have written over the worker's memory, so nothing in a reply is taken on trust. */
static bool tidy_reply(worker_reply *reply)
{
    reply->name.text[sizeof reply->name.text - 1] = '\0';
    reply->outcome.report.text[sizeof reply->outcome.report.text - 1] = '\0';
    return (unsigned)reply->outcome.verdict <= DP_SKIPPED &&
           reply->outcome.route >= DP_ROUTE_UNKNOWN && reply->outcome.route <= DP_ROUTE_HOST;
}

/* The socket alone would not tell, since a plugin's child may hold it open. */
static bool has_ended(const worker *self)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)self->process, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid;
}

worker_fate worker_check(worker *self, double seconds, worker_reply *out_reply)
{
    /* Asked first, so that a reply sent just before the end is not missed. */
    const bool ended = has_ended(self);
    const ssize_t bytes =
        recv(self->socket, out_reply, sizeof *out_reply, MSG_DONTWAIT | MSG_TRUNC);
    if (bytes == sizeof *out_reply && tidy_reply(out_reply)) {
        self->busy = false;
        self->waited = 0;
        return WORKER_WELL;
    }
    *out_reply = (worker_reply){.outcome = {.verdict = DP_FAILED, .route = DP_ROUTE_UNKNOWN}};
    /* A socket that is closed is always ready, so the waiting is done here. */
    const double pause = bytes >= 0 ? REPLY_TICK_MS / 1000.0 : 0;
    int status;
    if ((ended || bytes >= 0) && await_end(self, pause, &status))
        return describe_end(status, &out_reply->outcome.report);
    self->waited += pause;
    return self->waited < seconds ? WORKER_BUSY
                                  : time_out(self, seconds, &out_reply->outcome.report);
}

worker_fate worker_receive(worker *self, double seconds, worker_reply *out_reply)
{
    worker_fate fate = WORKER_BUSY;
    self->busy = true; /* a list has many replies */
    while (fate == WORKER_BUSY) {
        workers_wait(self, 1);
        fate = worker_check(self, seconds, out_reply);
    }
    return fate;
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
