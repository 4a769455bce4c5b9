"""The indexing operators against NumPy and PyTorch, on `ref` and on the device under test."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from binding import Error

HALVES = [torch.float16, torch.bfloat16]


def indices_into(length, *shape):
    return torch.randint(-length, length, shape)


def whole_numbers(*shape, dtype=torch.float32):
    """Their sums are exact in f32, in any order."""
    return torch.randint(-100, 100, shape).to(dtype)


def assert_equal(actual, wanted):
    torch.testing.assert_close(actual, torch.as_tensor(wanted), rtol=0, atol=0)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(), (6,), (2, 3)])
def test_index_select(either_stream, axis, shape):
    x = torch.randn(4, 5, 8)
    indices = indices_into(x.shape[axis], *shape)
    out = either_stream.run("index_select", x=x, indices=indices, axis=axis)["out"]
    assert_equal(out, np.take(x.numpy(), indices.numpy(), axis))


ALONG = [((3, 4, 9), (3, 4, 5), -1), ((3, 9, 8), (1, 5, 1), 1), ((9, 1, 4), (5, 3, 4), 0)]


@pytest.mark.parametrize(("table", "shape", "axis"), ALONG)
def test_take_along_axis(either_stream, table, shape, axis):
    x, indices = torch.randn(table), indices_into(9, *shape)
    out = either_stream.run("take_along_axis", x=x, indices=indices, axis=axis)["out"]
    assert_equal(out, np.take_along_axis(x.numpy(), indices.numpy(), axis))


@pytest.mark.parametrize(("table", "shape", "axis"), ALONG[:2])
def test_put_along_axis(either_stream, table, shape, axis):
    x, values = torch.randn(table), torch.randn(shape)
    indices = torch.rand(shape).argsort(axis) * 2 - 9
    wanted = x.numpy().copy()
    np.put_along_axis(wanted, indices.numpy(), values.numpy(), axis)
    results = either_stream.run("put_along_axis", x=x, indices=indices, values=values, axis=axis)
    assert_equal(results["out"], wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, *HALVES])
class TestSums:
    """Each is rounded once, or wraps."""

    @staticmethod
    def wide(x):
        return x.double() if x.is_floating_point() else x.long()

    @pytest.mark.parametrize(("axis", "shape"), [(0, (300, 7, 64)), (2, (5, 7, 300))])
    def test_index_add(self, either_stream, dtype, axis, shape):
        x, source = whole_numbers(5, 7, 64, dtype=dtype), whole_numbers(*shape, dtype=dtype)
        indices = indices_into(5, 300)
        wanted = self.wide(x).index_add(axis, indices % x.shape[axis], self.wide(source), alpha=3)
        results = either_stream.run(
            "index_add", x=x, indices=indices, source=source, axis=axis, alpha=3
        )
        assert_equal(results["out"], wanted.to(dtype))

    @pytest.mark.parametrize("rows", [6, 9000])
    @pytest.mark.parametrize("keys", [1, 2])
    def test_index_put(self, either_stream, dtype, rows, keys):
        x = whole_numbers(rows, 5, dtype=dtype)
        indices = indices_into(5, 200, keys)
        values = whole_numbers(200, *x.shape[keys:], dtype=dtype)
        wanted = self.wide(x).index_put(indices.unbind(-1), self.wide(values), accumulate=True)
        results = either_stream.run(
            "index_put", x=x, indices=indices, values=values, accumulate=True
        )
        assert_equal(results["out"], wanted.to(dtype))

    def test_put_along_axis(self, either_stream, dtype):
        x, values = whole_numbers(4, 9, dtype=dtype), whole_numbers(4, 300, dtype=dtype)
        indices = indices_into(9, 4, 300)
        wanted = self.wide(x).scatter_add(1, indices % 9, self.wide(values))
        results = either_stream.run(
            "put_along_axis", x=x, indices=indices, values=values, accumulate=True
        )
        assert_equal(results["out"], wanted.to(dtype))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("shape", [(40,), (4000,), (9, 64)])
def test_a_scatter_keeps_the_bits_of_other_elements(either_stream, dtype, accumulate, shape):
    # Signalling NaNs in both dtypes, −0 and a subnormal number.
    patterns = torch.tensor([0x7F81, 0x7C01, -0x8000, 1], dtype=torch.int16)
    bits = patterns.repeat(np.prod(shape) // 4).reshape(shape)
    indices = torch.tensor([[2], [2], [5]])
    results = either_stream.run(
        "index_put", x=bits.view(dtype), indices=indices, values=1, accumulate=accumulate
    )
    others = [row for row in range(shape[0]) if row not in (2, 5)]
    assert_equal(results["out"].view(torch.int16)[others], bits[others])


def test_index_put_writes_bits_and_broadcasts(either_stream):
    x = torch.zeros(4, 5, 64, dtype=torch.int16)
    values = torch.arange(0x7C00, 0x7C40, dtype=torch.int16)
    indices = torch.tensor([[[0, -1]], [[-2, 3]]])
    results = either_stream.run(
        "index_put", x=x.view(torch.float16), indices=indices, values=values.view(torch.float16)
    )
    assert_equal(results["out"].view(torch.int16), x.index_put(indices.unbind(-1), values))


def test_one_of_several_values_wins(either_stream):
    values = torch.arange(1.0, 601).reshape(300, 2)
    indices = torch.ones(300, 1, dtype=torch.int64)
    out = either_stream.run("index_put", x=torch.zeros(2, 2), indices=indices, values=values)["out"]
    assert not out[0].any()
    assert (values == out[1]).any(0).all()


@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
@pytest.mark.parametrize("padding", [None, 2])
def test_embedding_bwd(either_stream, dtype, padding):
    x, dout = torch.randint(0, 7, (4, 50)), whole_numbers(4, 50, 64, dtype=dtype)
    weight = torch.zeros(9, 64, dtype=torch.float64, requires_grad=True)
    F.embedding(x, weight, padding).backward(dout.double())
    results = either_stream.run(
        "embedding_bwd", dout=dout, x=x, num_embeddings=9, padding_index=padding
    )
    assert_equal(results["dweight"], weight.grad.to(dtype))


def test_masked_select(either_stream):
    x, mask = torch.randn(3, 1, 700), torch.rand(5, 700) < 0.3
    wanted = x.masked_select(mask)
    results = either_stream.run("masked_select", x=x, mask=mask)
    assert_equal(results["count"], len(wanted))
    assert_equal(results["out"], F.pad(wanted, (0, 3 * 5 * 700 - len(wanted))))


@pytest.mark.parametrize("shape", [(), (9000,), (70, 130), (7, 11, 130)])
def test_nonzero(either_stream, shape):
    x = torch.randn(shape).round()
    results = either_stream.run("nonzero", x=x)
    wanted = x.nonzero()
    assert_equal(results["count"], len(wanted))
    assert_equal(results["out"][: len(wanted)], wanted)
    assert results["out"].shape == (x.numel(), x.dim())
    assert (results["out"][len(wanted) :] == -1).all()


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_repeat_interleave(either_stream, axis):
    x = torch.randn(8, 5).T
    out = either_stream.run("repeat_interleave", x=x, repeats=3, axis=axis)["out"]
    assert_equal(out, x.repeat_interleave(3, axis))
    counts = torch.randint(0, 7, (x.numel() if axis is None else x.shape[axis],))
    results = either_stream.run(
        "repeat_interleave", x=x, counts=counts, axis=axis, output_size=int(counts.sum())
    )
    assert_equal(results["out"], x.repeat_interleave(counts, axis))


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int64)


X = torch.zeros(3, 4)
REFUSALS = [
    ("index_select", {"indices": X}, "indices has dtype f32"),
    ("index_select", {"indices": zeros(2), "axis": 2}, "axis 2 is out of range"),
    ("index_select", {"indices": zeros(*[1] * 8)}, "rank above 8"),
    ("take_along_axis", {"indices": zeros(3)}, "rank must be 2"),
    ("take_along_axis", {"indices": zeros(2, 4)}, "do not broadcast on axis 0"),
    ("index_add", {"indices": zeros(2), "source": X}, r"must have \[2, 4\]"),
    ("index_add", {"indices": zeros(3), "source": X.half()}, "source has dtype f16"),
    ("index_put", {"indices": zeros(2, 3), "values": 1}, "rows of 3"),
    ("index_put", {"indices": zeros(1, 1), "values": X}, "does not broadcast"),
    ("index_put", {"x": X > 0, "indices": zeros(1), "values": 1, "accumulate": True}, "bool"),
    ("put_along_axis", {"indices": zeros(3, 4), "values": X.half()}, "values has dtype f16"),
    ("masked_select", {"mask": X}, "mask has dtype f32"),
    ("masked_select", {"mask": zeros(3) > 0}, "do not broadcast"),
    ("repeat_interleave", {}, "exactly one"),
    ("repeat_interleave", {"repeats": -1}, "negative"),
    ("repeat_interleave", {"repeats": 2, "output_size": 5}, "repeats gives 24"),
    ("repeat_interleave", {"counts": zeros(12)}, "needs output_size"),
    ("repeat_interleave", {"counts": zeros(4), "axis": 0, "output_size": 0}, r"must have \[3\]"),
    ("embedding_bwd", {"dout": X, "x": zeros(4), "num_embeddings": 2}, r"must have \[3\]"),
    ("embedding_bwd", {"dout": X, "x": zeros(3), "num_embeddings": -1}, "negative"),
    (
        "embedding_bwd",
        {"dout": X, "x": zeros(3), "num_embeddings": 2, "padding_index": 2},
        "padding_index is 2",
    ),
]


@pytest.mark.parametrize(("op", "arguments", "message"), REFUSALS)
def test_refusals(library, op, arguments, message):
    with pytest.raises(Error, match=message):
        library.infer(op, **({"x": X} | arguments))
