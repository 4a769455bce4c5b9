/* Why a step of the suite failed. Its functions return false once they have written one. */
#ifndef DP_CONFORMANCE_REPORT_H
#define DP_CONFORMANCE_REPORT_H

#include <devplug/devplug.h>

#include <stdbool.h>

typedef struct dp_report {
    char text[512];
} dp_report;

/* Sets the text, and may be given the old text as an argument. */
void dp_report_set(dp_report *report, const char *format, ...) DP_PRINTF(2);

/* The same as an expression that is false. */
#define dp_report_fail(...) (dp_report_set(__VA_ARGS__), false)

/* Whether a devplug call succeeded; if not, reports its message. */
static inline bool dp_report_status(dp_report *report, dp_status status)
{
    return status == DP_OK || dp_report_fail(report, "%s", dp_last_error());
}

#endif
