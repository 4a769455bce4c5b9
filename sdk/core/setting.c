#include "setting.h"

#include <stdlib.h>
#include <strings.h>

dp_status dpi_setting_choose(const char *variable, const char *const *words, int32_t count,
                             int32_t *out_choice)
{
    const char *setting = secure_getenv(variable);
    dpi_text taken;
    dpi_text_clear(&taken);
    for (int32_t choice = 0; choice < count; choice++) {
        if (!setting || !*setting || strcasecmp(setting, words[choice]) == 0) {
            *out_choice = choice;
            return DP_OK;
        }
        dpi_text_separate(&taken, choice + 1 < count ? ", " : " or ");
        dpi_text_add(&taken, "%s", words[choice]);
    }
    return dpi_invalid("%s is \"%.40s\"; it takes %s", variable, setting, taken.data);
}
