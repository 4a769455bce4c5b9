#include "report.h"

#include <stdarg.h>
#include <stdio.h>

void dp_report_set(dp_report *report, const char *format, ...)
{
    dp_report fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *report = fresh;
}
