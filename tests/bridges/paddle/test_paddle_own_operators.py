"""The operators of devplug that `paddle_devplug` offers."""

import numpy as np
import paddle
import paddle_devplug
import pytest
from numpy.testing import assert_allclose
from paddle_runtime_support import host_calls

TOLERANCES = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


@pytest.fixture
def on_device(device):
    paddle.set_device(device)
    before = host_calls(device)
    yield
    assert host_calls(device) == before


def gated(x, y=None, bias=None):
    x = x if bias is None else x + bias
    gates, values = paddle.chunk(x, 2, axis=-1) if y is None else (x, y)
    return gates * paddle.nn.functional.sigmoid(gates) * values


def gated_and_scaled(x, scale):
    return gated(x) * scale.reshape([-1, 1])


def assert_follows(function, reference, shapes, dtypes):
    """Compares the result and the gradients with those of `reference` on the CPU, in float64."""
    random = np.random.default_rng(0)
    device = paddle.get_device()

    def draw(shape):  # Exact in every dtype.
        return random.integers(-32, 32, shape) / 16

    def run(function, place, dtypes):
        paddle.set_device("cpu")
        inputs = {
            name: paddle.to_tensor(values[name]).astype(dtype).to(place).detach()
            for name, dtype in zip(shapes, dtypes, strict=True)
        }
        for tensor in inputs.values():
            tensor.stop_gradient = False
        paddle.set_device(place)
        result = function(**inputs)
        values.setdefault("dout", draw(result.shape))
        result.backward(paddle.to_tensor(values["dout"], place="cpu").astype(dtypes[0]).to(place))
        assert [tensor.grad.dtype for tensor in inputs.values()] == [
            tensor.dtype for tensor in inputs.values()
        ]
        found = [tensor.cpu() for tensor in [result, *(each.grad for each in inputs.values())]]
        paddle.set_device("cpu")
        return [tensor.astype("float64").numpy() for tensor in found]

    values = {name: draw(shape) for name, shape in shapes.items()}
    expected = run(reference, "cpu", ["float64"] * len(shapes))
    for found, wanted in zip(run(function, device, dtypes), expected, strict=True):
        tolerance = TOLERANCES[dtypes[0]]
        assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "shapes",
    [{"x": (2, 3, 10)}, {"x": (3, 5), "y": (3, 5)}, {"x": (2, 10), "bias": (10,)}],
    ids=",".join,
)
def test_swiglu(on_device, shapes, dtype):
    assert_follows(paddle_devplug.swiglu, gated, shapes, [dtype] * len(shapes))


@pytest.mark.parametrize(
    "dtypes", [("float32",) * 2, ("float16",) * 2, ("bfloat16", "float32")], ids=",".join
)
@pytest.mark.parametrize("scale", [(3,), (3, 1)], ids=str)
def test_fused_swiglu_scale(on_device, scale, dtypes):
    shapes = {"x": (3, 10), "scale": scale}
    assert_follows(paddle_devplug.fused_swiglu_scale, gated_and_scaled, shapes, dtypes)


def scale_twice(x, scale):
    return paddle_devplug.fused_swiglu_scale(paddle_devplug.fused_swiglu_scale(x, scale), scale)


def test_fused_swiglu_scale_in_a_program(on_device):
    specs = [paddle.static.InputSpec(shape, stop_gradient=False) for shape in ([-1, 8], [-1])]
    assert_follows(
        paddle.jit.to_static(scale_twice, specs, full_graph=True),
        lambda x, scale: gated_and_scaled(gated_and_scaled(x, scale), scale),
        {"x": (3, 8), "scale": (3,)},
        ["float32"] * 2,
    )


def test_the_known_answer_of_fused_swiglu_scale(on_device):
    x = paddle.to_tensor([[1.0, 2.0]], stop_gradient=False)
    scale = paddle.to_tensor([0.5], stop_gradient=False)
    result = paddle_devplug.fused_swiglu_scale(x, scale)
    result.backward(paddle.to_tensor([[1.0]]))
    assert_allclose(result.numpy(), [[0.731059]], atol=1e-6)
    assert_allclose(x.grad.numpy(), [[0.927671, 0.365529]], atol=1e-6)
    assert_allclose(scale.grad.numpy(), [1.462117], atol=1e-6)


def test_fused_swiglu_scale_of_a_view_and_of_no_rows(device):
    values = np.arange(24, dtype="float32").reshape(6, 4) / 8
    expected = gated(paddle.to_tensor(values).T).numpy()
    paddle.set_device(device)
    x, scale = paddle.to_tensor(values).T, paddle.to_tensor([1.0] * 4)
    assert_allclose(paddle_devplug.fused_swiglu_scale(x, scale).numpy(), expected, rtol=1e-5)
    assert paddle_devplug.fused_swiglu_scale(paddle.empty([0, 6]), paddle.empty([0])).shape == [
        0,
        3,
    ]


def test_bad_arguments_are_named(device):
    paddle.set_device(device)
    x, scale = paddle.empty([2, 4]), paddle.empty([2])
    with pytest.raises(ValueError, match="fused_swiglu_scale.*scale"):
        paddle_devplug.fused_swiglu_scale(x, paddle.empty([3]))
    with pytest.raises(ValueError, match="one devplug device.*cpu"):
        paddle_devplug.fused_swiglu_scale(x, scale.cpu())
    with pytest.raises(ValueError, match="no complex64"):
        paddle_devplug.fused_swiglu_scale(paddle.empty([2, 4], "complex64"), scale)


def batch(lengths, encoder, inputs=4, drafts=4, shape=(-1,)):
    rows = np.arange(1, len(lengths) + 1)[:, None]
    seq_lens, seq_lens_encoder = (
        paddle.to_tensor(np.array(each, "int32").reshape(shape)) for each in (lengths, encoder)
    )
    input_ids = paddle.to_tensor(100 * rows + np.arange(inputs))
    draft_tokens = paddle.to_tensor(10 * rows + np.arange(drafts))
    return input_ids, seq_lens, draft_tokens, seq_lens_encoder, seq_lens


def pack_five(ids, lengths, drafts, encoder, decoder):
    return list(paddle_devplug.speculate_pre_process(5, ids, lengths, drafts, encoder, decoder))


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)], ids=["vectors", "columns"])
@pytest.mark.parametrize("mode", ["eager", "to_static"])
def test_speculate_pre_process(on_device, mode, shape):
    pack = pack_five if mode == "eager" else paddle.jit.to_static(pack_five, full_graph=True)
    results = pack(*batch([3, 2], [0, 5], shape=shape))
    assert [result.dtype for result in results] == [paddle.int64] + [paddle.int32] * 6
    assert [result.tolist() for result in results] == [
        [10, 11, 12, 200, 201],
        [0, 0, 0, 1, 1],
        [0, 3, 5],
        [0, 3, 5],
        [0, 3, 4],
        [0, 0, 0, 1, -1],
        [4],
    ]


@pytest.mark.parametrize(
    "lengths, sums", [([0, 1, 5, 4, 1, 8], [0, 0, 1, 2, 6, 7, 15]), ([0] * 6, [0] * 7)], ids=str
)
def test_the_output_lengths_of_speculate_pre_process(on_device, lengths, sums):
    tensors = batch(lengths, [0, 0, 3, 0, 2, 0], inputs=16, drafts=8)
    result = paddle_devplug.speculate_pre_process(sum(lengths), *tensors[:4], None)
    assert result.cu_seq_lens_q_output.tolist() == sums
    assert result.ids_remove_padding.shape == [sum(lengths)]


@pytest.mark.parametrize("wait", ["numpy", "synchronize"])
def test_a_fault_on_the_device_is_raised_once_with_devplugs_message(on_device, wait):
    tensors = batch([3, 2], [0, 5])
    result = paddle_devplug.speculate_pre_process(4, *tensors)
    with pytest.raises(IndexError, match="speculate_pre_process"):
        result.cu_seqlens_q.numpy() if wait == "numpy" else paddle.device.synchronize()
    assert paddle_devplug.speculate_pre_process(5, *tensors).cu_seqlens_q.tolist() == [0, 3, 5]
