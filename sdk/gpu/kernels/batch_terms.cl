/* What batch_norm and its gradient do once for each channel. A crew joins the channel's parts in a
 * fixed order, and its first member writes the vectors and the terms for batch_norm.cl. */
#include "moments.h"

#include "vision_args.h"

GPU_FUNCTION uint64_t place_in(const gpu_operand *vector, int64_t channel)
{
    return vector->address + channel * vector->strides[0];
}

GPU_FUNCTION float read_or(const gpu_operand *vector, int64_t channel, float absent)
{
    return vector->address ? read_float(vector->dtype, place_in(vector, channel)) : absent;
}

GPU_FUNCTION void write_if(const gpu_operand *vector, int64_t channel, float value)
{
    if (vector->address)
        write_float(vector->dtype, place_in(vector, channel), value);
}

GPU_FUNCTION void write_term(const gpu_channel_args *args, int term, int64_t channel, float value)
{
    GPU_AT(float, args->terms + term * args->term_bytes + channel * 4) = value;
}

GPU_FUNCTION void read_partial(const gpu_channel_args *args, int64_t channel, int64_t part,
                               float *partial)
{
    unpack(GPU_F32, gpu_read(args->partials + (channel * args->parts + part) * GPU_PACK_BYTES),
           partial);
}

GPU_FUNCTION void forward(const gpu_channel_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_crew crew = join_crew(block_index(&args->space), args->space.team_shift, 0);
    const int64_t channel = smaller(crew.number, args->space.rows - 1);
    const int leads = crew.member == 0 && crew.number == channel;
    float tally[TALLY] = {0}, partial[4];
    for (int64_t part = crew.member; part < args->parts; part += crew.size) {
        read_partial(args, channel, part, partial);
        merge_moments(1, tally, partial);
    }
    join_moments(crew, shared, 1, tally);
    if (!leads)
        return;
    const float weight = read_or(&args->weight, channel, 1.0f);
    const float bias = read_or(&args->bias, channel, 0.0f);
    float running_mean = read_or(&args->old_mean, channel, 0.0f), mean = running_mean;
    float running_variance = read_or(&args->old_variance, channel, 1.0f),
          variance = running_variance;
    if (args->training) {
        mean = args->parts ? tally[0] : GPU_NAN;
        variance = (tally[1] < 0.0f ? 0.0f : tally[1]) / args->count;
    }
    if (args->parts) {
        running_mean = args->old_share * running_mean + args->mean_share * mean;
        running_variance = args->old_share * running_variance + args->variance_share * variance;
    }
    write_term(args, GPU_CENTRE, channel, mean);
    write_term(args, GPU_SLOPE, channel, weight / gpu_sqrt(variance + args->eps));
    write_term(args, GPU_SHIFT, channel, bias);
    write_if(&args->mean, channel, mean);
    write_if(&args->variance, channel, variance);
    write_if(&args->new_mean, channel, running_mean);
    write_if(&args->new_variance, channel, running_variance);
}
GPU_ANY_ENTRY(forward, gpu_channel_args, 3 * GPU_BLOCK, 40)

/* Outside training, the terms are those that `normalise` applies to dout. */
GPU_FUNCTION void backward(const gpu_channel_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_crew crew = join_crew(block_index(&args->space), args->space.team_shift, 0);
    const int64_t channel = smaller(crew.number, args->space.rows - 1);
    const float mean = read_or(&args->old_mean, channel, 0.0f);
    const float inverse = 1.0f / gpu_sqrt(read_or(&args->old_variance, channel, 1.0f) + args->eps);
    const float gain = inverse * read_or(&args->weight, channel, 1.0f);
    float sums[2] = {0}, partial[4];
    for (int64_t part = crew.member; part < args->parts; part += crew.size) {
        read_partial(args, channel, part, partial);
        sums[0] += partial[0];
        sums[1] += partial[1];
    }
    sum_crew(crew, shared, 2, sums, partial);
    if (crew.member != 0 || crew.number != channel)
        return;
    const float dweight = args->parts ? sums[1] * inverse : 0.0f;
    write_term(args, GPU_CENTRE, channel, args->training ? mean : 0.0f);
    write_term(args, GPU_SLOPE, channel, args->training ? -dweight * inverse / args->count : gain);
    write_term(args, GPU_SHIFT, channel, args->training ? -sums[0] / args->count : -0.0f);
    write_term(args, GPU_GAIN, channel, gain);
    write_if(&args->dweight, channel, dweight);
    write_if(&args->dbias, channel, sums[0]);
}
GPU_ANY_ENTRY(backward, gpu_channel_args, 2 * GPU_BLOCK, 40)
