/* devplug-moe: a mixture-of-experts layer in fp8 on any device, through the public API alone. */
#include "program.h"
#include "report.h"
#include "save.h"

#include <stdio.h>
#include <stdlib.h>

static const char program_name[] = "devplug-moe";

typedef struct session {
    options settings;
    output_file *file;
    dp_device *device;
    arena memory;
    problem inputs;
    layer f32;
    layer fp8;
} session;

/* Whatever may be refused comes before any work. */
static bool prepare(session *self)
{
    const options *settings = &self->settings;
    self->file = settings->save ? output_file_create(settings->save) : NULL;
    return (self->file || !settings->save) && ok(dp_device_open(settings->device, &self->device)) &&
           ok(dp_stream_create(self->device, &self->memory.stream)) &&
           problem_create(&self->memory, settings->sizes, &self->inputs) &&
           layer_create(&self->memory, &self->inputs, false, &self->f32) &&
           layer_create(&self->memory, &self->inputs, true, &self->fp8);
}

static bool run(session *self)
{
    const options *settings = &self->settings;
    report found = {.device = self->device, .sizes = settings->sizes};
    if (!problem_fill(&self->inputs, self->memory.stream, settings->seed) ||
        !layer_load(&self->f32) || !layer_forward(&self->f32) || !layer_backward(&self->f32) ||
        !layer_load(&self->fp8) || !measure_time(&self->fp8, settings->repeats, found.seconds) ||
        (self->file && !save_tensors(self->file, &self->fp8, &self->f32)) ||
        !measure_errors(&self->fp8, &self->f32, found.errors))
        return false;
    if (settings->json)
        return report_print_json(&found);
    report_print(&found);
    return true;
}

static bool perform(session *self)
{
    if (self->settings.help)
        fputs(options_help, stdout);
    else if (self->settings.version)
        printf("devplug-moe %s\n", dp_version());
    else if (!prepare(self) || !run(self))
        return false;
    return flush_output();
}

static bool session_release(session *self)
{
    bool good = arena_release(&self->memory);
    good = ok(dp_stream_destroy(self->memory.stream)) && good;
    dp_device_close(self->device);
    output_file_destroy(self->file);
    return good;
}

int main(int argc, char **argv)
{
    session self = {0};
    if (!options_parse(argc, argv, &self.settings))
        return complain(program_name, EXIT_USAGE);
    const int status = perform(&self) ? EXIT_SUCCESS : complain(program_name, EXIT_FAILURE);
    return session_release(&self) || status != EXIT_SUCCESS ? status
                                                            : complain(program_name, EXIT_FAILURE);
}
