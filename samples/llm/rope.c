#include "rope.h"

#include <math.h>
#include <stdlib.h>

/* Llama 3 slows the waves that are longer than its first context, leaves the short ones, and
 * blends between the two. */
static double slowdown(const rope_config *rope, double frequency)
{
    const double turns = rope->original_context * frequency / (2 * M_PI);
    const double low = rope->low_frequency_factor, high = rope->high_frequency_factor;
    if (!rope->llama3 || turns <= low)
        return 1 / rope->factor;
    const double blend = turns >= high ? 1 : (turns - low) / (high - low);
    return blend + (1 - blend) / rope->factor;
}

static bool create_table(dp_stream *stream, const model_config *config, int64_t positions,
                         float (*wave)(float), dp_tensor *out_table)
{
    const int64_t pairs = config->head_size / 2;
    float *values = allocate(positions * pairs, sizeof *values);
    if (!values)
        return false;
    /* Angles are rounded to f32, as they were in training. */
    for (int64_t pair = 0; pair < pairs; pair++) {
        const float plain = 1 / powf((float)config->rope.theta, (float)pair / (float)pairs);
        const float frequency = (float)(plain * slowdown(&config->rope, plain));
        for (int64_t position = 0; position < positions; position++)
            values[position * pairs + pair] = wave((float)position * frequency);
    }
    *out_table = matrix(NULL, DP_F32, positions, pairs);
    const bool created = tensor_create(stream, values, out_table);
    free(values);
    return created;
}

bool rope_tables_create(dp_stream *stream, const model_config *config, int64_t positions,
                        dp_tensor *out_cos, dp_tensor *out_sin)
{
    return create_table(stream, config, positions, cosf, out_cos) &&
           create_table(stream, config, positions, sinf, out_sin);
}
