"""The gradients of the fused operators that stand in for PyTorch's decompositions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

Gradients = tuple[Tensor | None, ...]


def is_differentiated(grad: Tensor) -> bool:
    """Whether the backward pass that brings `grad` is itself differentiated, in either mode."""
    return torch.is_grad_enabled() or forward_ad.unpack_dual(grad).tangent is not None


def differentiate(
    formula: Callable[..., Tensor], grad: Tensor, inputs: Sequence[Tensor | None]
) -> Gradients:
    """The inputs' gradients with a graph or a tangent, which a fused kernel cannot give."""
    # Views keep apart inputs that are one tensor, or of which one was computed from another.
    with torch.enable_grad():
        views = [x.view_as(x) if x is not None and x.requires_grad else x for x in inputs]
        output = formula(*views)
    wanted = [x for x in views if x is not None and x.requires_grad]
    found = iter(torch.autograd.grad(output, wanted, grad, create_graph=torch.is_grad_enabled()))
    return tuple(next(found) if x is not None and x.requires_grad else None for x in views)


def _save_rms_norm(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.shape, weight, ctx.eps = inputs
    ctx.save_for_backward(x, weight)


def _rms_norm_backward(ctx: Any, grad: Tensor) -> Gradients:
    def decomposed(x: Tensor, weight: Tensor | None) -> Any:
        return torch.ops.aten.rms_norm.default.decompose(x, ctx.shape, weight, ctx.eps)

    x, weight = ctx.saved_tensors
    if is_differentiated(grad):
        dx, dweight = differentiate(decomposed, grad, (x, weight))
    else:
        dx, dweight = torch.ops.devplug._rms_norm_backward(
            grad, x, ctx.shape, weight, ctx.eps, ctx.needs_input_grad[2]
        )
    return dx, None, dweight, None


def _save_cross_entropy(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    logits, target, weight, *ctx.settings = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(output[1], logits, target, weight)


def _cross_entropy_backward(ctx: Any, grad: Tensor, _: Tensor) -> Gradients:
    lse, logits, target, weight = ctx.saved_tensors
    rest = [target, weight, *ctx.settings]
    if is_differentiated(grad):
        decompose = torch.ops.aten.cross_entropy_loss.default.decompose
        (dx,) = differentiate(lambda x: decompose(x, *rest), grad, (logits,))
    else:
        dx = torch.ops.devplug._cross_entropy_loss_backward(grad, lse, logits, *rest)
    return dx, *(None for _ in rest)


torch.library.register_autograd(
    "devplug::_rms_norm", _rms_norm_backward, setup_context=_save_rms_norm
)
torch.library.register_autograd(
    "devplug::_cross_entropy_loss", _cross_entropy_backward, setup_context=_save_cross_entropy
)
