"""devplug's own operators as functions of PyTorch's tensors. torch.ops.devplug has them too."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad

from torch_devplug._gradients import Gradients, differentiate, is_differentiated

__all__ = ["PackedBatch", "fused_swiglu_scale", "speculate_pre_process", "swiglu"]


class PackedBatch(NamedTuple):
    """What speculate_pre_process returns. The tokens are int64, and all else is int32."""

    ids_remove_padding: Tensor
    batch_id_per_token: Tensor
    cu_seqlens_q: Tensor
    cu_seqlens_k: Tensor
    cu_seq_lens_q_output: Tensor
    batch_id_per_token_output: Tensor
    real_output_token_num: Tensor


def swiglu(x: Tensor, y: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    """silu(g) * v, after adding `bias` to x.

    The first half of x's last axis is g and the second v; with `y`, g is x and v is y.
    """
    function = torch.ops.devplug.swiglu if _has_kernel(x, y, bias) else _swiglu_formula
    return cast(Tensor, function(x, y, bias))


def fused_swiglu_scale(x: Tensor, scale: Tensor) -> Tensor:
    """swiglu of x[R, 2H] times each row's scale, which is [R] or [R, 1] in float32 or x's dtype."""
    function = torch.ops.devplug.fused_swiglu_scale if _has_kernel(x, scale) else _scaled_formula
    return cast(Tensor, function(x, scale))


def speculate_pre_process(
    input_ids: Tensor,
    seq_lens: Tensor,
    draft_tokens: Tensor,
    seq_lens_encoder: Tensor,
    token_num: int,
) -> PackedBatch:
    """Packs a batch, on a devplug device, that mixes prefill and the checking of drafts.

    Row b gives its first seq_lens[b] tokens: of draft_tokens[B, D] if D > 0 and
    seq_lens_encoder[b] <= 0, and else of input_ids[B, S]. Tokens are int64 and lengths int32. A
    `token_num` that is not the sum of the lengths fails the next synchronisation.
    """
    return PackedBatch(
        *torch.ops.devplug.speculate_pre_process(
            input_ids, seq_lens, draft_tokens, seq_lens_encoder, token_num
        )
    )


def _has_kernel(x: Tensor, *others: Tensor | None) -> bool:
    """Else the formula runs where x lies. Custom operators drop tangents, and refuse functorch."""
    tensors = [tensor for tensor in (x, *others) if tensor is not None]
    return (
        x.device.type == "devplug"
        and x.dtype != torch.float64
        and not torch._C._are_functorch_transforms_active()
        and all(forward_ad.unpack_dual(tensor).tangent is None for tensor in tensors)
    )


def _widened(x: Tensor) -> Tensor:
    if not x.is_floating_point():
        raise TypeError(f"SwiGLU takes floats, but got {x.dtype}")
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _swiglu_formula(x: Tensor, y: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    wide = _widened(x) if bias is None else _widened(x) + bias
    gates, values = wide.unflatten(-1, (2, x.shape[-1] // 2)).unbind(-2) if y is None else (wide, y)
    # Not silu, whose gradient has no forward derivative.
    return (gates * gates.sigmoid() * values).to(x.dtype)


def _scaled_formula(x: Tensor, scale: Tensor) -> Tensor:
    return (_swiglu_formula(_widened(x)) * scale.reshape(x.shape[0], 1)).to(x.dtype)


def _save_inputs(ctx: Any, inputs: tuple[Tensor | None, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _swiglu_backward(ctx: Any, grad: Tensor) -> Gradients:
    if is_differentiated(grad):
        return differentiate(_swiglu_formula, grad, ctx.saved_tensors)
    x, y, bias = ctx.saved_tensors
    x = x if bias is None else x + bias
    both = torch.ops.devplug._swiglu_backward(grad, x if y is None else torch.cat((x, y), -1))
    dx, dy = (both, None) if y is None else both.tensor_split(2, -1)
    return dx, dy, None if bias is None else dx.sum_to_size(bias.shape)


def _scaled_backward(ctx: Any, grad: Tensor) -> Gradients:
    if is_differentiated(grad):
        return differentiate(_scaled_formula, grad, ctx.saved_tensors)
    return cast(Gradients, torch.ops.devplug._fused_swiglu_scale_backward(grad, *ctx.saved_tensors))


def _fake_swiglu(x: Tensor, y: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    return x.new_empty((*x.shape[:-1], x.shape[-1] // 2) if y is None else x.shape)


def _fake_packed_batch(
    input_ids: Tensor, seq_lens: Tensor, drafts: Tensor, encoder_lens: Tensor, token_num: int
) -> tuple[Tensor, ...]:
    sums = seq_lens.shape[0] + 1
    lengths = (token_num, sums, sums, sums, token_num, 1)
    return input_ids.new_empty(token_num), *(seq_lens.new_empty(length) for length in lengths)


_FAKES: dict[str, Callable[..., Any]] = {
    "swiglu(Tensor x, Tensor? y, Tensor? bias) -> Tensor": _fake_swiglu,
    "_swiglu_backward(Tensor grad, Tensor x) -> Tensor": lambda grad, x: x.new_empty(x.shape),
    "fused_swiglu_scale(Tensor x, Tensor scale) -> Tensor": lambda x, scale: _fake_swiglu(x),
    "_fused_swiglu_scale_backward(Tensor grad, Tensor x, Tensor scale) -> (Tensor, Tensor)": (
        lambda grad, x, scale: (x.new_empty(x.shape), scale.new_empty(scale.shape))
    ),
    "speculate_pre_process(Tensor input_ids, Tensor seq_lens, Tensor draft_tokens, "
    "Tensor seq_lens_encoder, SymInt token_num) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)": _fake_packed_batch,
}

_library = torch.library.Library("devplug", "FRAGMENT")
for _schema, _fake in _FAKES.items():
    _name = _library.define(_schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.register_fake(f"devplug::{_name}", _fake, lib=_library)
for _name, _backward in {
    "swiglu": _swiglu_backward,
    "fused_swiglu_scale": _scaled_backward,
}.items():
    torch.library.register_autograd(
        f"devplug::{_name}", _backward, setup_context=_save_inputs, lib=_library
    )
