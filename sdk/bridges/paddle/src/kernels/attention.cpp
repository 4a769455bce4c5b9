/* Attention and rotary embeddings, and their gradients. */
#include "kernel.h"
#include "undeclared.h"

#include <paddle/phi/kernels/flash_attn_grad_kernel.h>
#include <paddle/phi/kernels/flash_attn_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* devplug's attention has no dropout and keeps its weights to itself, so a call that needs either
 * is made of products. Tensors are [batch, head, token, width] here, in f32. */
class OpenAttention
{
  public:
    OpenAttention(In q, In k, In v, In mask, bool causal, double dropout, Draw state)
        : group_(q.size(2) / k.size(2)), scale_(1 / std::sqrt(static_cast<double>(q.size(3)))),
          dropout_(dropout), state_(state), q_(by_head(q)), k_(shared(k)), v_(shared(v))
    {
        Array logits = times(q_, k_, false, true) * scale_;
        if (mask)
            logits = logits + mask.wide();
        if (causal) {
            const Array all = full({q.size(1), k.size(1)}, true, DP_BOOL);
            logits = where(compute(DP_OP_TRIL, {all, k.size(1) - q.size(1)}), logits, -INFINITY);
        }
        lse = compute(DP_OP_LOGSUMEXP, {logits, Ints{-1}, true});
        weights = where(lse == -INFINITY, 0, exp(logits - lse));
    }

    Array result() const
    {
        return times(dropped(weights), v_).move_axis(1, 2);
    }

    Arrays gradients(In dout) const
    {
        const Array d = by_head(dout);
        const Array dweights = dropped(times(d, v_, false, true));
        const Array dlogits = compute(DP_OP_SOFTMAX_BWD, {dweights, weights}) * scale_;
        return {times(dlogits, k_).move_axis(1, 2), unshared(times(dlogits, q_, true)),
                unshared(times(dropped(weights), d, true))};
    }

    Array lse, weights;

  private:
    static Array by_head(In x)
    {
        return x.wide().move_axis(2, 1);
    }

    Array shared(In x) const
    {
        return compute(DP_OP_REPEAT_INTERLEAVE, {by_head(x), dp_none(), group_, 1});
    }

    Array unshared(In x) const
    {
        const Array groups =
            x.reshape({x.size(0), x.size(1) / group_, group_, x.size(2), x.size(3)});
        return sum(groups, {2}).select(2, 0).move_axis(1, 2);
    }

    Array dropped(In x) const
    {
        return compute(DP_OP_DROPOUT, {x, state_.seed, state_.offset, dropout_});
    }

    int64_t group_;
    double scale_, dropout_;
    Draw state_;
    Array q_, k_, v_;
};

Draw saved_draw(In seed_offset)
{
    const std::vector<phi::Scalar> words = download(seed_offset);
    return {words.at(0).to<int64_t>(), words.at(1).to<int64_t>()};
}

/* The gradient is not told `is_test`, so a call without dropout saves this as its offset. */
constexpr int64_t NO_DROPOUT = -1;

void attention(In q, In k, In v, In fixed_draw, In mask, double dropout, bool causal,
               bool return_weights, bool is_test, Text generator, Out out, Out weights, Out lse,
               Out seed_offset)
{
    const bool drops = dropout > 0 && !is_test;
    if (!drops && !return_weights) {
        const Arrays made = compute_some(DP_OP_ATTENTION, {q, k, v, mask, causal}, {true, true});
        out.set(made[0]);
        lse.set(made[1]);
        weights.set(Array({0}, q.dtype()));
        return seed_offset.set(full({2}, NO_DROPOUT, DP_I64));
    }
    need(generator.empty(), "it names a generator");
    const Draw state = !drops       ? Draw{0, NO_DROPOUT}
                       : fixed_draw ? saved_draw(fixed_draw)
                                    : draw((product(q.shape(0, 3)) * k.size(1) + 3) / 4);
    const OpenAttention open(q, k, v, mask, causal, drops ? dropout : 0, state);
    out.set(open.result().as(q.dtype()));
    lse.set(open.lse.select(-1, 0));
    weights.set(return_weights ? open.weights.as(q.dtype()) : Array({0}, q.dtype()));
    seed_offset.set(upload({state.seed, state.offset}, {2}, DP_I64));
}

void attention_grad(In q, In k, In v, In out, In lse, In seed_offset, In mask, In dout,
                    double dropout, bool causal, Out dq, Out dk, Out dv)
{
    const Draw state = dropout > 0 ? saved_draw(seed_offset) : Draw{0, NO_DROPOUT};
    const Arrays made =
        state.offset == NO_DROPOUT
            ? compute_some(DP_OP_ATTENTION_BWD, {dout, q, k, v, out, lse, mask, causal},
                           {true, true, true})
            : OpenAttention(q, k, v, mask, causal, dropout, state).gradients(dout);
    dq.set(made[0].as(q.dtype()));
    dk.set(made[1].as(q.dtype()));
    dv.set(made[2].as(q.dtype()));
}

/* Paddle's tables have a column for each element, where devplug's rope has one for each pair, and
 * nothing says that the two of a pair are equal. */
class Rotation
{
  public:
    Rotation(In x, In sin, In cos, In positions, bool adjacent, bool time_major, double base)
        : adjacent_(adjacent), time_axis_(time_major ? 0 : 1), length_(x.size(time_axis_)),
          width_(x.size(3))
    {
        expect(width_ % 2 == 0, "A rotary embedding needs heads of an even width.");
        const Array own = sin && cos ? Array() : angles(base);
        sin_ = rows(own ? compute(DP_OP_SIN, {own}) : sin, positions);
        cos_ = rows(own ? compute(DP_OP_COS, {own}) : cos, positions);
    }

    Array forward(In x) const
    {
        return x ? (x.wide() * cos_ + quarter_turn(x.wide()) * sin_).as(x.dtype()) : x;
    }

    Array backward(In d) const
    {
        return d ? (d.wide() * cos_ - quarter_turn(d.wide() * sin_)).as(d.dtype()) : d;
    }

  private:
    Array angles(double base) const
    {
        const Array even = (iota(width_) & -2).as(DP_F32);
        return iota(length_).as(DP_F32).unsqueeze(1) / pow(base, even / width_);
    }

    /* Each token's row, in a shape that broadcasts over the heads. */
    Array rows(In given, In positions) const
    {
        expect(given.size(-1) == width_, "sin and cos must be as wide as a head.");
        const Array table =
            given.as(DP_F32).reshape({product(given.shape(0, given.rank() - 1)), width_});
        const Array chosen = positions ? compute(DP_OP_EMBEDDING, {positions, table})
                                       : table.narrow(0, 0, length_).unsqueeze(0);
        return chosen.move_axis(1, time_axis_).unsqueeze(2);
    }

    /* Each pair (a, b) becomes (−b, a). */
    Array quarter_turn(In x) const
    {
        const auto part = [&](In y, int64_t which) {
            return adjacent_ ? y.narrow(3, which, width_ / 2, 2)
                             : y.narrow(3, which * width_ / 2, width_ / 2);
        };
        Array turned(x.shape(), x.dtype());
        run(DP_OP_NEG, {part(x, 1), part(turned, 0)});
        part(turned, 1).assign(part(x, 0));
        return turned;
    }

    bool adjacent_;
    int64_t time_axis_, length_, width_;
    Array sin_, cos_;
};

void rotary(In q, In k, In v, In sin, In cos, In positions, bool adjacent, bool time_major,
            double base, Out new_q, Out new_k, Out new_v)
{
    const Rotation rotation(q, sin, cos, positions, adjacent, time_major, base);
    new_q.set(rotation.forward(q));
    new_k.set(rotation.forward(k));
    new_v.set(rotation.forward(v));
}

void rotary_grad(In sin, In cos, In positions, In of_q, In of_k, In of_v, bool adjacent,
                 bool time_major, double base, Out dq, Out dk, Out dv)
{
    const Rotation rotation(of_q, sin, cos, positions, adjacent, time_major, base);
    dq.set(rotation.backward(of_q));
    dk.set(rotation.backward(of_k));
    dv.set(rotation.backward(of_v));
}

const Registration KERNELS[] = {
    KERNEL(flash_attn, FlashAttn, FLOATS, attention),
    KERNEL(flash_attn_grad, FlashAttnGrad, FLOATS, attention_grad),
    KERNEL(fused_rotary_position_embedding, FusedRope, FLOATS, rotary),
    KERNEL(fused_rotary_position_embedding_grad, FusedRopeGrad, FLOATS, rotary_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
