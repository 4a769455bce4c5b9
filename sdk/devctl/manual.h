/* The man pages and the bash completion, printed from the descriptions that drive --help. */
#ifndef DEVCTL_MANUAL_H
#define DEVCTL_MANUAL_H

#include "command.h"

/* devctl(1). */
void manual_print_overview(const command *const *commands, size_t count);

/* devctl-NAME(1). */
void manual_print_command(const command *self);

void completion_print(const command *const *commands, size_t count);

#endif
