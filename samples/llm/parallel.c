#include "parallel.h"

bool parallel_check_launch(const session *self)
{
    const options *settings = &self->settings;
    if (settings->help || settings->version)
        return true;
    if (settings->tensor_parallel)
        return ok(dp_job_get_info(&(dp_job_info){.size = sizeof(dp_job_info)}));
    return self->crew.ranks == 1 ||
           FAIL("mpirun started %d ranks; add --tensor-parallel to split the model among them",
                self->crew.ranks);
}

/* The seed stays behind, since only rank 0 samples. */
static bool share_request(const team *crew, request *task)
{
    token_list *prompt = &task->prompt;
    int64_t sizes[] = {(int64_t)prompt->count, task->max_tokens};
    if (!team_broadcast(crew, sizes, sizeof sizes))
        return false;
    if (crew->rank) {
        *prompt = (token_list){allocate(sizes[0], sizeof *prompt->items), sizes[0], sizes[0]};
        task->max_tokens = sizes[1];
    }
    return prompt->items &&
           team_broadcast(crew, prompt->items, prompt->count * sizeof *prompt->items);
}

bool parallel_share_prompts(session *self)
{
    prompt_set *prompts = &self->prompts;
    int64_t count = prompts->count;
    if (!team_broadcast(&self->crew, &count, sizeof count))
        return false;
    if (self->crew.rank) {
        prompts->items = allocate(count, sizeof *prompts->items);
        if (!prompts->items)
            return false;
        prompts->count = count;
    }
    for (int64_t i = 0; i < count; i++)
        if (!share_request(&self->crew, &prompts->items[i]))
            return false;
    return true;
}

static bool compare_models(team *crew, const loaded_model *network)
{
    const model_config *config = &network->config;
    const term terms[] = {{"the model's family", config->family},
                          {"the model's dtype", network->weights.dtype},
                          {"the model's vocabulary", config->vocabulary},
                          {"the model's context", config->context},
                          {"the model's number of layers", config->layers},
                          {"the model's hidden size", config->hidden},
                          {"the model's MLP width", config->intermediate},
                          {"the model's number of heads", config->heads},
                          {"the model's number of key heads", config->kv_heads},
                          {"the model's head size", config->head_size},
                          {"the model's end token", (int64_t)tokens_hash(&config->end_tokens)}};
    return team_compare(crew, terms, DP_COUNT_OF(terms));
}

bool parallel_check_terms(session *self)
{
    const options *settings = &self->settings;
    const term terms[] = {{"--perplexity", settings->perplexity != NULL},
                          {"--weights", settings->bits},
                          {"--random-weights", settings->random_weights},
                          {"--draft", settings->draft != NULL},
                          {"--draft-tokens", settings->limits.draft_tokens},
                          {"--batch", settings->limits.sequences},
                          {"--batch-tokens", settings->limits.step_tokens},
                          {"--cache-tokens", settings->limits.cache_tokens},
                          {"--ignore-eos", settings->ignore_eos},
                          {"--warm-up", settings->warm_up}};
    return team_compare(&self->crew, terms, DP_COUNT_OF(terms)) &&
           compare_models(&self->crew, &self->target) &&
           (!settings->draft || compare_models(&self->crew, &self->draft));
}

bool parallel_gather_holdings(session *self, uint64_t cache_bytes)
{
    dp_memory_stats memory = {.size = sizeof memory};
    self->holdings = allocate(self->crew.ranks, sizeof *self->holdings);
    if (!self->holdings || !ok(dp_memory_get_stats(self->device, &memory)))
        return false;
    holding own = {.weight_bytes = self->target.weights.bytes,
                   .cache_bytes = cache_bytes,
                   .peak_device_bytes = memory.peak_held_bytes};
    snprintf(own.device, sizeof own.device, "%s", dp_device_id(self->device));
    return team_gather(&self->crew, &own, sizeof own, self->holdings);
}
