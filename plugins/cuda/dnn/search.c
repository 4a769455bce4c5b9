/* An entry of the disk cache is a plan as cuDNN writes it, in JSON and with any compiled kernels,
 * or else the reason why no plan is of use. Both end with a zero byte. */
#include "search.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "build.h"
#include "trial.h"

enum { MOST_PLANS = 48, SAMPLES = 4 };

/* Multiples of the best time. Beyond the first, a plan is not timed again. Beyond the second,
 * leaving more to our own kernels does better than it. */
#define BEATEN 1.5F
#define TOO_SLOW 3.0F

typedef struct race {
    dnn_trial trial;
    cudnnBackendDescriptor_t plans[MOST_PLANS];
    float times[MOST_PLANS];
    int count;
    bool is_timed;
    bool breaks_rule; /* a lasting reason to refuse, unlike a failure to run */
} race;

static float best_time(const race *self)
{
    return self->times[cuda_search_winner(self->times, self->count)];
}

/* Plans take turns, so that a change of clock speed meets them all. A first run loads kernels. */
static void time_plans(race *self)
{
    for (int i = 0; i < self->count; i++)
        self->times[i] = dnn_trial_run(&self->trial, self->plans[i]) ? FLT_MAX : INFINITY;
    for (int sample = 0; sample < SAMPLES; sample++) {
        const float limit = sample < 2 ? FLT_MAX : BEATEN * best_time(self);
        for (int i = 0; i < self->count; i++)
            if (self->times[i] <= limit)
                self->times[i] =
                    fminf(self->times[i], dnn_trial_time(&self->trial, self->plans[i]));
    }
    for (int i = 0; i < self->count; i++)
        dp_log(DP_LOG_DEBUG, "cuda: cuDNN: plan %d takes %.1f us", i, self->times[i] * 1e3);
}

/* The fastest plan that keeps the rules, or -1 after a refusal. */
static int find_winner(race *self)
{
    const char *first_objection = NULL;
    const dnn_graph *graph = self->trial.work.graph;
    const bool is_last_resort =
        graph->node_count == 1 && graph->tensors[1].type == CUDNN_DATA_FLOAT;
    const float first = self->times[0],
                limit = is_last_resort ? FLT_MAX : TOO_SLOW * best_time(self);
    for (;;) {
        const int best = cuda_search_winner(self->times, self->count);
        if (isinf(self->times[best]) || self->times[best] > limit)
            break;
        const char *objection = dnn_trial_probe(&self->trial, self->plans[best]);
        if (!objection) {
            if (self->is_timed)
                dp_log(DP_LOG_INFO,
                       "cuda: searched %d plans for a convolution: %.1f us, where cuDNN's choice "
                       "took %.1f",
                       self->count, self->times[best] * 1e3, first * 1e3);
            return best;
        }
        dp_log(DP_LOG_DEBUG, "cuda: cuDNN: plan %d: %s", best, objection);
        first_objection = first_objection ? first_objection : objection;
        self->times[best] = INFINITY;
    }
    self->breaks_rule = first_objection != NULL;
    dnn_refuse(self->trial.outcome, first_objection ? first_objection : "its engines do not run");
    return -1;
}

static void remember(const gpu_cache_key *key, cudnnBackendDescriptor_t plan)
{
    dnn_outcome outcome = {0};
    const cudnnBackendAttributeName_t name = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
    int64_t bytes = 0;
    dnn_check(&outcome, dnn.cudnnBackendGetAttribute(plan, name, CUDNN_TYPE_CHAR, 0, &bytes, NULL),
              "measuring a plan");
    char *text = calloc((size_t)bytes + 1, 1);
    if (text && dnn_read(&outcome, plan, name, CUDNN_TYPE_CHAR, bytes, text))
        gpu_cache_write(key, text, (size_t)bytes + 1);
    else
        dp_log(DP_LOG_INFO, "cuda: cuDNN's plan is not kept on disk: %s",
               text ? outcome.text : "no host memory");
    free(text);
}

/* False unless the entry is whole, and is a refusal or a plan that the library takes. */
static bool recall(dnn_outcome *outcome, cudnnHandle_t handle, const gpu_cache_key *key,
                   cudnnBackendDescriptor_t *out_plan)
{
    dnn_outcome attempt = {0};
    void *entry = NULL;
    size_t bytes = 0;
    const bool is_found = gpu_cache_read(key, &entry, &bytes);
    const char *text = entry;
    const bool is_text = is_found && bytes > 1 && text[bytes - 1] == '\0';
    if (is_text && text[0] == '{')
        *out_plan = DNN_DESCRIBE(
            &attempt, EXECUTION_PLAN, DNN_ONE(EXECUTION_PLAN_HANDLE, HANDLE, &handle),
            DNN_MANY(EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, (int64_t)bytes - 1, text));
    else if (is_text)
        dnn_refuse(outcome, text);
    free(entry);
    return is_text && dnn_is_well(&attempt);
}

/* Without a key, nothing is kept. */
static int hold_race(race *self, dnn_outcome *outcome, const cuda_device *device,
                     const dnn_graph *graph, const gpu_cache_key *key)
{
    int64_t workspace = 0;
    int winner = 0;
    for (int i = 0; i < self->count; i++) {
        const int64_t bytes = dnn_workspace_bytes(outcome, self->plans[i]);
        workspace = bytes > workspace ? bytes : workspace;
    }
    if (dnn_trial_open(&self->trial, outcome, device, graph, workspace)) {
        if (self->is_timed)
            time_plans(self);
        winner = find_winner(self);
        if (key && dnn_is_well(outcome))
            remember(key, self->plans[winner]);
        else if (key && outcome->status == CUDNN_STATUS_NOT_SUPPORTED && self->breaks_rule)
            gpu_cache_write(key, outcome->text, strlen(outcome->text) + 1);
    }
    dnn_trial_close(&self->trial);
    return dnn_is_well(outcome) ? winner : -1;
}

static bool make_key(const cuda_device *device, const dnn_graph *graph, gpu_cache_key *out_key)
{
    const size_t version = dnn.cudnnGetVersion();
    const CUresult result = cuda_search_key(device, "cuDNN plan", out_key);
    gpu_cache_key_add(out_key, &version, sizeof version);
    gpu_cache_key_add(out_key, graph, sizeof *graph);
    cuda_warn(result, "naming the GPU");
    return result == CUDA_SUCCESS;
}

cudnnBackendDescriptor_t dnn_search(dnn_outcome *outcome, const cuda_device *device,
                                    cudnnHandle_t handle, const dnn_graph *graph, bool searches)
{
    gpu_cache_key key;
    cudnnBackendDescriptor_t plan = NULL;
    const bool has_key = searches && make_key(device, graph, &key);
    if (!dnn_is_well(outcome) || (has_key && recall(outcome, handle, &key, &plan)))
        return plan;
    race self = {0};
    self.count = dnn_build(outcome, handle, graph, MOST_PLANS, self.plans);
    self.is_timed = searches && self.count > 1;
    const int winner =
        self.count ? hold_race(&self, outcome, device, graph, has_key ? &key : NULL) : -1;
    for (int i = 0; i < self.count; i++)
        if (i != winner)
            dnn_destroy(self.plans[i]);
    return winner < 0 ? NULL : self.plans[winner];
}
