/* scaled_dot_product_attention, and the fast paths of torch.nn's transformer layers. */
#include "layers.h"

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_transformer_encoder_layer_fwd_native.h>
#include <ATen/ops/linear.h>
#include <torch/library.h>

namespace torch_devplug
{
namespace
{

constexpr double HIDDEN = -std::numeric_limits<double>::infinity();

enum Axis { BATCH, HEADS, TOKENS, DEPTH };

bool is_recorded(const Tensor &tensor)
{
    return tensor.defined() && tensor.requires_grad() && c10::GradMode::is_enabled();
}

/* PyTorch has no batching rule or forward derivative for a back end's fused attention. */
bool is_transformed(const Tensor &tensor)
{
    constexpr c10::DispatchKeySet wrappers(
        {c10::DispatchKey::FuncTorchBatched, c10::DispatchKey::FuncTorchGradWrapper});
    return tensor.defined() && (tensor.key_set().has_any(wrappers) || tensor._fw_grad(0).defined());
}

/* Sizes may be symbolic here, while torch.compile traces. */
bool have_fitting_sizes(const Tensor &q, const Tensor &k, const Tensor &v, bool grouped)
{
    const c10::SymIntArrayRef queries = q.sym_sizes(), keys = k.sym_sizes(), values = v.sym_sizes();
    return queries[BATCH] == keys[BATCH] && queries[DEPTH] == keys[DEPTH] &&
           keys.slice(0, DEPTH) == values.slice(0, DEPTH) && keys[HEADS] != 0 &&
           (grouped ? queries[HEADS] % keys[HEADS] == 0 : queries[HEADS] == keys[HEADS]);
}

/* Null if `attention` can do the call. */
const char *objection(const Tensor &q, const Tensor &k, const Tensor &v, const Tensor &mask,
                      double dropout, bool grouped)
{
    if (!is_layer_dtype(q.scalar_type()))
        return "the dtype is not float32, float16 or bfloat16";
    if (dropout != 0)
        return "it has no dropout";
    if (is_recorded(mask))
        return "it gives no gradient for the mask";
    if (is_transformed(q) || is_transformed(k) || is_transformed(v) || is_transformed(mask))
        return "it has no forward derivative, and torch.func cannot transform it";
    if (q.is_nested() || k.is_nested() || v.is_nested() || q.dim() != 4 || k.dim() != 4 ||
        v.dim() != 4 || !have_fitting_sizes(q, k, v, grouped))
        return "query, key and value are not [batch, heads, tokens, size] with matching axes";
    if (mask.defined() &&
        !at::is_expandable_to(mask.sym_sizes(), {q.sym_size(BATCH), q.sym_size(HEADS),
                                                 q.sym_size(TOKENS), k.sym_size(TOKENS)}))
        return "the mask does not broadcast to [batch, heads, queries, keys]";
    if (at::globalContext().deterministicAlgorithms() &&
        (is_recorded(q) || is_recorded(k) || is_recorded(v)))
        return "its gradient is not deterministic";
    return nullptr;
}

/* Code that asks for one of CUDA's fused back ends by name gets devplug's. */
int64_t choose(const Tensor &q, const Tensor &k, const Tensor &v, const std::optional<Tensor> &mask,
               double dropout, bool, std::optional<double>, bool grouped)
{
    const at::Context &context = at::globalContext();
    const bool allowed = context.userEnabledOverrideableSDP() || context.userEnabledFlashSDP() ||
                         context.userEnabledMemEfficientSDP() || context.userEnabledCuDNNSDP();
    const char *reason =
        allowed ? objection(q, k, v, mask.value_or(Tensor()), dropout, grouped) : "it is disabled";
    TORCH_CHECK(!reason || context.userEnabledMathSDP(),
                "scaled_dot_product_attention: the math back end is disabled, and devplug's fused "
                "attention cannot be used: ",
                reason);
    return static_cast<int64_t>(reason ? at::SDPBackend::math : at::SDPBackend::overrideable);
}

void give_choice(Call &call, const Tensor &q, const Tensor &k, const Tensor &v,
                 const std::optional<Tensor> &mask, double dropout, bool causal,
                 std::optional<double> scale, bool grouped)
{
    call.give(choose(q, k, v, mask, dropout, causal, scale, grouped));
}

/* In devplug's order, [batch, tokens, heads, size], and cut to that many tokens. */
dp_tensor by_token(const Tensor &tensor, int64_t tokens = INT64_MAX)
{
    TORCH_CHECK(tensor.dim() == 4, "fused attention takes 4D tensors, but got ", tensor.sizes());
    dp_tensor view = view_of(tensor);
    view.shape[TOKENS] = std::min(view.shape[TOKENS], tokens);
    std::swap(view.shape[HEADS], view.shape[TOKENS]);
    std::swap(view.strides[HEADS], view.strides[TOKENS]);
    return view;
}

/* In the model's order in memory, so that heads which were split off by a view join by one. */
Tensor result_in_order_of(Call &call, const Tensor &model, int64_t depth)
{
    Ints sizes(model.sizes());
    sizes[DEPTH] = depth;
    const std::vector<int64_t> strides = at::infer_dense_strides(sizes, model.strides());
    return call.result(sizes, model.scalar_type(),
                       strides[DEPTH] == 1 ? IntArrayRef(strides) : IntArrayRef());
}

/* Which keys the queries see. PyTorch's causal mask aligns the first query with the first key, and
 * devplug's the last with the last. They agree once the keys that no query sees are cut off. With
 * more queries than keys, the mask is written out. */
struct Sight {
    Sight(const Call &call, const Tensor &q, const Tensor &k, const Tensor &bias, bool is_causal)
        : keys(k.size(TOKENS)), mask(bias), causal(is_causal)
    {
        const int64_t queries = q.size(TOKENS);
        if (causal && queries < keys) {
            keys = queries;
            if (mask.defined() && mask.dim() > 0)
                mask = mask.slice(-1, 0, keys);
        } else if (causal && queries > keys) {
            causal = false;
            mask = call.empty({queries, keys}, at::kBool).fill_(true).tril_();
            if (bias.defined())
                mask = bias.scalar_type() == at::kBool ? mask.logical_and(bias)
                                                       : bias.where(mask, HIDDEN);
        }
    }

    int64_t keys;
    Tensor mask;
    bool causal;
};

void attend(Call &call, const Tensor &q, const Tensor &k, const Tensor &v, const Tensor &bias,
            double dropout, bool causal, bool debug_mask, std::optional<double> scale)
{
    TORCH_CHECK(dropout == 0 && !debug_mask, "devplug's fused attention has no dropout");
    const dp_tensor queries = by_token(q);
    const Sight sight(call, q, k, bias, causal);
    const Tensor out = result_in_order_of(call, q, v.size(DEPTH));
    const Tensor lse = call.result(q.sizes().slice(0, DEPTH), at::kFloat);
    call.run(DP_OP_ATTENTION, queries, by_token(k, sight.keys), by_token(v, sight.keys), sight.mask,
             sight.causal, scale, by_token(out), lse);
    call.give(Tensor()); /* the running sums of packed queries and keys */
    call.give(Tensor());
    call.give(q.size(TOKENS));
    call.give(k.size(TOKENS));
    /* Dropout's seed and offset are never read, but a compiled graph saves them as tensors. */
    call.result({}, at::kLong);
    call.result({}, at::kLong);
    call.give(Tensor());
}

void attend_backward(Call &call, const Tensor &grad, const Tensor &q, const Tensor &k,
                     const Tensor &v, const Tensor &bias, std::array<bool, 4> wanted,
                     const Tensor &out, const Tensor &lse, Unread, Unread, Unread, Unread,
                     double dropout, bool causal, Unread, Unread, std::optional<double> scale)
{
    TORCH_CHECK(dropout == 0 && !(wanted[3] && bias.defined()),
                "devplug's fused attention has no dropout, and no gradient for the mask");
    if (!grad.defined()) {
        for (size_t i = 0; i < wanted.size(); i++)
            call.give(Tensor());
        return;
    }
    /* Tuned kernels decline the expanded gradient of a sum. */
    const Tensor dout = grad.is_non_overlapping_and_dense() && grad.stride(DEPTH) == 1
                            ? grad
                            : contiguous_copy(call, grad);
    const Sight sight(call, q, k, bias, causal);
    const Tensor dq = result_in_order_of(call, q, q.size(DEPTH));
    const Tensor dk = result_in_order_of(call, k, k.size(DEPTH));
    const Tensor dv = result_in_order_of(call, v, v.size(DEPTH));
    call.give(Tensor());
    call.run(DP_OP_ATTENTION_BWD, by_token(dout), by_token(q), by_token(k, sight.keys),
             by_token(v, sight.keys), by_token(out), lse, sight.mask, sight.causal, scale,
             by_token(dq), by_token(dk, sight.keys), by_token(dv, sight.keys));
    if (sight.keys < k.size(TOKENS)) {
        dk.slice(TOKENS, sight.keys).zero_();
        dv.slice(TOKENS, sight.keys).zero_();
    }
}

/* The fast path's mask as an additive one. In a bool one, true hides. */
Tensor additive_mask(const Call &call, const Tensor &mask, std::optional<int64_t> mask_type,
                     ScalarType dtype)
{
    constexpr int64_t KEY_PADDING = 1;
    if (!mask.defined())
        return mask;
    Tensor bias = mask_type == KEY_PADDING ? mask.unsqueeze(1).unsqueeze(1) : mask;
    if (bias.scalar_type() != at::kBool)
        return call.cast(bias, dtype);
    return call.empty(bias.sizes(), dtype).zero_().masked_fill_(bias, HIDDEN);
}

/* Each [batch, heads, tokens, size]. */
Tensors project(const Tensor &query, const Tensor &key, const Tensor &value, int64_t heads,
                const Tensor &weight, const Tensor &bias)
{
    Tensors parts = {query, key, value};
    if (query.is_same(key) && key.is_same(value)) {
        parts = at::linear(query, weight, bias).chunk(3, -1);
    } else {
        for (size_t i = 0; i < parts.size(); i++)
            parts[i] = at::linear(parts[i], weight.chunk(3)[i], bias.chunk(3)[i]);
    }
    for (Tensor &part : parts)
        part = part.unflatten(-1, {heads, part.size(-1) / heads}).transpose(1, 2);
    return parts;
}

void multi_head_attention(Call &call, const Tensor &query, const Tensor &key, const Tensor &value,
                          int64_t width, int64_t heads, const Tensor &qkv_weight,
                          const Tensor &qkv_bias, const Tensor &out_weight, const Tensor &out_bias,
                          const Tensor &mask, bool need_weights, bool average_weights,
                          std::optional<int64_t> mask_type)
{
    TORCH_CHECK(query.dim() == 3 && key.dim() == 3 && value.dim() == 3,
                "expected 3-D query, key and value");
    TORCH_CHECK(width > 0 && heads > 0 && width % heads == 0 &&
                    qkv_weight.sizes().equals({3 * width, width}) &&
                    qkv_bias.sizes().equals({3 * width}),
                "qkv_weight and qkv_bias do not suit ", heads, " heads in an embed_dim of ", width);
    const ScalarType dtype = layer_dtype(query);
    const Tensors qkv = project(query, key, value, heads, qkv_weight, qkv_bias);
    const Tensor bias = additive_mask(call, mask, mask_type, dtype);
    const int64_t depth = width / heads;
    Tensor mixed, weights;
    if (need_weights) {
        weights = qkv[0].div(std::sqrt(static_cast<double>(depth))).matmul(qkv[1].mT());
        weights = (bias.defined() ? weights.add_(bias) : weights).softmax(-1);
        mixed = weights.matmul(qkv[2]).transpose(1, 2);
    } else {
        mixed = call.empty({query.size(0), query.size(1), heads, depth}, dtype);
        call.run(DP_OP_ATTENTION, by_token(qkv[0]), by_token(qkv[1]), by_token(qkv[2]), bias, false,
                 std::nullopt, mixed, std::nullopt);
    }
    call.give(at::linear(mixed.flatten(2), out_weight, out_bias));
    call.give(need_weights && average_weights ? weights.mean(HEADS) : weights);
}

/* TransformerEncoder asks this before it packs a padded batch into a nested tensor. The device has
 * none, so no mask suits them, and the encoder passes it on to its layers. */
void suits_nested_tensor(Call &call, const Tensor &, const Tensor &)
{
    call.give(false);
}

void refuse_nested_tensor(Call &, const Tensor &, const Tensor &, bool)
{
    TORCH_CHECK_NOT_IMPLEMENTED(false, "devplug has no nested tensors: make TransformerEncoder "
                                       "with enable_nested_tensor=False or mask_check=True");
}

const Kernels kernels{
    {"_fused_sdp_choice", give_choice},
    {"_scaled_dot_product_fused_attention_overrideable", attend},
    {"_scaled_dot_product_fused_attention_overrideable_backward", attend_backward},
    {"_native_multi_head_attention", multi_head_attention},
    {"_nested_tensor_from_mask_left_aligned", suits_nested_tensor},
    {"_nested_tensor_from_mask", refuse_nested_tensor},
};

} // namespace
} // namespace torch_devplug

/* PyTorch composes the layer from other operators, but lists that only for its own devices. */
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    library.impl("_transformer_encoder_layer_fwd", at::native::transformer_encoder_layer_forward);
}

namespace at::native
{
REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &torch_devplug::choose)
}
