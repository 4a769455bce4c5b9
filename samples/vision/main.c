/* devplug-classify: an image classifier on any device, through the public API alone. */
#include "program.h"
#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool create_file(const char *path, output_file **out_file)
{
    *out_file = path ? output_file_create(path) : NULL;
    return !path || *out_file;
}

static bool check_files(const session *self)
{
    const output_file *files[] = {self->graph_file, self->graphviz_file, self->logits_file,
                                  self->pixels_file};
    for (size_t i = 0; i < DP_COUNT_OF(files); i++)
        for (size_t j = 0; j < i; j++)
            if (!output_files_differ(files[j], files[i]))
                return false;
    return true;
}

static bool create_lists(session *self)
{
    const size_t count = self->settings.count, room = smaller(self->settings.batch, (int64_t)count);
    const size_t row_bytes = self->config.classes * sizeof(float);
    self->batch = allocate(room, sizeof *self->batch);
    self->batch_logits = allocate(room, row_bytes);
    self->places = allocate(room, sizeof *self->places);
    self->results = allocate(count, sizeof(json_t *));
    self->logits = self->logits_file ? allocate(count, row_bytes) : NULL;
    self->pixels = self->pixels_file ? allocate(count, sizeof *self->pixels) : NULL;
    return self->batch && self->batch_logits && self->places && self->results &&
           (self->logits || !self->logits_file) && (self->pixels || !self->pixels_file);
}

static bool prepare(session *self)
{
    const options *settings = &self->settings;
    return config_load(settings->model, settings->dtype, &self->config) &&
           processor_load(settings->model, &self->config, &self->preparation) &&
           create_file(settings->graph, &self->graph_file) &&
           create_file(settings->graphviz, &self->graphviz_file) &&
           create_file(settings->logits, &self->logits_file) &&
           create_file(settings->pixels, &self->pixels_file) && check_files(self) &&
           create_lists(self) &&
           classifier_init(&self->network, settings->model, &self->config, settings->device,
                           settings->no_fuse ? DP_GRAPH_NO_FUSION : 0);
}

static int rising(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static bool time_replays(session *self)
{
    const int64_t count = self->settings.repeat;
    double *seconds = allocate(count, sizeof *seconds);
    bool good = seconds != NULL;
    for (int64_t i = 0; good && i < count; i++) {
        const double start = now();
        good = classifier_run(&self->network);
        seconds[i] = now() - start;
    }
    if (good) {
        qsort(seconds, count, sizeof *seconds, rising);
        self->seconds.fastest_replay = seconds[0];
        self->seconds.median_replay = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    }
    free(seconds);
    return good;
}

static bool report_image(session *self, int place, const float *logits)
{
    const dp_dtype dtype = self->config.dtype;
    for (int64_t i = 0; i < self->config.classes; i++) {
        if (!isfinite(logits[i])) {
            failure_set("%s: the logits are not finite in %s; the weights are damaged%s",
                        self->settings.images[place], dp_dtype_name(dtype),
                        dtype == DP_F16 ? ", or need --dtype bf16 or f32" : "");
            return report_failure(self, place);
        }
    }
    return report_classes(self, place, logits);
}

/* Ends the life of an image's pixels, unless they are to be saved. */
static void retire(session *self, int place, dp_tensor pixels)
{
    if (self->pixels)
        self->pixels[place] = pixels;
    else
        free(pixels.data);
}

static bool run_batch(session *self)
{
    classifier *network = &self->network;
    const int64_t count = self->waiting;
    const bool first = !self->first_batch;
    double start = now();
    bool good = classifier_prepare(network, self->batch, count) && (!first || report_graph(self));
    self->seconds.capture += now() - start;
    start = now();
    good = good && classifier_send(network, self->batch, count) && classifier_run(network) &&
           classifier_fetch(network, self->batch_logits);
    self->seconds.run += now() - start;
    for (int64_t i = 0; i < count; i++) {
        good = good &&
               report_image(self, self->places[i], self->batch_logits + i * self->config.classes);
        retire(self, self->places[i], self->batch[i]);
    }
    self->waiting = 0;
    self->first_batch = first ? count : self->first_batch;
    return good && (!first || !self->settings.repeat || time_replays(self));
}

/* A ViT has learnt its positions, so it takes one size only. */
static bool check_size(const model_config *config, const dp_tensor *pixels)
{
    const int64_t *wanted = config->vit.image_size, *size = pixels->shape;
    return config->family != FAMILY_VIT || memcmp(size, wanted, AXES * sizeof *size) == 0 ||
           FAIL("preprocessor_config.json makes it %" PRId64 " x %" PRId64
                ", but the model takes %" PRId64 " x %" PRId64,
                size[COLUMNS], size[ROWS], wanted[COLUMNS], wanted[ROWS]);
}

static bool read_image(const session *self, const char *path, dp_tensor *out_pixels)
{
    image picture;
    if (!image_load(path, &picture))
        return false;
    const bool good = processor_apply(&self->preparation, &picture, out_pixels) &&
                      check_size(&self->config, out_pixels);
    free(picture.memory);
    return good || FAIL("%s: %s", path, failure_message());
}

/* A batch is a run of images of one size. One that cannot be read fails nobody else. */
static bool take_image(session *self, int place)
{
    const double start = now();
    dp_tensor pixels = {0};
    const bool read = read_image(self, self->settings.images[place], &pixels);
    self->seconds.images += now() - start;
    if (!read) {
        retire(self, place, pixels);
        return report_failure(self, place);
    }
    const bool fits = self->waiting < self->settings.batch &&
                      memcmp(pixels.shape, self->batch->shape, sizeof pixels.shape) == 0;
    const bool good = !self->waiting || fits || run_batch(self);
    self->batch[self->waiting] = pixels;
    self->places[self->waiting++] = place;
    return good;
}

static bool classify(session *self)
{
    for (int place = 0; place < self->settings.count; place++)
        if (!take_image(self, place))
            return false;
    return (!self->waiting || run_batch(self)) && report_end(self);
}

static bool perform(session *self)
{
    if (self->settings.help)
        fputs(options_help, stdout);
    else if (self->settings.version)
        printf(PROGRAM " %s\n", dp_version());
    else
        return prepare(self) && classify(self);
    return flush_output();
}

static bool session_release(session *self)
{
    for (int64_t i = 0; i < self->waiting; i++)
        free(self->batch[i].data);
    for (int place = 0; self->results && place < self->settings.count; place++) {
        json_decref(self->results[place]);
        free(self->pixels ? self->pixels[place].data : NULL);
    }
    free(self->batch), free(self->batch_logits), free(self->places);
    free(self->results), free(self->logits), free(self->pixels);
    output_file_destroy(self->graph_file);
    output_file_destroy(self->graphviz_file);
    output_file_destroy(self->logits_file);
    output_file_destroy(self->pixels_file);
    config_release(&self->config);
    return classifier_release(&self->network);
}

int main(int argc, char **argv)
{
    session self = {0};
    if (!options_parse(argc, argv, &self.settings))
        return complain(PROGRAM, EXIT_USAGE);
    if (!hold_standard_streams() || !perform(&self)) {
        complain(PROGRAM, EXIT_FAILURE);
        session_release(&self);
        return EXIT_FAILURE;
    }
    if (!session_release(&self))
        return complain(PROGRAM, EXIT_FAILURE);
    return self.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
