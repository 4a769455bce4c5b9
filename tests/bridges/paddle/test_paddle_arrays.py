"""devplug.ops and DLPack on Paddle's tensors, on its CPU and on the bridge's devices."""

import devplug
import numpy as np
import paddle
import pytest
from devplug import ops
from paddle_runtime_support import held, index_of

CARD = "devplug:2"  # discrete, whose streams can be held


def check_swiglu_scale(place, dtype):
    random = np.random.default_rng(0)
    x = paddle.to_tensor(random.standard_normal((65, 5), np.float32)).astype(dtype)
    scale = paddle.to_tensor(random.standard_normal(5, np.float32))
    result = ops.fused_swiglu_scale(x.to(place)[1:].T, scale.to(place))
    assert type(result) is paddle.Tensor and result.dtype == x.dtype
    assert str(result.place) == f"Place({place})"
    gate, up = np.split(x.astype("float64").numpy()[1:].T, 2, -1)
    expected = gate / (1 + np.exp(-gate)) * up * scale.numpy()[:, None]
    rounding = 2**-8 if dtype == "bfloat16" else 1e-5
    np.testing.assert_allclose(result.cpu().astype("float64").numpy(), expected, rtol=rounding)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_operator_gives_a_tensor_on_the_same_device(device, dtype):
    check_swiglu_scale(device, dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_operator_takes_cpu_tensors(dtype):
    check_swiglu_scale("cpu", dtype)


def test_results_stay_on_the_cpu_whatever_the_current_device():
    x = paddle.ones([2, 3])
    paddle.set_device(CARD)
    total = ops.sum(x)
    assert total.place.is_cpu_place() and total.shape == [] and total.item() == 6
    assert ops.exp(paddle.empty([0, 3], device="cpu")).shape == [0, 3]


def test_cpu_memory_is_shared_both_ways():
    x = paddle.ones([3, 2])
    shared = devplug.from_dlpack(x.T)
    ops.add(shared, shared, out=shared)
    back = paddle.from_dlpack(shared)
    assert back.data_ptr() == x.data_ptr() and back.tolist() == x.T.tolist() == [[2] * 3] * 2
    assert devplug.from_dlpack(x.__dlpack__()).address == x.data_ptr()


def test_device_memory_is_shared_after_the_work_on_it(device):
    x = paddle.ones([2]).to(device)
    shared = devplug.from_dlpack(ops.neg(x, out=x))
    assert (shared.device, shared.address) == (devplug.Device(index_of(device)), x.data_ptr())
    assert shared.tolist() == [-1, -1]


def test_a_call_runs_on_the_current_stream_and_keeps_its_input():
    paddle.set_device(CARD)
    card, x = devplug.Device(index_of(CARD)), paddle.to_tensor([1.0])
    paddle.device.synchronize()
    stream = paddle.device.Stream(paddle.CustomPlace("devplug", index_of(CARD)))
    with paddle.device.stream_guard(stream), held(CARD):
        y = ops.neg(x)
        card.synchronize()
        event = stream.record_event()  # kept, since Paddle waits for an event that it destroys
        assert not event.query()
        used = paddle.device.memory_allocated(CARD)
        del x
        assert paddle.device.memory_allocated(CARD) == used
    stream.synchronize()
    card.synchronize()
    assert paddle.device.memory_allocated(CARD) < used and y.item() == -1


def test_a_graph_is_never_cut_silently():
    x = paddle.to_tensor([1.0], stop_gradient=False)
    with pytest.raises(devplug.UnsupportedError, match=r"paddle.no_grad\(\)"):
        ops.neg(x)
    with paddle.no_grad():
        assert ops.neg(x).item() == -1


def test_autograd_notices_a_write():
    saved = paddle.ones([2])
    loss = (paddle.to_tensor([1.0, 2.0], stop_gradient=False) * saved).sum()
    ops.neg(saved, out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
