"""Shapes on both sides of each choice that sdk/gpu makes for matmul and paged_attention.

They are too large for the references to be quick, so PyTorch in f64 gives the expected values.
"""

import itertools

import pytest
import torch
import torch.nn.functional as F

from binding import Error, Status
from paged_support import Layout, paged_batch, paged_result

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def only_on_gpus(device):
    if "compute_units" not in device.properties():
        pytest.skip("needs a device whose kernels are those of sdk/gpu")


def assert_rounded_once(out, expected):
    """Half a unit in the last place, and the error of sums in f32 of values near 1."""
    half_unit = torch.finfo(out.dtype).eps / 2
    torch.testing.assert_close(out.double(), expected, rtol=half_unit, atol=2e-5)


def shifted(tensor, offset):
    """The same values and strides, `offset` elements into their storage."""
    storage = torch.zeros(tensor.numel() + offset, dtype=tensor.dtype)
    return storage.as_strided(tensor.shape, tensor.stride(), offset).copy_(tensor)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((1, 9000), (9000, 136)),
        ((3, 1, 2048), (2048, 200)),
        ((2, 4, 512), (2, 512, 264)),
        ((5, 4096), (4096, 64)),
        ((2, 65, 136), (136, 72)),
        ((2, 3, 40, 96), (2, 3, 96, 56)),
        ((2, 1, 40, 96), (3, 96, 56)),
        ((40, 96), (6, 96, 56)),
        ((16, 14336), (14336, 256)),
        ((7, 4099), (4099, 67)),
        ((131, 77), (77, 113)),
        ((1100, 1024), (1024, 1)),
    ],
    ids=str,
)
def test_matmul(stream, a_shape, b_shape, dtype):
    a = torch.randn(a_shape).to(dtype)
    b = (torch.randn(b_shape) / b_shape[-2] ** 0.5).to(dtype)
    bias = torch.randn(b_shape[-1]).to(dtype)
    product = a.double() @ b.double()
    out = torch.zeros_like(product, dtype=dtype)
    a_flipped, b_flipped, out_flipped = (t.mT.contiguous().mT for t in (a, b, out))
    layouts = [
        (a, b, out, 0),
        (a, b_flipped, out, 0),
        (a_flipped, b, out, 0),
        (a, b_flipped, out_flipped, 0),
        (a, b_flipped, out, 1),
    ]
    endings = [
        (None, "identity", product),
        (bias, "identity", product + bias),
        (bias, "gelu", F.gelu(product + bias)),
    ]
    for (*tensors, offset), (added, activation, expected) in itertools.product(layouts, endings):
        arguments = dict(zip(["a", "b", "out", "bias"], [*tensors, added], strict=True))
        arguments = {k: shifted(v, offset) for k, v in arguments.items() if v is not None}
        print({name: tensor.stride() for name, tensor in arguments.items()}, offset, activation)
        result = stream.run("matmul", activation=activation, **arguments)["out"]
        assert_rounded_once(result, expected)


def attention_call(lengths, head_size, dtype, heads=(4, 2)):
    """The caches' strides differ, so that cuda's own kernels leave the call to those of sdk/gpu."""
    arguments = paged_batch(lengths, Layout(*heads, head_size, dtype=dtype), padding=3)
    arguments["v_cache"] = torch.stack([arguments["v_cache"]] * 2, 1)[:, 0]
    return arguments, paged_result(arguments, torch.float64)


BATCHES = {
    "split": [(1, 2500)],
    "split, one short": [(1, 3), (0, 9), (1, 1300)],
    "tiles": [(130, 130)],
    "tiles, mixed": [(70, 200), (1, 90), (0, 5), (64, 64), (40, 41)],
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("head_size", [40, 64, 128, 50, 320])
@pytest.mark.parametrize("batch", BATCHES)
def test_paged_attention(stream, batch, head_size, dtype):
    arguments, expected = attention_call(BATCHES[batch], head_size, dtype)
    assert_rounded_once(stream.run("paged_attention", **arguments)["out"], expected)


@pytest.mark.parametrize("heads", [(3, 3), (6, 2), (8, 1), (14, 2)], ids=str)
def test_paged_attention_in_groups(stream, heads):
    arguments, expected = attention_call([(2, 1500), (40, 50), (1, 9)], 64, torch.bfloat16, heads)
    assert_rounded_once(stream.run("paged_attention", **arguments)["out"], expected)


def test_paged_attention_of_more_sequences_than_a_block_has_threads(stream):
    lengths = [(index % 3 // 2, 1 + index % 7) for index in range(300)] + [(1, 2100)]
    arguments, expected = attention_call(lengths, 16, torch.float32, (2, 1))
    assert_rounded_once(stream.run("paged_attention", **arguments)["out"], expected)


@pytest.mark.parametrize("batch", ["split, one short", "tiles, mixed"])
@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("block_tables", (0, 0), 10**6),
        ("block_tables", (0, 0), -1),
        ("kv_lens", 0, 2**31 - 1),
        ("kv_lens", 0, 0),
        ("cu_seqlens_q", 0, -(2**31)),
        ("cu_seqlens_q", 1, 2**31 - 1),
        ("cu_seqlens_q", -1, -5),
    ],
)
def test_paged_attention_faults(stream, batch, name, place, value):
    arguments, _ = attention_call(BATCHES[batch], 64, torch.bfloat16)
    arguments[name][place] = value
    with pytest.raises(Error) as raised:
        stream.run("paged_attention", **arguments)
    assert raised.value.status == Status.BAD_DATA
