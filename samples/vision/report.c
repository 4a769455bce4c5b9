#include "report.h"

#include "printable.h"
#include "program.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct candidate {
    float logit;
    int64_t index;
} candidate;

static int by_falling_logit(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    if (a->logit != b->logit)
        return a->logit < b->logit ? 1 : -1;
    return a->index < b->index ? -1 : 1;
}

/* A file's name need not be UTF-8, as JSON must. */
static json_t *json_name(const char *text)
{
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);
    for (char *at = ascii; at && *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    if (ascii)
        string = json_string(ascii);
    free(ascii);
    return string;
}

static bool keep_result(session *self, int place, const char *key, json_t *result)
{
    self->results[place] =
        json_pack("{s:o, s:o}", "file", json_name(self->settings.images[place]), key, result);
    return self->results[place] || FAIL("out of host memory");
}

/* The scores are those of transformers' pipeline. `order` has all classes, the best first. */
static json_t *describe_top(const model_config *config, const candidate *order, int64_t count)
{
    json_t *top = json_array();
    double total = 0;
    for (int64_t i = 0; i < config->classes; i++)
        total += exp((double)order[i].logit - order->logit);
    for (const candidate *at = order; at < order + count; at++) {
        const double logit = at->logit;
        const double score = config->scores == SCORE_SOFTMAX   ? exp(logit - order->logit) / total
                             : config->scores == SCORE_SIGMOID ? 1 / (1 + exp(-logit))
                                                               : logit;
        json_t *entry = json_pack("{s:I, s:s, s:f, s:f}", "index", (json_int_t)at->index, "label",
                                  config_label(config, at->index), "score", score, "logit", logit);
        if (json_array_append_new(top, entry) != 0) {
            json_decref(top);
            return NULL;
        }
    }
    return top;
}

/* Names come from other people's files, and must not steer the terminal. */
static void print_line(const char *text)
{
    for (int length = 0; *text; text += length) {
        if (printable_next(text, &length))
            fwrite(text, 1, (size_t)length, stdout);
        else
            putchar('?');
    }
    putchar('\n');
}

static bool print_top(const char *path, json_t *top)
{
    if (!top)
        return FAIL("out of host memory");
    print_line(path);
    for (size_t i = 0; i < json_array_size(top); i++) {
        printf("  %.4f  ", json_real_value(field(json_array_get(top, i), "score")));
        print_line(json_string_value(field(json_array_get(top, i), "label")));
    }
    json_decref(top);
    return flush_output();
}

bool report_classes(session *self, int place, const float *logits)
{
    const int64_t classes = self->config.classes;
    candidate *order = allocate(classes, sizeof *order);
    if (!order)
        return false;
    for (int64_t i = 0; i < classes; i++)
        order[i] = (candidate){logits[i], i};
    qsort(order, classes, sizeof *order, by_falling_logit);
    json_t *top = describe_top(&self->config, order, smaller(self->settings.top, classes));
    free(order);
    if (self->logits)
        memcpy(self->logits + place * classes, logits, classes * sizeof *logits);
    return self->settings.json ? keep_result(self, place, "top", top)
                               : print_top(self->settings.images[place], top);
}

bool report_failure(session *self, int place)
{
    const int64_t classes = self->config.classes;
    complain(PROGRAM, EXIT_FAILURE);
    self->failures++;
    for (int64_t i = 0; self->logits && i < classes; i++)
        self->logits[place * classes + i] = NAN;
    return !self->settings.json || keep_result(self, place, "error", json_name(failure_message()));
}

static bool write_graph(dp_graph *graph, int32_t format, output_file *file)
{
    const char *text;
    return !file || (ok(dp_graph_describe(graph, format, &text)) &&
                     output_file_write(file, 0, text, strlen(text)) && output_file_commit(file));
}

bool report_graph(session *self)
{
    dp_graph *graph = self->network.graph;
    self->first_graph.size = sizeof self->first_graph;
    return ok(dp_graph_get_info(graph, &self->first_graph)) &&
           write_graph(graph, DP_GRAPH_TEXT, self->graph_file) &&
           write_graph(graph, DP_GRAPH_GRAPHVIZ, self->graphviz_file);
}

/* clang-format off */
static json_t *describe_graph(const session *self)
{
    const dp_graph_info *info = &self->first_graph;
    if (!self->first_batch)
        return json_null();
    return json_pack("{s:I, s:b, s:I, s:I, s:I, s:I, s:I, s:I}",
                     "batch", (json_int_t)self->first_batch,
                     "by_driver", info->by_driver,
                     "captured_nodes", (json_int_t)info->captured_nodes,
                     "nodes", (json_int_t)info->nodes,
                     "host_nodes", (json_int_t)info->host_nodes,
                     "fusions_made", (json_int_t)info->fusions_made,
                     "fusions_declined", (json_int_t)info->fusions_declined,
                     "memory_bytes", (json_int_t)info->memory_bytes);
}

static json_t *describe_times(const timings *seconds)
{
    json_t *all = json_pack("{s:f, s:f, s:f}",
                            "images", seconds->images,
                            "capture", seconds->capture,
                            "run", seconds->run);
    if (seconds->median_replay == 0)
        return all;
    return joined(all, json_pack("{s:f, s:f}",
                                 "fastest_replay", seconds->fastest_replay,
                                 "median_replay", seconds->median_replay));
}

static bool print_report(const session *self)
{
    json_t *images = json_array();
    for (int place = 0; place < self->settings.count; place++) {
        if (json_array_append(images, self->results[place]) != 0) {
            json_decref(images);
            return FAIL("out of host memory");
        }
    }
    return print_json(json_pack("{s:o, s:s, s:s, s:o, s:o, s:o}",
                                "images", images,
                                "device", dp_device_id(self->network.device),
                                "dtype", dp_dtype_name(self->config.dtype),
                                "routes", describe_routes(self->network.device),
                                "graph", describe_graph(self),
                                "seconds", describe_times(&self->seconds))) &&
           putchar('\n');
}
/* clang-format on */

static bool save(output_file *file, safetensors_entry *entries, size_t count)
{
    bool good = safetensors_write_header(file, entries, count);
    for (const safetensors_entry *at = entries; good && at < entries + count; at++)
        good = output_file_write(file, at->offset, at->tensor.data, dp_tensor_bytes(&at->tensor));
    return good && output_file_commit(file);
}

/* Each image that could be read is named by its place. */
static bool save_pixels(const session *self)
{
    safetensors_entry *entries = allocate(self->settings.count, sizeof *entries);
    char(*names)[16] = allocate(self->settings.count, sizeof *names);
    size_t count = 0;
    for (int place = 0; entries && names && place < self->settings.count; place++) {
        snprintf(names[place], sizeof *names, "%d", place);
        if (self->pixels[place].data)
            entries[count++] = (safetensors_entry){names[place], self->pixels[place], 0};
    }
    const bool good = entries && names && save(self->pixels_file, entries, count);
    free(entries);
    free(names);
    return good;
}

bool report_end(session *self)
{
    const timings *seconds = &self->seconds;
    safetensors_entry logits = {
        "logits", matrix(self->logits, DP_F32, self->settings.count, self->config.classes), 0};
    if (!self->settings.json && seconds->median_replay > 0)
        printf("%s, %s, batch of %" PRId64 ": median %.3f ms, fastest %.3f ms, %.1f images/s\n",
               dp_device_id(self->network.device), dp_dtype_name(self->config.dtype),
               self->first_batch, 1e3 * seconds->median_replay, 1e3 * seconds->fastest_replay,
               (double)self->first_batch / seconds->median_replay);
    return (!self->settings.json || print_report(self)) && flush_output() &&
           (!self->logits_file || save(self->logits_file, &logits, 1)) &&
           (!self->pixels_file || save_pixels(self));
}
