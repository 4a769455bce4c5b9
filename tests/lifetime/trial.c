#include "trial.h"

#include "heap.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 60, MOST_DESCRIPTORS = 32 };

static trial *own;
static discrete_controls *card;
static pthread_t main_thread;

/* The only other thread watches a communicator. It allocates nothing, but ASan does as it starts.
 */
static bool allocation_fails(const void *caller)
{
    if (!pthread_equal(pthread_self(), main_thread))
        return false;
    if (own->kind == EXHAUST_MEMORY && own->caller)
        return true;
    if (own->kind >= FAIL_CALL || ++own->points != own->point)
        return false;
    own->caller = caller;
    return true;
}

static dp_status gate(const char *function)
{
    if (card->halted)
        return DP_ERROR_DEVICE_LOST;
    if (own->kind < FAIL_CALL || ++own->points != own->point)
        return DP_OK;
    own->function = function;
    card->halted = own->kind == LOSE_DEVICE;
    return card->halted ? DP_ERROR_DEVICE_LOST : DP_ERROR_DEVICE;
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static _Noreturn void run(trial *self, const program *subject)
{
    if (dup2(self->output_file, STDOUT_FILENO) < 0 || dup2(self->error_file, STDERR_FILENO) < 0)
        err(EXIT_FAILURE, "dup2");
    closefrom(STDERR_FILENO + 1);
    own = self;
    main_thread = pthread_self();
    card = subject->card;
    card->gate = gate;
    alarm(HANG_SECONDS);
    heap_watch(allocation_fails, card);
    const int status = subject->main(subject->argc, subject->argv, environ);
    self->block_count = heap_finish(self->blocks, MOST_LEFT);
    self->card_objects = card->open_devices + card->live_blocks + card->live_pinned +
                         card->live_streams + card->live_events + card->live_plans +
                         card->live_graphs;
    self->descriptors = count_descriptors();
    self->returned = true;
    exit(status);
}

trial *trial_start(const program *subject, failure kind, long point)
{
    trial *self =
        mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (self == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    self->kind = kind;
    self->point = point;
    self->output_file = memfd_create("output", 0);
    self->error_file = memfd_create("errors", 0);
    const pid_t child = self->output_file < 0 || self->error_file < 0 ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start a trial");
    if (child == 0)
        run(self, subject);
    self->child = child;
    return self;
}

static void read_and_close(int file, char *text, size_t room)
{
    if (pread(file, text, room - 1, 0) < 0 || close(file) != 0)
        err(EXIT_FAILURE, "cannot read what a trial wrote");
}

void trial_wait(trial *self)
{
    if (waitpid(self->child, &self->ending, 0) < 0)
        err(EXIT_FAILURE, "waitpid");
    read_and_close(self->output_file, self->output, sizeof self->output);
    read_and_close(self->error_file, self->errors, sizeof self->errors);
}

void trial_destroy(trial *self)
{
    munmap(self, sizeof *self);
}
