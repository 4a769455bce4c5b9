/* Writes the weights of the Llama that failures-llm.sh describes. */
#include "safetensors.h"

#include <stdio.h>

enum { WIDTH = 8, SQUARE = WIDTH * WIDTH };

int main(int argc, char **argv)
{
    static const char *const names[] = {"model.norm.weight",
                                        "model.layers.0.input_layernorm.weight",
                                        "model.layers.0.post_attention_layernorm.weight",
                                        "model.embed_tokens.weight",
                                        "lm_head.weight",
                                        "model.layers.0.self_attn.q_proj.weight",
                                        "model.layers.0.self_attn.k_proj.weight",
                                        "model.layers.0.self_attn.v_proj.weight",
                                        "model.layers.0.self_attn.o_proj.weight",
                                        "model.layers.0.mlp.gate_proj.weight",
                                        "model.layers.0.mlp.up_proj.weight",
                                        "model.layers.0.mlp.down_proj.weight"};
    static float values[DP_COUNT_OF(names)][SQUARE];
    safetensors_entry entries[DP_COUNT_OF(names)];
    uint32_t state = 1;
    for (size_t i = 0; i < DP_COUNT_OF(names); i++) {
        for (int j = 0; j < SQUARE; j++) {
            state = state * 1664525 + 1013904223;
            values[i][j] = (float)(state >> 8) * 0x1p-23F - 1;
        }
        const int32_t rank = strstr(names[i], "norm") ? 1 : 2;
        entries[i] = (safetensors_entry){
            names[i], dp_tensor_make(values[i], DP_F32, rank, (int64_t[]){WIDTH, WIDTH}), 0};
    }
    if (argc == 2 && safetensors_save(argv[1], entries, DP_COUNT_OF(entries)))
        return 0;
    fprintf(stderr, "%s\n", argc == 2 ? failure_message() : "usage: tiny-model FILE");
    return 1;
}
