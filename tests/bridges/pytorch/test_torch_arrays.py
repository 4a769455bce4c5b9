"""devplug.ops and DLPack on tensors that live on the bridge's devices."""

import devplug
import pytest
import torch
from devplug import ops
from test_torch_streams import CARD, held
from torch.multiprocessing.reductions import StorageWeakRef


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_operator_gives_a_tensor_on_the_same_device(device, no_fallback, dtype):
    x, scale = torch.randn(65, 5).to(dtype), torch.randn(5)
    result = ops.fused_swiglu_scale(x.to(device)[1:].T, scale.to(device))
    assert type(result) is torch.Tensor and result.device == device
    gate, up = x[1:].T.double().chunk(2, -1)
    expected = torch.nn.functional.silu(gate) * up * scale.double()[:, None]
    torch.testing.assert_close(result.cpu(), expected.to(dtype))


def test_a_call_runs_on_the_current_stream_and_keeps_its_input():
    stream, x = torch.Stream(CARD), torch.tensor([1.0]).to(CARD)
    torch.devplug.synchronize(CARD)
    storage = StorageWeakRef(x.untyped_storage())
    with held(stream), stream:
        ops.add(x, x, out=x)
        y = ops.neg(x)
        with torch.devplug.default_stream(CARD):
            assert x.item() == 1
        del x
        assert not storage.expired()
    stream.synchronize()
    assert ops.neg(y).item() == 2 and storage.expired()


def test_memory_is_shared_both_ways_after_the_work_on_it(device):
    x = torch.zeros(3, 2, device=device)
    shared = devplug.from_dlpack(x.add_(1).T)
    assert (shared.device, shared.address) == (devplug.Device(device.index), x.data_ptr())
    back = torch.from_dlpack(ops.add(shared, shared, out=shared))
    assert (back.data_ptr(), back.stride()) == (x.data_ptr(), (1, 2))
    assert back.tolist() == [[2] * 3] * 2
    pytorchs_own = {"cpu:0": torch.device("cpu"), "cuda:0": torch.device("cuda:0")}
    assert back.device == pytorchs_own.get(shared.device.id, x.device)


def test_an_import_waits_for_pytorchs_stream_on_the_device():
    stream, x = torch.Stream(CARD), torch.tensor([1.0]).to(CARD)
    torch.devplug.synchronize(CARD)
    with held(stream), stream:
        y = ops.neg(devplug.from_dlpack(ops.add(x, x)))
        assert not y.device.current_stream.record().query()
    assert y.item() == -2


def test_gradients_and_mixed_devices_are_refused():
    x = torch.ones(2, device=CARD, requires_grad=True)
    with pytest.raises(devplug.UnsupportedError, match="torch_devplug"):
        ops.neg(x)
    with torch.no_grad():
        assert ops.neg(x).tolist() == [-1, -1]
        with pytest.raises(ValueError, match="y is on the host"):
            ops.add(x, torch.ones(2))


def test_a_fault_reaches_pytorchs_next_wait(device):
    rows = ops.embedding(torch.tensor([5]).to(device), torch.ones(2, 2, device=device))
    with pytest.raises(RuntimeError, match="embedding"):
        rows.cpu()
