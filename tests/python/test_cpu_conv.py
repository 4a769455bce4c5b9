"""The cpu plugin's convolutions at sizes that it cuts into blocks, with and without oneDNN.

Sums of small integers are exact in any order, so every result must equal PyTorch's, rounded once.
Each scenario runs in a process of its own, as in test_cpu.py.
"""

import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import binding
import test_cpu
from test_cpu import DTYPES, integers

FUSED = "fused_conv2d_add_act"
run = test_cpu.run


@dataclass
class Layer:
    channels: int
    filters: int
    taps: int
    side: int
    stride: int = 1
    groups: int = 1
    images: int = 2

    @property
    def attributes(self):
        return {"strides": [self.stride], "paddings": [self.taps // 2], "groups": self.groups}

    def image(self, dtype):
        return integers(self.images, self.channels, self.side, self.side + 1, dtype=dtype)

    def weight(self, dtype):
        shape = self.filters, self.channels // self.groups, self.taps, self.taps
        return integers(*shape, dtype=dtype)

    def convolve(self, x, weight):
        """In f64, where PyTorch uses no oneDNN, and padding is multiplied like the rest."""
        geometry = self.stride, self.taps // 2, 1, self.groups
        return functional.conv2d(x.double(), weight.double(), None, *geometry)


NARROW = Layer(16, 24, 3, 33)
WIDE = Layer(272, 300, 1, 15)
LAYERS = (
    NARROW,
    WIDE,
    Layer(3, 40, 7, 45, stride=2),
    Layer(150, 130, 3, 9, images=5),  # deeper than a block, with taps that straddle two
    Layer(1100, 330, 1, 1, images=1),
    Layer(48, 80, 3, 20, stride=2, groups=2),
    Layer(117, 117, 5, 28, groups=117),
    Layer(92, 92, 3, 12, groups=23),
    Layer(45, 90, 3, 12, stride=2, groups=45),
)


def last(tensor):
    return tensor.contiguous(memory_format=torch.channels_last)


def assert_exact(ours, expected, *context):
    message = f"{context}, {ours.dtype}: {{}}".format
    expected = expected.to(ours.dtype)
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True, msg=message)


def is_for_onednn(device, op, call):
    route, why = device.route(op, **call)
    assert route == "native", why
    return "kernel oneDNN takes it" in why


def check_fused(device, stream, layer, dtype, layout=last, packed=False):
    """NaN and infinity stay within their windows and pass relu. Returns whether oneDNN ran."""
    x, weight = layout(layer.image(dtype)), layout(layer.weight(dtype))
    x[0, 0, 0, 0], x[-1, -1, -1, -1] = torch.nan, torch.inf
    sums, bias = layer.convolve(x, weight), integers(layer.filters, dtype=dtype)
    out = layout(integers(*sums.shape, dtype=dtype))
    expected = (sums + bias[:, None, None] + out).relu()
    call = {"x": x, "weight": weight, "bias": bias, "out": out, **layer.attributes}
    if packed:
        call["weight"] = stream.pack("conv2d", "weight", **call)
    call |= {"residual": out, "activation": "relu"}
    stream.call(FUSED, **call)
    assert_exact(out, expected, layer, packed)
    return is_for_onednn(device, FUSED, call)


def check_gradients(device, stream, layer, dtype, layout=last):
    x, weight = layout(layer.image(dtype)), layout(layer.weight(dtype))
    leaves = [tensor.double().requires_grad_() for tensor in (x, weight)]
    out = layer.convolve(*leaves)
    dout = layout(integers(*out.shape, dtype=dtype))
    expected = [*torch.autograd.grad(out, leaves, dout.double()), dout.double().sum((0, 2, 3))]
    results = {"dx": x, "dweight": weight, "dbias": dout[0, :, 0, 0]}
    results = {name: torch.full_like(like, torch.nan) for name, like in results.items()}
    call = {"dout": dout, "x": x, "weight": weight, **results, **layer.attributes}
    stream.call("conv2d_bwd", **call)
    for (name, ours), theirs in zip(results.items(), expected, strict=True):
        assert_exact(ours, theirs, layer, name)
    return is_for_onednn(device, "conv2d_bwd", call)


def check_transposed(device, stream, dtype):
    x, weight = integers(2, 24, 5, 9, 12, dtype=dtype), integers(24, 20, 2, 3, 4, dtype=dtype)
    bias = integers(20, dtype=dtype)
    geometry = {"strides": [1, 2, 2], "paddings": [0, 1, 1], "output_paddings": [0, 1, 0]}
    wide = (tensor.double() for tensor in (x, weight, bias))
    expected = functional.conv_transpose3d(*wide, *geometry.values())
    out = torch.full(expected.shape, torch.nan, dtype=dtype)
    call = {"x": x, "weight": weight, "bias": bias, "out": out, **geometry}
    stream.call("conv_transpose", **call)
    assert_exact(out, expected)
    return is_for_onednn(device, "conv_transpose", call)


def blocks(device, stream):
    for number, dtype in enumerate(DTYPES):
        for index, layer in enumerate(LAYERS):
            layout = last if (index + number) % 3 else torch.Tensor.contiguous
            check_fused(device, stream, layer, dtype, layout)
            check_fused(device, stream, layer, dtype, packed=True)
            check_gradients(device, stream, layer, dtype, layout)
        check_transposed(device, stream, dtype)


def choice(device, stream):
    present = device.properties()["onednn"][0].isdigit()
    assert not check_fused(device, stream, WIDE, torch.float32)
    assert not check_fused(device, stream, NARROW, torch.float16)
    assert "libdnnl" not in Path("/proc/self/maps").read_text()
    for packed in (False, True):
        assert check_fused(device, stream, NARROW, torch.float32, packed=packed) == present
    assert check_gradients(device, stream, NARROW, torch.float32) == present
    assert check_transposed(device, stream, torch.float32) == present
    if device.properties()["isa"] == "amx":
        assert check_fused(device, stream, Layer(32, 32, 3, 33), torch.bfloat16) == present
    # One image cannot be shared among threads by oneDNN.
    assert not check_fused(device, stream, Layer(16, 24, 3, 48, images=1), torch.float32)

    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    signal.alarm(60)
    with device.library.open("cpu") as reopened, reopened.stream() as own:
        assert check_fused(reopened, own, NARROW, torch.float32) == present
    os._exit(0)


def parts(device, stream):
    """A batch of over 64 MiB in the other layout is copied a few images at a time."""
    x, weight = integers(7, 4, 800, 800), integers(4, 4, 1, 1)
    out = x.flip(0)
    expected = torch.einsum("nchw,oc->nohw", x, weight.flatten(1)) + out
    stream.call(FUSED, x=x, weight=weight, residual=out, out=out)
    assert torch.equal(out, expected)


def packing(device, stream):
    layer = Layer(32, 96, 3, 4)
    x, weight = layer.image(torch.float32), layer.weight(torch.float32)
    out = layer.convolve(x, weight).float()
    packed = stream.pack("conv2d", "weight", x=x, weight=weight, out=out, **layer.attributes)
    assert packed.layout != 0
    for images, side in ((1, 1), (3, 7), (2, 40)):
        x = last(integers(images, 32, side, side))
        out = last(torch.empty(images, 96, side, side))
        for op in ("conv2d", FUSED):
            stream.call(op, x=x, weight=packed, out=out.fill_(torch.nan), **layer.attributes)
            assert_exact(out, layer.convolve(x, weight), op)
    with pytest.raises(binding.Error, match="another number of groups"):
        stream.call(
            "conv2d", x=x.repeat(1, 2, 1, 1), weight=packed, out=out, paddings=[1], groups=2
        )


# Only the processor's own choice of instructions brings oneDNN in.
@pytest.mark.parametrize(("isa", "count"), [("generic", 2), ("avx2", 3), ("amx", 16), ("", 1)])
def test_large_convolutions_are_exact(run, isa, count):
    run(blocks, isa=isa, threads=count)


@pytest.mark.parametrize("setting", ["", "off"])
def test_onednn_gets_the_shapes_where_it_is_faster(run, library, missing, setting):
    with library.open("cpu") as device:
        found = device.properties()["onednn"]
    if setting != "off" and not found[0].isdigit():
        missing(f"the cpu plugin finds no oneDNN: {found}")
    run(choice, onednn=setting, threads=2)


def test_a_large_batch_goes_in_parts(run):
    run(parts)


def test_a_packed_weight_serves_both_operators_at_any_size(run):
    run(packing)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with binding.Library().open("cpu") as cpu, cpu.stream() as cpu_stream:
        globals()[sys.argv[1]](cpu, cpu_stream)
