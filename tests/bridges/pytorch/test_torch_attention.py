"""Fused attention, and torch.nn's layers on top of it, against the CPU."""

import pytest
import torch
import torch.nn.functional as F
from layer_support import assert_like_cpu, operators_in, placed
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = pytest.mark.usefixtures("no_fallback")

FUSED = "aten::_scaled_dot_product_fused_attention_overrideable"
MATH = "aten::_scaled_dot_product_attention_math"


def heads(queries=5, keys=5, key_heads=4, depth=8):
    torch.manual_seed(0)
    shapes = [(4, queries, 8), (key_heads, keys, 8), (key_heads, keys, depth)]
    return [torch.randn(2, *shape) for shape in shapes]


def masks(queries, keys):
    visible = torch.rand(2, 1, queries, keys, generator=torch.Generator().manual_seed(1)) > 0.4
    visible[0, 0, -1] = False
    return {"none": None, "bool": visible, "float": torch.randn(queries, keys)}


def attention_by_hand(q, k, v, mask, causal):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    logits = 0.3 * q @ k.mT
    if mask is not None:
        logits = logits.where(mask, -torch.inf) if mask.dtype == torch.bool else logits + mask
    if causal:
        logits = logits.where(torch.ones(logits.shape[-2:], dtype=torch.bool).tril(), -torch.inf)
    sees = logits.isfinite().any(-1, keepdim=True)
    return (logits.where(sees, 0).softmax(-1) * sees) @ v


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mask_kind", ["none", "bool", "float"])
@pytest.mark.parametrize("queries, keys, key_heads", [(5, 5, 4), (3, 7, 2), (7, 3, 1), (1, 6, 2)])
def test_fused_attention_and_its_gradient(device, queries, keys, key_heads, mask_kind, causal):
    inputs = heads(queries, keys, key_heads, depth=12)
    mask = masks(queries, keys)[mask_kind]

    def attend(q, k, v):
        if q.is_cpu:
            return attention_by_hand(q, k, v, mask, causal)
        own = mask if mask is None else mask.to(device)
        if causal and mask is not None:  # newer releases refuse the two together in F
            fused = torch.ops.aten._scaled_dot_product_fused_attention_overrideable
            return fused(q, k, v, own, is_causal=True, scale=0.3)[0]
        with sdpa_kernel(SDPBackend.OVERRIDEABLE):
            return F.scaled_dot_product_attention(
                q, k, v, own, is_causal=causal, scale=0.3, enable_gqa=True
            )

    assert_like_cpu(device, attend, *inputs)


def test_heads_that_were_split_by_a_view_need_no_copy(device):
    q, k, v = (placed(torch.randn(2, 5, n, 8), device) for n in (4, 2, 2))
    dout = torch.randn(2, 5, 4, 8).to(device)

    def work():
        split = [x.transpose(1, 2) for x in (q, k, v)]
        out = F.scaled_dot_product_attention(*split, is_causal=True, enable_gqa=True)
        assert out.transpose(1, 2).is_contiguous()
        gradients = torch.autograd.grad(out.transpose(1, 2), (q, k, v), dout)
        assert all(x.is_contiguous() for x in gradients)

    called = operators_in(work)
    assert {FUSED, f"{FUSED}_backward"} <= called
    assert not called & {"aten::copy_", "aten::repeat_interleave"}


def test_a_mask_gets_its_gradient_from_the_math_path(device):
    assert_like_cpu(device, F.scaled_dot_product_attention, *heads(), torch.randn(4, 5, 5))


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:.*torch.jit.script")
def test_torch_func_takes_the_math_path(device):
    def transformed(q, k, v):
        def attend(q):
            if q.is_cpu:
                return attention_by_hand(q, k, v, None, False)
            return F.scaled_dot_product_attention(q, k, v, scale=0.3)

        gradient = torch.func.grad(lambda q: attend(q).sin().sum())
        return torch.func.vmap(gradient)(torch.stack([q, -q])), torch.func.jvp(attend, (q,), (k,))

    assert_like_cpu(device, transformed, *heads(), order=0)


@pytest.mark.full
def test_a_traced_graph_keeps_the_fused_operators(device):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    assert_like_cpu(device, lambda *x: (attend if x[0].is_cpu else compiled)(*x), *heads())
    inputs = [placed(x, device) for x in heads()]
    assert f"{FUSED}_backward" in operators_in(compiled(*inputs).sum().backward)


def test_dropout_takes_the_math_path(device):
    q = torch.zeros(1, 1, 64, 8).to(device)
    values = torch.eye(64).view(1, 1, 64, 64).to(device)
    weights = F.scaled_dot_product_attention(q, q, values, dropout_p=0.25).cpu()
    torch.testing.assert_close(weights.unique(), torch.tensor([0, 1 / 64 / 0.75]))
    assert (weights == 0).float().mean().item() == pytest.approx(0.25, abs=0.04)


def test_the_choice_of_back_ends_is_honoured(device):
    q, k, v = (x.to(device) for x in heads())
    for backend, wanted in [(SDPBackend.MATH, MATH), (SDPBackend.FLASH_ATTENTION, FUSED)]:
        with sdpa_kernel(backend):
            called = operators_in(lambda: F.scaled_dot_product_attention(q, k, v))
        assert called & {MATH, FUSED} == {wanted}
    assert torch._fused_sdp_choice(q, k, v) == SDPBackend.OVERRIDEABLE.value
    with sdpa_kernel(SDPBackend.OVERRIDEABLE), pytest.raises(RuntimeError, match="no dropout"):
        F.scaled_dot_product_attention(q, k, v, dropout_p=0.1)


def test_a_second_derivative_needs_the_math_path_as_on_cuda(device):
    with sdpa_kernel(SDPBackend.MATH):
        assert_like_cpu(device, F.scaled_dot_product_attention, *heads(), order=2)
    q, k, v = (placed(x, device) for x in heads())
    out = F.scaled_dot_product_attention(q, k, v)
    (dq,) = torch.autograd.grad(out.square().sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="derivative for .* is not implemented"):
        dq.sum().backward()


PADDING = torch.arange(5) >= torch.tensor([[5], [3]])
FUTURE = torch.ones(5, 5, dtype=torch.bool).triu(1)
LAYER_MASKS = {"none": (None, None), "padding": (PADDING, None), "both": (PADDING, FUTURE)}


def randomised(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return module


@pytest.mark.parametrize("training", [False, True], ids=["eval", "train"])
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("mask_kind", LAYER_MASKS)
def test_multihead_attention(device, mask_kind, need_weights, training):
    torch.manual_seed(0)
    module = randomised(nn.MultiheadAttention(16, 4, batch_first=True)).train(training)

    def attend(module, x, padding, mask):
        with torch.set_grad_enabled(training):
            return module(x, x, x, padding, need_weights, mask)

    inputs = (module, torch.randn(2, 5, 16), *LAYER_MASKS[mask_kind])
    assert_like_cpu(device, attend, *inputs, order=int(training))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor is True")
@pytest.mark.parametrize("training", [False, True], ids=["eval", "train"])
@pytest.mark.parametrize("norm_first, activation", [(False, "relu"), (True, "gelu")])
@pytest.mark.parametrize("mask_kind", LAYER_MASKS)
def test_transformer_encoder(device, mask_kind, norm_first, activation, training):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(
        16, 4, 24, 0, activation, batch_first=True, norm_first=norm_first
    )
    encoder = randomised(nn.TransformerEncoder(layer, 2))

    def encode(encoder, x, padding, mask):
        # The CPU's own fast path would leave zeros where the batch is padded.
        encoder.train(training or x.is_cpu)
        with torch.set_grad_enabled(training):
            return encoder(x, mask, padding)

    inputs = (encoder, torch.randn(2, 5, 16), *LAYER_MASKS[mask_kind])
    assert_like_cpu(device, encode, *inputs, order=int(training), tolerance=1e-4)


def test_an_encoder_that_insists_on_nested_tensors_is_told_what_to_change(device):
    layer = nn.TransformerEncoderLayer(16, 4, 24, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1, mask_check=False).eval().to(device)
    with torch.no_grad(), pytest.raises(NotImplementedError, match="enable_nested_tensor=False"):
        encoder(torch.zeros(2, 5, 16, device=device), src_key_padding_mask=PADDING.to(device))
