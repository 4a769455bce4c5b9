/* Layer, RMS, batch and group norms. Saved statistics have the dtypes that CUDA gives them. */
#include "layers.h"

namespace torch_devplug
{
namespace
{

void check_eps(double eps)
{
    if (!(eps >= 0))
        throw Declined("devplug's norms take no negative eps");
}

/* PyTorch keeps 1/√(variance + eps) for the gradient, where devplug keeps the variance. */
void turn_into_rstd(const Call &call, const Tensor &variance, double eps)
{
    call.run(DP_OP_ADD, variance, eps, variance);
    call.run(DP_OP_RSQRT, variance, variance);
}

/* It includes eps, so it goes with an eps of 0. */
Tensor variance_of(const Call &call, const Tensor &rstd)
{
    Tensor variance = call.empty(rstd.sizes(), at::kFloat);
    call.run(DP_OP_POW, call.cast(rstd, at::kFloat), -2.0, variance);
    return variance;
}

/* The first axis that is normalised. */
int64_t first_axis(const Tensor &input, IntArrayRef shape, const Tensor &weight, const Tensor &bias)
{
    const int64_t axis = input.dim() - static_cast<int64_t>(shape.size());
    TORCH_CHECK(!shape.empty(), "Expected normalized_shape to be at least 1-dimensional, i.e., ",
                "containing at least one element, but got normalized_shape = ", shape);
    TORCH_CHECK(!weight.defined() || weight.sizes() == shape,
                "Expected weight to be of same shape as normalized_shape, but got weight of shape ",
                weight.sizes(), " and normalized_shape = ", shape);
    TORCH_CHECK(!bias.defined() || bias.sizes() == shape,
                "Expected bias to be of same shape as normalized_shape, but got bias of shape ",
                bias.sizes(), " and normalized_shape = ", shape);
    TORCH_CHECK(axis >= 0 && input.sizes().slice(axis) == shape, "Given normalized_shape=", shape,
                ", expected input with shape [*, ", c10::Join(", ", shape),
                "], but got input of size", input.sizes());
    return axis;
}

/* A statistic without the axes of length 1 that PyTorch keeps after `axis`. */
dp_tensor leading(const Tensor &statistic, int64_t axis)
{
    dp_tensor view = view_of(statistic);
    view.rank = std::min(view.rank, static_cast<int32_t>(axis));
    return view;
}

void layer_norm(Call &call, const Tensor &input, const Ints &shape, const Tensor &weight,
                const Tensor &bias, double eps)
{
    const int64_t axis = first_axis(input, shape, weight, bias);
    check_eps(eps);
    Ints rows(input.sizes());
    std::fill(rows.begin() + axis, rows.end(), 1);
    const Tensor out = call.result(input.sizes(), layer_dtype(input));
    const Tensor mean = call.result(rows, at::kFloat);
    const Tensor rstd = call.result(rows, at::kFloat);
    call.run(DP_OP_LAYER_NORM, input, weight, bias, eps, axis, out, leading(mean, axis),
             leading(rstd, axis));
    turn_into_rstd(call, rstd, eps);
}

void layer_norm_alone(Call &call, const Tensor &input, const Ints &shape, const Tensor &weight,
                      const Tensor &bias, double eps, bool)
{
    call.run(DP_OP_LAYER_NORM, input, weight, bias, eps, first_axis(input, shape, weight, bias),
             call.result(input.sizes(), input.scalar_type()), std::nullopt, std::nullopt);
}

/* devplug gives the parameters' gradients in the weight's dtype, so a lone bias needs a weight. */
Tensor weight_or_ones(const Call &call, const Tensor &weight, const Tensor &bias)
{
    return weight.defined() || !bias.defined()
               ? weight
               : call.empty(bias.sizes(), bias.scalar_type()).fill_(1);
}

void layer_norm_backward(Call &call, const Tensor &grad, const Tensor &input, const Ints &shape,
                         const Tensor &mean, const Tensor &rstd, const Tensor &weight,
                         const Tensor &bias, Wanted wanted)
{
    const int64_t axis = first_axis(input, shape, weight, bias);
    const ScalarType dtype = layer_dtype(input);
    const Tensor factor = weight_or_ones(call, weight, bias);
    const ScalarType parameters = factor.defined() ? factor.scalar_type() : dtype;
    const Tensor dx = call.empty(input.sizes(), dtype);
    call.give(wanted[0] ? dx : Tensor());
    const Tensor dweight = result_if(call, wanted[1] && weight.defined(), shape, parameters);
    const Tensor dbias = result_if(call, wanted[2] && bias.defined(), shape, parameters);
    call.run(DP_OP_LAYER_NORM_BWD, grad, input, leading(call.cast(mean, at::kFloat), axis),
             leading(variance_of(call, rstd), axis), factor, 0.0, axis, dx, dweight, dbias);
}

/* With the normalised axes as one. */
Tensor as_rows(const Tensor &tensor, const Ints &shape)
{
    return tensor.defined() && shape.size() > 1
               ? tensor.flatten(-static_cast<int64_t>(shape.size()))
               : tensor;
}

double rms_eps(std::optional<double> eps)
{
    return eps.value_or(std::numeric_limits<float>::epsilon());
}

void rms_norm(Call &call, const Tensor &input, const Ints &shape, const Tensor &weight,
              std::optional<double> eps)
{
    first_axis(input, shape, weight, {});
    call.run(DP_OP_RMS_NORM, as_rows(input, shape), as_rows(weight, shape), rms_eps(eps),
             as_rows(call.result(input.sizes(), input.scalar_type()), shape));
}

void rms_norm_backward(Call &call, const Tensor &grad, const Tensor &input, const Ints &shape,
                       const Tensor &weight, std::optional<double> eps, bool wants_weight)
{
    const Tensor dx = call.result(input.sizes(), input.scalar_type());
    const Tensor dweight = result_if(call, wants_weight, shape, input.scalar_type());
    call.run(DP_OP_RMS_NORM_BWD, as_rows(grad, shape), as_rows(input, shape),
             as_rows(weight, shape), rms_eps(eps), as_rows(dx, shape), as_rows(dweight, shape));
}

int64_t channels_of(const Tensor &input)
{
    TORCH_CHECK(input.dim() >= 2, "batch_norm expected at least 2 dimensions, but got ",
                input.sizes());
    return input.size(1);
}

/* Outside training the saved statistics are empty, as on the CPU: the gradient reads the running
 * ones. */
void batch_norm(Call &call, const Tensor &input, const Tensor &weight, const Tensor &bias,
                const Tensor &running_mean, const Tensor &running_var, bool training,
                double momentum, double eps)
{
    check_eps(eps);
    const int64_t saved = training ? channels_of(input) : 0;
    const Tensor out = call.result_like(input, layer_dtype(input));
    const Tensor mean = call.result(saved, at::kFloat, {}, MAY_CAST);
    const Tensor rstd = call.result(saved, at::kFloat, {}, MAY_CAST);
    const auto none = std::nullopt;
    if (!training) {
        call.run(DP_OP_BATCH_NORM, input, weight, bias, running_mean, running_var, false, none, eps,
                 none, out, none, none, none, none);
        return;
    }
    const bool blends = momentum >= 0 && momentum <= 1; /* else devplug gives the batch's own */
    Tensor updated[] = {running_mean, running_var};
    for (Tensor &running : updated) {
        if (running.defined() && blends)
            running.mutable_data_ptr(); /* a lazy clone gets its own memory */
        else if (running.defined())
            running = call.empty(running.sizes(), running.scalar_type());
    }
    call.run(DP_OP_BATCH_NORM, input, weight, bias, running_mean, running_var, true,
             blends ? momentum : 1.0, eps, true, out, mean, rstd, updated[0], updated[1]);
    turn_into_rstd(call, rstd, eps);
    if (!blends && running_mean.defined()) {
        running_mean.lerp_(updated[0], momentum);
        running_var.lerp_(updated[1], momentum);
    }
}

void batch_norm_without_running(Call &call, const Tensor &input, const Tensor &weight,
                                const Tensor &bias, bool training, double momentum, double eps)
{
    batch_norm(call, input, weight, bias, {}, {}, training, momentum, eps);
}

void batch_norm_with_update(Call &call, const Tensor &input, const Tensor &weight,
                            const Tensor &bias, const Tensor &running_mean,
                            const Tensor &running_var, double momentum, double eps)
{
    batch_norm(call, input, weight, bias, running_mean, running_var, true, momentum, eps);
    call.result(0, at::kByte); /* cuDNN's reserve */
}

/* Only batch_norm_backward has the reserve. */
void batch_norm_backward(Call &call, const Tensor &grad, const Tensor &input, const Tensor &weight,
                         const Tensor &running_mean, const Tensor &running_var, const Tensor &mean,
                         const Tensor &rstd, bool training, double eps, Wanted wanted,
                         const Tensor &)
{
    check_eps(eps);
    TORCH_CHECK(training ? mean.defined() && rstd.defined()
                         : running_mean.defined() && running_var.defined(),
                "the gradient of batch_norm needs the statistics that were used");
    const int64_t channels = channels_of(input);
    const ScalarType dtype = layer_dtype(input);
    const ScalarType parameters = weight.defined() ? weight.scalar_type() : at::kFloat;
    const Tensor dx = result_if(call, wanted[0], input.sizes(), dtype,
                                image_strides(input.sizes(), input.suggest_memory_format()));
    const Tensor dweight = result_if(call, wanted[1], channels, parameters);
    const Tensor dbias = result_if(call, wanted[2], channels, parameters);
    call.run(DP_OP_BATCH_NORM_BWD, grad, input, weight,
             call.cast(training ? mean : running_mean, at::kFloat),
             training ? variance_of(call, rstd) : call.cast(running_var, at::kFloat), training,
             training ? 0.0 : eps, dx, dweight, dbias);
}

/* Group normalisation is layer_norm of each group, and then a weight and a bias for each channel.
 * It is in f32 between the two. */
struct Groups {
    Groups(int64_t batch, int64_t channels, int64_t places, int64_t count)
    {
        TORCH_CHECK(count > 0 && channels % count == 0, "group_norm cannot divide ", channels,
                    " channels into ", count, " groups");
        by_group = {batch, count, channels / count * places};
        by_channel = {batch, channels, places};
    }

    IntArrayRef statistics() const
    {
        return IntArrayRef(by_group).slice(0, 2);
    }

    Ints by_group, by_channel;
};

void group_norm(Call &call, const Tensor &input, const Tensor &weight, const Tensor &bias,
                int64_t batch, int64_t channels, int64_t places, int64_t count, double eps)
{
    check_eps(eps);
    const Groups groups(batch, channels, places, count);
    const Tensor out = call.result(input.sizes(), layer_dtype(input));
    const Tensor mean = call.empty(groups.statistics(), at::kFloat);
    const Tensor rstd = call.empty(groups.statistics(), at::kFloat);
    const Tensor wide = out.scalar_type() == at::kFloat ? out : call.empty(out.sizes(), at::kFloat);
    call.run(DP_OP_LAYER_NORM, call.cast(input, at::kFloat).reshape(groups.by_group), std::nullopt,
             std::nullopt, eps, -1, wide.view(groups.by_group), mean, rstd);
    turn_into_rstd(call, rstd, eps);
    const Tensor planes = wide.view(groups.by_channel);
    if (weight.defined())
        planes.mul_(weight.reshape({channels, 1}));
    if (bias.defined())
        planes.add_(bias.reshape({channels, 1}));
    if (!wide.is_same(out))
        copy_on_device(out, wide);
    const ScalarType parameters = (weight.defined() ? weight : input).scalar_type();
    call.give(call.cast(mean, parameters));
    call.give(call.cast(rstd, parameters));
}

void group_norm_backward(Call &call, const Tensor &grad, const Tensor &input, const Tensor &mean,
                         const Tensor &rstd, const Tensor &weight, int64_t batch, int64_t channels,
                         int64_t places, int64_t count, Wanted wanted)
{
    const Groups groups(batch, channels, places, count);
    const ScalarType dtype = layer_dtype(input);
    const ScalarType parameters = weight.defined() ? weight.scalar_type() : dtype;
    const Tensor x = call.cast(input, at::kFloat).reshape(groups.by_group);
    const Tensor dout = call.cast(grad, at::kFloat).reshape(groups.by_channel);
    const Tensor centre = call.cast(mean, at::kFloat).reshape(groups.statistics());
    const Tensor scale = call.cast(rstd, at::kFloat).reshape(groups.statistics());
    Tensor dx, dweight, dbias;
    if (wanted[0]) {
        const Tensor weighted = weight.defined() ? dout.mul(weight.reshape({channels, 1})) : dout;
        dx = call.empty(input.sizes(), at::kFloat);
        call.run(DP_OP_LAYER_NORM_BWD, weighted.reshape(groups.by_group), x, centre,
                 variance_of(call, scale), std::nullopt, 0.0, -1, dx.view(groups.by_group),
                 std::nullopt, std::nullopt);
    }
    if (wanted[1]) {
        const Tensor normal = x.sub(centre.unsqueeze(2)).mul_(scale.unsqueeze(2));
        dweight = normal.reshape(groups.by_channel).mul_(dout).sum(IntArrayRef{0, 2});
    }
    if (wanted[2])
        dbias = dout.sum(IntArrayRef{0, 2});
    call.give(call.cast(dx, dtype));
    call.give(call.cast(dweight, parameters));
    call.give(call.cast(dbias, parameters));
}

const Kernels kernels{
    {"native_layer_norm", layer_norm},
    {"native_layer_norm_backward", layer_norm_backward},
    {"devplug::_layer_norm", layer_norm_alone},
    {"devplug::_rms_norm", rms_norm},
    {"devplug::_rms_norm_backward", rms_norm_backward},
    {"native_batch_norm native_batch_norm.out _native_batch_norm_legit "
     "_native_batch_norm_legit.out",
     batch_norm},
    {"_native_batch_norm_legit.no_stats _native_batch_norm_legit.no_stats_out",
     batch_norm_without_running},
    {"_batch_norm_with_update _batch_norm_with_update.out", batch_norm_with_update},
    {"native_batch_norm_backward batch_norm_backward", batch_norm_backward},
    {"native_group_norm", group_norm},
    {"native_group_norm_backward", group_norm_backward},
};

} // namespace
} // namespace torch_devplug
