#include "watch.h"

#include "command.h"
#include "text.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const int signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct sigaction earlier[DP_COUNT_OF(signals)];
static char hang_message[4096];
static char crash_message[4096];

static void speak(int number)
{
    const char *message = number == SIGALRM ? hang_message : crash_message;
    if (write(STDERR_FILENO, message, strlen(message)) < 0 || number == SIGALRM)
        _exit(EXIT_FAILED);
    /* A core dump, or a sanitizer's report, still follows. */
    for (size_t index = 0; index < DP_COUNT_OF(signals); index++)
        sigaction(signals[index], &earlier[index], NULL);
    raise(number);
}

static void compose(char *message, const char *place, const char *fate, const char *reproduce)
{
    char *raw = text_format("devctl: %s: %s%s%s", place, fate, reproduce ? "; repeat it with " : "",
                            reproduce ? reproduce : "");
    char *line = text_printable(raw);
    snprintf(message, sizeof hang_message, "%s\n", line);
    free(line);
    free(raw);
}

void watch(double seconds, const char *place, const char *reproduce)
{
    static bool installed;
    const struct sigaction action = {.sa_handler = speak};
    char *fate = text_format("hung for %g s", ceil(seconds));
    alarm(0);
    compose(hang_message, place, fate, reproduce);
    compose(crash_message, place, "crashed", reproduce);
    free(fate);
    for (size_t index = 0; !installed && index < DP_COUNT_OF(signals); index++)
        sigaction(signals[index], &action, &earlier[index]);
    installed = true;
    alarm((unsigned)ceil(seconds));
}
