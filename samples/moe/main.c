/* devplug-moe: a mixture-of-experts layer in fp8 on any device, through the public API alone. */
#include "program.h"
#include "report.h"
#include "save.h"

#include <stdio.h>
#include <stdlib.h>

static const char program_name[] = "devplug-moe";

typedef struct session {
    team crew;
    options settings;
    output_file *file; /* on rank 0 */
    dp_device *device;
    arena memory;
    problem inputs;
    layer f32;
    layer fp8;
    finding *findings; /* one for each rank */
} session;

static bool compare_options(session *self)
{
    const options *settings = &self->settings;
    const term terms[] = {
        {"--tokens", settings->sizes.tokens}, {"--experts", settings->sizes.experts},
        {"--top-k", settings->sizes.top_k},   {"--width", settings->sizes.width},
        {"--inner", settings->sizes.inner},   {"--seed", settings->seed},
        {"--repeats", settings->repeats},     {"--save", settings->save != NULL}};
    return team_compare(&self->crew, terms, DP_COUNT_OF(terms));
}

static bool create_file(session *self)
{
    if (!self->settings.save || self->crew.rank)
        return true;
    self->file = output_file_create(self->settings.save);
    return self->file != NULL;
}

static bool create_layers(session *self)
{
    const team *crew = &self->crew;
    self->findings = allocate(crew->ranks, sizeof *self->findings);
    return self->findings && ok(dp_stream_create(self->device, &self->memory.stream)) &&
           problem_create(&self->memory, crew, self->settings.sizes, &self->inputs) &&
           layer_create(&self->memory, crew, &self->inputs, false, &self->f32) &&
           layer_create(&self->memory, crew, &self->inputs, true, &self->fp8);
}

/* Whatever may be refused comes before any work. */
static bool prepare(session *self)
{
    team *crew = &self->crew;
    return team_agree(crew, create_file(self)) &&
           team_open_device(crew, self->settings.device, &self->device) &&
           team_agree(crew, create_layers(self));
}

static bool run_layers(session *self)
{
    const options *settings = &self->settings;
    finding own = {.tokens = self->inputs.tokens.count, .experts = self->inputs.experts.count};
    if (!problem_fill(&self->inputs, self->memory.stream, settings->seed) ||
        !layer_load(&self->f32) || !layer_forward(&self->f32) || !layer_backward(&self->f32) ||
        !layer_load(&self->fp8) || !measure_time(&self->fp8, settings->repeats, own.seconds) ||
        (settings->save && !save_tensors(self->file, &self->fp8, &self->f32)) ||
        !measure_errors(&self->fp8, &self->f32, own.errors))
        return false;
    own.rows = dp_tensor_count(&layer_work(&self->fp8)->experts);
    snprintf(own.device, sizeof own.device, "%s", dp_device_id(self->device));
    return team_gather(&self->crew, &own, sizeof own, self->findings);
}

static bool print_report(const session *self)
{
    report found = {.device = self->device,
                    .sizes = self->settings.sizes,
                    .ranks = self->crew.ranks,
                    .findings = self->findings};
    if (!report_sum_up(&found))
        return false;
    if (self->settings.json)
        return report_print_json(&found);
    report_print(&found);
    return true;
}

static bool perform(session *self)
{
    const options *settings = &self->settings;
    if (!settings->help && !settings->version && (!prepare(self) || !run_layers(self)))
        return false;
    if (self->crew.rank)
        return true;
    if (settings->help)
        fputs(options_help, stdout);
    else if (settings->version)
        printf("devplug-moe %s\n", dp_version());
    else if (!print_report(self))
        return false;
    return flush_output();
}

static bool session_release(session *self)
{
    bool good = arena_release(&self->memory);
    good = team_release(&self->crew) && good;
    good = ok(dp_stream_destroy(self->memory.stream)) && good;
    dp_device_close(self->device);
    layer_release(&self->f32);
    layer_release(&self->fp8);
    free(self->findings);
    output_file_destroy(self->file);
    return good;
}

static int run(session *self, int argc, char **argv)
{
    if (!hold_standard_streams() || !team_join(&self->crew))
        return EXIT_FAILURE;
    if (!team_agree(&self->crew, options_parse(argc, argv, &self->settings)) ||
        !compare_options(self))
        return EXIT_USAGE;
    return perform(self) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    session self = {0};
    const int status = run(&self, argc, argv);
    if (status != EXIT_SUCCESS)
        team_complain(&self.crew, program_name, status);
    return session_release(&self) || status != EXIT_SUCCESS
               ? status
               : team_complain(&self.crew, program_name, EXIT_FAILURE);
}
