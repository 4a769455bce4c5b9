"""Compares an operator's results with PyTorch's in f64, and checks its refusals.

A reference must be within half a unit in the last place: it rounds once. A device may add the
error of f32 arithmetic.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F

from binding import Error, Stream

BF16, F32, F64 = torch.bfloat16, torch.float32, torch.float64
I32, I64 = torch.int32, torch.int64
# Of an element's size plus the root mean square of all.
REFERENCE_ERROR, DEVICE_ERROR = 2**-44, 2**-19


ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": F.relu,
    "relu6": F.relu6,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}


def padded(x):
    """Rows with gaps between them, from an odd offset."""
    return x.new_zeros((*x.shape[:-1], x.shape[-1] + 3))[..., 1:-2]


def transposed(x):
    return x.new_zeros(x.shape[::-1]).permute(*reversed(range(x.dim())))


def stepped(x):
    return x.new_zeros([2 * n for n in x.shape])[(slice(1, None, 2),) * x.dim()]


def half_unit(values, dtype):
    info = torch.finfo(dtype)
    return torch.exp2(values.abs().clamp_min(info.smallest_normal).log2().floor()) * info.eps / 2


@dataclass
class Trial:
    stream: Stream
    is_reference: bool
    dtype: torch.dtype
    layout: Callable

    def random(self, *shape, spread=2.0, dtype=None):
        return (torch.randn(shape) * spread).to(dtype or self.dtype)

    def arrange(self, x):
        """The same values in this test's layout. What broadcasts keeps its strides of 0."""
        if not isinstance(x, torch.Tensor) or x.dim() == 0 or 0 in x.stride():
            return x
        return self.layout(x).copy_(x)

    def check(self, op, expected, /, dtypes=None, slack=0.0, **arguments):
        """`expected` holds f64 or integers. Outputs that it does not name are left out."""
        if isinstance(expected, torch.Tensor):
            expected = {"out": expected}
        arguments = {name: self.arrange(value) for name, value in arguments.items()}
        for name, output in self.stream.library.infer(op, **arguments).items():
            poisoned = torch.full_like(output, 77, device="cpu")
            arguments[name] = self.arrange(poisoned) if name in expected else None
        results = self.stream.run(op, **arguments)
        assert results.keys() == expected.keys()
        for name, wanted in expected.items():
            dtype = (dtypes or {}).get(name, self.dtype if wanted.dtype == F64 else wanted.dtype)
            assert (results[name].dtype, results[name].shape) == (dtype, wanted.shape), name
            if wanted.dtype == F64:
                self.assert_rounded(name, results[name], wanted.detach(), slack)
            else:
                torch.testing.assert_close(results[name], wanted, rtol=0, atol=0, equal_nan=True)

    def assert_rounded(self, name, actual, wanted, slack):
        finite = wanted.isfinite()
        torch.testing.assert_close(actual.double()[~finite], wanted[~finite], equal_nan=True)
        size = wanted.abs() + wanted[finite].square().mean().sqrt()
        error = REFERENCE_ERROR * size if self.is_reference else DEVICE_ERROR * size + slack
        limit = half_unit(wanted.abs() + error, actual.dtype) + error
        wrong = finite & ~((actual.double() - wanted).abs() <= limit)
        assert not wrong.any(), (
            f"{name}{wrong.nonzero()[0].tolist()} is {actual[wrong][0].item()}, "
            f"not {wanted[wrong][0].item()}; {int(wrong.sum())} of {wrong.numel()} are wrong"
        )


SETTINGS = {
    "f32": (F32, torch.empty_like),
    "f16-transposed": (torch.float16, transposed),
    "bf16-padded": (BF16, padded),
}


@pytest.fixture(params=SETTINGS.values(), ids=SETTINGS)
def trial(request, either_device, either_stream):
    return Trial(either_stream, either_device.id == "ref:0", *request.param)


def leaf(x):
    return x.double().requires_grad_()


def wide(x):
    return None if x is None else x.double()


def swiglu(x):
    gate, value = x.chunk(2, -1)
    return F.silu(gate) * value


def f32(*shape):
    return torch.ones(shape)


def f16(*shape):
    return torch.ones(shape, dtype=torch.float16)


def i32(*values):
    return torch.tensor(values, dtype=torch.int32)


def i64(*values):
    return torch.tensor(values, dtype=torch.int64)


def each(table):
    names = [f"{op}-{'-'.join(change)}" for op, change, _ in table]
    return pytest.mark.parametrize(("op", "change", "words"), table, ids=names)


def assert_fails(stream, op, sound, change, words, statuses):
    with pytest.raises(Error) as caught:
        stream.run(op, **(sound | change))
    assert caught.value.status in statuses
    assert re.search(".*".join(map(re.escape, [op, *words.split()])), str(caught.value))
    # The failure was the change's, and has not stayed on the stream.
    stream.run(op, **sound)
