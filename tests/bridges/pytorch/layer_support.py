"""Runs one computation on the CPU and on a device, and compares."""

import copy

import torch
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map


def placed(value, device, dtype=None):
    """A copy on the device. Floats become leaves that need a gradient, in `dtype` if given."""
    if isinstance(value, torch.nn.Module):
        return copy.deepcopy(value).to(device, dtype)
    if not isinstance(value, torch.Tensor):
        return value
    if not value.is_floating_point():
        return value.to(device, copy=True)
    return value.detach().to(device, dtype, copy=True).requires_grad_()


def on_cpu(results):
    return tree_map(lambda x: x.detach().cpu() if isinstance(x, torch.Tensor) else x, results)


def leaves_of(inputs):
    found = [list(x.parameters()) if isinstance(x, torch.nn.Module) else x for x in inputs]
    return [x for x in tree_leaves(found) if isinstance(x, torch.Tensor) and x.requires_grad]


def weighted_sum(tensors):
    """With weights that differ by place, so that no gradient vanishes by symmetry."""
    return sum((x * torch.arange(x.numel()).sin().view(x.shape).to(x)).sum() for x in tensors)


def derivatives(function, inputs, order):
    """The results, followed by their gradients up to that order."""
    found = latest = [x for x in tree_leaves(function(*inputs)) if x is not None]
    for remaining in reversed(range(order)):
        latest = torch.autograd.grad(
            weighted_sum(latest), leaves_of(inputs), create_graph=remaining > 0, allow_unused=True
        )
        latest = [x for x in latest if x is not None]
        found = found + latest
    return on_cpu(found)


def assert_like_cpu(device, function, *inputs, order=1, tolerance=2e-5):
    expected, actual = (
        derivatives(function, [placed(x, place) for x in inputs], order)
        for place in ("cpu", device)
    )
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def tangents_of_gradients(function, *inputs):
    """Forward mode over a backward pass whose forward pass ran without it."""
    output = function(*inputs)
    weights = torch.arange(1, output.numel() + 1).sin().view(output.shape).to(output)
    with forward_ad.dual_level():
        gradients = torch.autograd.grad(
            output, inputs, forward_ad.make_dual(weights, weights.cos())
        )
        return [forward_ad.unpack_dual(x).tangent for x in gradients]


def operators_in(work):
    """The names of all operators that it calls. Unlike a dispatch mode, this changes no path."""
    with torch.autograd.profiler.profile() as profile:
        work()
    return {event.name for event in profile.function_events}
