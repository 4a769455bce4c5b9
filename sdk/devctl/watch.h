/* Last words for a rank whose plugin crashes or never returns. A rank cannot hand its cases to a
 * worker, since the job knows only the processes that mpirun started. */
#ifndef DEVCTL_WATCH_H
#define DEVCTL_WATCH_H

/* Until the next call, a crash or the passing of `seconds` ends the process with a message that has
 * `place` and, unless it is NULL, the command `reproduce`. With 0 there is no time limit. */
void watch(double seconds, const char *place, const char *reproduce);

#endif
