"""Routing and permuting against PyTorch in f64 and its autograd, on `ref` and the device."""

import math

import pytest
import torch

import ops_support
from moe_support import expert_layer, groups_of, route
from ops_support import F32, I32, leaf

TOKENS, EXPERTS, K, WIDTH = 150, 4, 2, 37
BOTH_NORMS = pytest.mark.parametrize("renormalize", [False, True])

trial = ops_support.trial


@BOTH_NORMS
def test_moe_route(trial, renormalize):
    logits = trial.random(9, 70)
    logits[1, 20:50] = 7
    logits[2, 5] = -math.inf
    experts, weights = route(logits.double(), 6, renormalize)
    trial.check(
        "moe_route",
        {"experts": experts.int(), "weights": weights},
        dtypes={"weights": F32},
        **{"logits": logits, "k": 6, "renormalize": renormalize},
    )


@BOTH_NORMS
def test_moe_route_bwd(trial, renormalize):
    logits, dweights = trial.random(9, 70), torch.randn(9, 6)
    source = leaf(logits)
    experts, weights = route(source, 6, renormalize)
    (dlogits,) = torch.autograd.grad(weights, source, dweights.double())
    trial.check(
        "moe_route_bwd",
        {"dlogits": dlogits},
        slack=2**-19 * (weights * dweights.abs()).detach().amax(-1, keepdim=True),
        **{"dweights": dweights, "logits": logits, "experts": experts, "renormalize": renormalize},
    )


@pytest.fixture
def routing():
    """`experts`, where 1 is idle and 3 fills two tiles, and the layout that it must get."""
    experts = torch.tensor([-1, 0, 2, 3, 3, 3, 3], dtype=I32)[torch.randint(7, (TOKENS, K))]
    experts[4] = -1
    counts = torch.bincount(experts[experts >= 0], minlength=EXPERTS).int()
    group = torch.full((128 * (EXPERTS + (TOKENS * K - EXPERTS) // 128),), -1, dtype=I32)
    used = groups_of(counts.tolist())
    group[: len(used)] = used
    rows = torch.full_like(experts, -1)
    for expert in range(EXPERTS):
        rows[experts == expert] = (group == expert).nonzero()[:, 0].int()
    assert counts[1] == 0 and counts[3] > 128
    return experts, {"group": group, "rows": rows, "counts": counts}


def permute(x, weights, layout):
    rows, length = layout["rows"], len(layout["group"])
    places, tokens = (rows[rows >= 0],), (rows >= 0).nonzero()[:, 0]
    out = x.new_zeros(length, x.shape[1]).index_put(places, x[tokens])
    return out, weights.new_zeros(length).index_put(places, weights[rows >= 0])


def unpermute(x, rows, weights):
    return (torch.where((rows >= 0)[..., None], x[rows], 0) * weights[..., None]).sum(1)


def by_row(trial, layout, *shape, dtype=None):
    """Random rows, but NaN in the padding."""
    x = trial.random(len(layout["group"]), *shape, dtype=dtype)
    x[layout["group"] < 0] = math.nan
    return x


def test_moe_permute(trial, routing):
    experts, layout = routing
    x, weights = trial.random(TOKENS, WIDTH), torch.rand(TOKENS, K)
    out, scale = permute(x, weights, layout)
    wanted = layout | {"out": out, "scale": scale}
    trial.check("moe_permute", wanted, x=x, experts=experts, weights=weights, num_experts=EXPERTS)


def test_moe_permute_bwd(trial, routing):
    _, layout = routing
    inputs = leaf(torch.zeros(TOKENS, WIDTH)), leaf(torch.zeros(TOKENS, K))
    dout, dscale = by_row(trial, layout, WIDTH), by_row(trial, layout, dtype=F32)
    dx, dweights = torch.autograd.grad(
        permute(*inputs, layout), inputs, (dout.double(), dscale.double())
    )
    wanted = {"dx": dx, "dweights": dweights.float()}
    trial.check("moe_permute_bwd", wanted, dout=dout, rows=layout["rows"], dscale=dscale)


@pytest.mark.parametrize("weighted", [False, True])
def test_moe_unpermute_and_its_gradients(trial, routing, weighted):
    _, layout = routing
    x, dout = by_row(trial, layout, WIDTH), trial.random(TOKENS, WIDTH)
    weights = torch.rand(TOKENS, K) if weighted else torch.ones(TOKENS, K)
    given = {"x": x, "rows": layout["rows"], "weights": weights if weighted else None}
    inputs = leaf(x), leaf(weights)
    out = unpermute(inputs[0], layout["rows"], inputs[1])
    dx, dweights = torch.autograd.grad(out, inputs, dout.double())
    trial.check("moe_unpermute", out, **given)
    wanted = {"dx": dx, "dweights": dweights}
    trial.check("moe_unpermute_bwd", wanted, dtypes={"dweights": F32}, dout=dout, **given)


@BOTH_NORMS
def test_fused_moe(trial, renormalize):
    x, gate = trial.random(11, 24), trial.random(11, 5, dtype=F32)
    w1, w2 = trial.random(5, 2 * 16, 24, spread=0.1), trial.random(5, 24, 16, spread=0.2)
    wanted = expert_layer(x.double(), gate.double(), w1.double(), w2.double(), 2, renormalize)
    # A device rounds the gates, the values, the activations and each expert's output.
    trial.check(
        "fused_moe",
        wanted,
        slack=4 * torch.finfo(trial.dtype).eps / 2 * wanted.abs().amax(-1, keepdim=True),
        **{"x": x, "gate": gate, "w1": w1, "w2": w2, "k": 2, "renormalize": renormalize},
    )
