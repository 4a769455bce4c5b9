/* Environment variables that choose among words. */
#ifndef DP_CORE_SETTING_H
#define DP_CORE_SETTING_H

#include "error.h"

/* Gives the place in `words` of the variable's value, in any letter case, or 0 if it is unset or
 * empty. Any other value is an error that lists the words. */
dp_status dpi_setting_choose(const char *variable, const char *const *words, int32_t count,
                             int32_t *out_choice);

#endif
