/* Optimizers, gradient clipping and loss scaling.
 *
 * Paddle keeps the learning rate and the powers of the betas in tensors, and devplug's adamw takes
 * numbers. So that no step waits for the device, updates are made of elementwise operators. */
#include "kernel.h"

#include <paddle/phi/kernels/adam_kernel.h>
#include <paddle/phi/kernels/adamw_kernel.h>
#include <paddle/phi/kernels/amp_kernel.h>
#include <paddle/phi/kernels/clip_by_norm_kernel.h>
#include <paddle/phi/kernels/merged_momentum_kernel.h>
#include <paddle/phi/kernels/momentum_kernel.h>
#include <paddle/phi/kernels/rmsprop_kernel.h>
#include <paddle/phi/kernels/sgd_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* A parameter in the precision of its update: its master copy, if it has one. */
class Weight
{
  public:
    Weight(In parameter, In master, bool multi_precision)
        : has_master_(multi_precision && master), dtype_(parameter.dtype()),
          value(has_master_ ? master : parameter.wide())
    {
    }

    /* A gradient or a state in that precision, and a tensor of one element as such a number. */
    Array widened(In x) const
    {
        return x.as(value.dtype());
    }

    Array scalar(In x) const
    {
        return widened(x).reshape({});
    }

    void subtract(In step, Out parameter, Out master) const
    {
        Out wide = has_master_ ? master : parameter;
        const Array result = compute(DP_OP_SUBTRACT, {value, step}, wide.memory());
        if (has_master_)
            master.set(result);
        parameter.set(result.as(dtype_));
    }

  private:
    bool has_master_;
    dp_dtype dtype_;

  public:
    Array value;
};

/* decay·state + term, in the precision of `term`. It is also stored, in the state's own. */
Array accumulate(In state, double decay, In term, Out out)
{
    Array result = compute(DP_OP_ADD, {state.as(term.dtype()) * decay, term}, out.memory());
    out.set(result.as(state.dtype()));
    return result;
}

void sgd(In parameter, In rate, In gradient, In master, bool multi_precision, Out new_parameter,
         Out new_master)
{
    const Weight weight(parameter, master, multi_precision);
    weight.subtract(weight.widened(gradient) * weight.scalar(rate), new_parameter, new_master);
}

void momentum(In parameter, In gradient, In velocity, In rate, In master, double mu, bool nesterov,
              Text regularization, double coefficient, bool multi_precision, double rescale,
              Out new_parameter, Out new_velocity, Out new_master)
{
    const Weight weight(parameter, master, multi_precision);
    Array g = weight.widened(gradient);
    if (rescale != 1)
        g = g * rescale;
    if (regularization == "l2_decay")
        g = g + weight.value * coefficient;
    const Array v = accumulate(velocity, mu, g, new_velocity);
    weight.subtract((nesterov ? g + v * mu : v) * weight.scalar(rate), new_parameter, new_master);
}

void adamw(In parameter, In gradient, In rate, In moment1, In moment2, In moment2_max, In power1,
           In power2, In master, In skip, Number first_beta, Number second_beta, Number epsilon,
           double rate_ratio, double decay, bool with_decay, bool /*lazy_mode*/,
           int64_t /*rows_per_thread*/, bool multi_precision, bool global_powers, bool amsgrad,
           Out new_parameter, Out new_moment1, Out new_moment2, Out new_moment2_max, Out new_power1,
           Out new_power2, Out new_master)
{
    if (skip && skip.item().to<bool>()) {
        for (const auto &[out, same] : {std::pair{new_parameter, parameter},
                                        {new_moment1, moment1},
                                        {new_moment2, moment2},
                                        {new_moment2_max, moment2_max},
                                        {new_power1, power1},
                                        {new_power2, power2},
                                        {new_master, master}})
            out.set(same);
        return;
    }
    const Weight weight(parameter, master, multi_precision);
    const auto beta1 = first_beta.to<double>(), beta2 = second_beta.to<double>();
    const Array g = weight.widened(gradient), lr = weight.scalar(rate) * rate_ratio;
    const Array m = accumulate(moment1, beta1, g * (1 - beta1), new_moment1);
    Array v = accumulate(moment2, beta2, g * g * (1 - beta2), new_moment2);
    if (amsgrad) {
        v = compute(DP_OP_MAXIMUM, {v, weight.widened(moment2_max)});
        new_moment2_max.set(v.as(moment2_max.dtype()));
    }
    const Array root = sqrt(1 - weight.scalar(power2));
    Array step =
        m / (sqrt(v) + root * epsilon.to<double>()) * (lr * root / (1 - weight.scalar(power1)));
    if (with_decay && decay != 0)
        step = step + weight.value * (lr * decay);
    weight.subtract(step, new_parameter, new_master);
    if (!global_powers) {
        new_power1.set(DP_OP_MULTIPLY, {power1, beta1});
        new_power2.set(DP_OP_MULTIPLY, {power2, beta2});
    }
}

void adam(In parameter, In gradient, In rate, In moment1, In moment2, In moment2_max, In power1,
          In power2, In master, In skip, Number beta1, Number beta2, Number epsilon, bool lazy_mode,
          int64_t rows_per_thread, bool multi_precision, bool global_powers, bool amsgrad,
          Out new_parameter, Out new_moment1, Out new_moment2, Out new_moment2_max, Out new_power1,
          Out new_power2, Out new_master)
{
    adamw(parameter, gradient, rate, moment1, moment2, moment2_max, power1, power2, master, skip,
          beta1, beta2, epsilon, 1, 0, false, lazy_mode, rows_per_thread, multi_precision,
          global_powers, amsgrad, new_parameter, new_moment1, new_moment2, new_moment2_max,
          new_power1, new_power2, new_master);
}

void clip_by_norm(In x, double most, Out out)
{
    const Array norm = sqrt(total(x * x));
    out.set(x * where(norm <= most, 1, most / norm));
}

void unscale(Ins gradients, In scale, Outs unscaled, Out found_infinite)
{
    const Array inverse = 1 / scale.wide().reshape({});
    Array finite = full({}, true, DP_BOOL);
    for (size_t i = 0; i < gradients.size(); i++) {
        const Array g = gradients[i].wide();
        const Array result = g * inverse.as(g.dtype());
        finite = finite & compute(DP_OP_ALL, {compute(DP_OP_ISFINITE, {result})});
        unscaled.at(i).set(result.as(gradients[i].dtype()));
    }
    found_infinite.set(logical_not(finite));
}

void update_loss_scaling(Ins gradients, In found_infinite, In scale, In good_steps, In bad_steps,
                         int64_t grow_after, int64_t shrink_after, double growth, double shrinkage,
                         Number stop_update, Outs kept, Out new_scale, Out new_good_steps,
                         Out new_bad_steps)
{
    const Array failed = found_infinite.reshape({});
    for (size_t i = 0; i < gradients.size(); i++)
        kept.at(i).set(DP_OP_WHERE, {failed, 0, gradients[i]});
    if (stop_update.to<bool>())
        return;
    const Array good = where(failed, 0, good_steps + 1), bad = where(failed, bad_steps + 1, 0);
    const Array grows = good == grow_after, shrinks = bad == shrink_after, larger = scale * growth;
    new_scale.set(where(shrinks, clip(scale * shrinkage, 1, dp_none()),
                        where(grows & compute(DP_OP_ISFINITE, {larger}), larger, scale)));
    new_good_steps.set(where(grows, 0, good));
    new_bad_steps.set(where(shrinks, 0, bad));
}

/* Of a list that may be left out, or have one element for all. */
Array nth(Ins list, size_t index)
{
    return list.empty() ? Array() : list.at(list.size() == 1 ? 0 : index);
}

Output nth(Outs list, size_t index)
{
    return index < list.size() ? list[index] : Output(nullptr);
}

void merged_momentum(Ins parameters, Ins gradients, Ins velocities, Ins rates, Ins masters,
                     double mu, bool nesterov, const std::vector<std::string> &regularizations,
                     const std::vector<float> &coefficients, bool multi_precision, double rescale,
                     Outs new_parameters, Outs new_velocities, Outs new_masters)
{
    for (size_t i = 0; i < parameters.size(); i++)
        momentum(parameters[i], gradients.at(i), velocities.at(i), nth(rates, i), nth(masters, i),
                 mu, nesterov, regularizations.empty() ? "" : regularizations.at(i),
                 coefficients.empty() ? 0 : coefficients.at(i), multi_precision, rescale,
                 nth(new_parameters, i), nth(new_velocities, i), nth(new_masters, i));
}

void merged_adam(Ins parameters, Ins gradients, Ins rates, Ins moments1, Ins moments2,
                 Ins moments2_max, Ins powers1, Ins powers2, Ins masters, Number beta1,
                 Number beta2, Number epsilon, bool multi_precision, bool global_powers,
                 bool amsgrad, Outs new_parameters, Outs new_moments1, Outs new_moments2,
                 Outs new_moments2_max, Outs new_powers1, Outs new_powers2, Outs new_masters)
{
    for (size_t i = 0; i < parameters.size(); i++)
        adam(parameters[i], gradients.at(i), nth(rates, i), moments1.at(i), moments2.at(i),
             nth(moments2_max, i), powers1.at(i), powers2.at(i), nth(masters, i), {}, beta1, beta2,
             epsilon, false, 0, multi_precision, global_powers, amsgrad, nth(new_parameters, i),
             nth(new_moments1, i), nth(new_moments2, i), nth(new_moments2_max, i),
             nth(new_powers1, i), nth(new_powers2, i), nth(new_masters, i));
}

void rmsprop(In parameter, In mean_square, In gradient, In moment, In rate, In mean_gradient,
             In master, double epsilon, double decay, double mu, bool centred, bool multi_precision,
             Out new_parameter, Out new_moment, Out new_mean_square, Out new_mean_gradient,
             Out new_master)
{
    const Weight weight(parameter, master, multi_precision);
    const Array g = weight.widened(gradient);
    Array spread = accumulate(mean_square, decay, g * g * (1 - decay), new_mean_square);
    if (centred) {
        const Array centre = accumulate(mean_gradient, decay, g * (1 - decay), new_mean_gradient);
        spread = spread - centre * centre;
    }
    const Array step = g * weight.scalar(rate) / sqrt(spread + epsilon);
    weight.subtract(accumulate(moment, mu, step, new_moment), new_parameter, new_master);
}

const Registration KERNELS[] = {
    KERNEL(sgd, SGDDense, REALS, sgd),
    KERNEL(momentum, MomentumDense, REALS, momentum),
    KERNEL(adam, AdamDense, REALS, adam),
    KERNEL(adamw, AdamwDense, REALS, adamw),
    FORMULA(clip_by_norm, ClipByNorm, REALS, clip_by_norm),
    KERNEL(check_finite_and_unscale, CheckFiniteAndUnscale, REALS, unscale),
    KERNEL(update_loss_scaling, UpdateLossScaling, REALS, update_loss_scaling),
    KERNEL(merged_momentum, MergedMomentum, REALS, merged_momentum),
    KERNEL(merged_adam, MergedAdam, REALS, merged_adam),
    KERNEL(rmsprop, RmspropDense, REALS, rmsprop),
};

} // namespace
} // namespace paddle_devplug::kernels
