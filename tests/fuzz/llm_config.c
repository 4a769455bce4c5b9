/* An input is a language model's config.json, and optionally its generation_config.json. */
#include "target.h"

#include "llm/config.h"

const char fuzz_name[] = "llm-config";

/* What the model's code divides by, and multiplies without a check. */
static void check_sizes(const model_config *config)
{
    REQUIRE(config->vocabulary > 0 && config->vocabulary <= MAX_VOCABULARY);
    REQUIRE(config->hidden > 0 && config->hidden <= MAX_WIDTH);
    REQUIRE(config->context > 0 && config->layers > 0 && config->intermediate > 0);
    REQUIRE(config->kv_heads > 0 && config->heads % config->kv_heads == 0);
    REQUIRE(config->head_size > 0 && config->heads * config->head_size <= MAX_WIDTH);
    REQUIRE(config->family != FAMILY_LLAMA || config->head_size % 2 == 0);
    for (size_t i = 0; i < config->end_tokens.count; i++)
        REQUIRE(config->end_tokens.items[i] >= 0);
}

bool fuzz_one(fuzz_input input)
{
    fuzz_write("config.json", fuzz_take_part(&input));
    fuzz_write("generation_config.json", input);
    model_config config;
    const bool loaded = config_load(fuzz_folder(), 0, &config);
    if (loaded)
        check_sizes(&config);
    else
        REQUIRE(strstr(failure_message(), "config.json"));
    config_release(&config);
    return loaded;
}
