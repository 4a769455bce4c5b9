"""The operators that make and join tensors, against NumPy and PyTorch."""

import numpy as np
import pytest
import torch

from binding import Error

DTYPES = [torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.float32, torch.float64]


def sample(dtype, *shape):
    return (torch.randn(shape) * 20).to(dtype)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_full_and_eye(either_stream, dtype):
    out = either_stream.run("full", value=1, shape=[3, 50], dtype=dtype)["out"]
    assert_same(out, torch.ones(3, 50, dtype=dtype))
    for rows, columns, k in [(5, None, 0), (4, 32, 30), (33, 16, -20), (3, 3, 3), (3, 3, -(2**63))]:
        out = either_stream.run("eye", n_rows=rows, n_cols=columns, k=k, dtype=dtype)["out"]
        assert_same(out, torch.from_numpy(np.eye(rows, columns, max(k, -99))).to(dtype))


def test_full_keeps_every_bit_of_an_integer(either_stream):
    out = either_stream.run("full", value=2**62 + 1, shape=[40], dtype=torch.int64)["out"]
    assert out.tolist() == [2**62 + 1] * 40


@pytest.mark.parametrize(
    ("start", "stop", "step", "dtype"),
    [
        (0, 1000, 1, torch.int64),
        (2**53 - 1, -(2**53) + 1, -(2**50) - 1, torch.int64),
        (255, -1, -5, torch.uint8),
        (3, 3, 1, torch.int32),
        (-1, 1, 0.1, torch.float64),
        (1, 1.3, 0.1, torch.float32),
        (0, 600, 0.5, torch.bfloat16),
    ],
)
def test_arange(either_stream, start, stop, step, dtype):
    out = either_stream.run("arange", start=start, stop=stop, step=step, dtype=dtype)["out"]
    expected = torch.from_numpy(np.arange(start, stop, step)).to(dtype)
    if dtype in (torch.float32, torch.float64):
        torch.testing.assert_close(out, expected, rtol=0, atol=4 * torch.finfo(dtype).eps)
    else:
        assert_same(out, expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("op", ["tril", "triu"])
def test_triangles(either_stream, op, dtype):
    x = sample(dtype, 2, 19, 32)
    for k in (0, 3, -5, 31, -19, 2**63 - 1):
        for view in (x, x.mT):
            out = either_stream.run(op, x=view, k=k, out=torch.ones_like(view))["out"]
            assert_same(out, getattr(torch, op)(view, min(k, 99)))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_concat(either_stream, dtype, axis):
    parts = [sample(dtype, n, 4, 4).movedim(0, axis) for n in (3, 1, 0, 16, 2, 5, 1, 4)]
    names = ["x", "y", *(f"x{i}" for i in range(2, 8))]
    out = either_stream.run("concat", axis=axis, **dict(zip(names, parts, strict=True)))["out"]
    assert_same(out, torch.cat(parts, axis))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)
def test_copy_of_every_permutation(stream, dtype):
    x = torch.randint(0, 2**62, (3, 48, 5, 80)).to(dtype)
    for order in np.ndindex(4, 4, 4, 4):
        if len(set(order)) == 4:
            assert_same(stream.run("copy", x=x.permute(order))["out"], x.permute(order))


def test_outputs_larger_than_the_cache(stream):
    x = torch.randn(2048, 2112)
    assert_same(stream.run("copy", x=x.T)["out"], x.T)
    assert_same(stream.run("concat", x=x, y=x[:, :64], axis=1)["out"], torch.cat([x, x[:, :64]], 1))
    assert (stream.run("full", value=1.5, shape=x.shape, dtype=x.dtype)["out"] == 1.5).all()


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("arange", {"stop": 3, "step": 0, "dtype": torch.float32}, "step not 0"),
        ("arange", {"stop": float("nan"), "dtype": torch.float32}, "must be finite"),
        ("arange", {"stop": 3, "step": 0.5, "dtype": torch.int32}, "step is 0.5"),
        ("arange", {"stop": 2**53 + 1, "dtype": torch.int64}, "below 2\\^53"),
        ("arange", {"stop": 257, "dtype": torch.uint8}, "256, which u8 cannot hold"),
        ("arange", {"stop": 1e300, "dtype": torch.float32}, "size of out overflows"),
        ("eye", {"n_rows": 2, "n_cols": -1, "dtype": torch.float32}, "n_cols is negative"),
        ("tril", {"x": torch.ones(3)}, "rank must be at least 2"),
        ("concat", {"x": torch.ones(2, 3), "y": torch.ones(2, 4)}, r"y has shape \[2, 4\]"),
        ("concat", {"x": torch.ones(2, 3), "y": torch.ones(3)}, r"y has shape \[3\]"),
        ("concat", {"x": torch.ones(2), "y": torch.ones(2).half()}, "y has dtype f16"),
        ("concat", {"x": torch.ones(()), "y": torch.ones(())}, "axis 0 is out of range"),
    ],
)
def test_refusals(library, op, arguments, message):
    with pytest.raises(Error, match=message):
        library.infer(op, **arguments)
