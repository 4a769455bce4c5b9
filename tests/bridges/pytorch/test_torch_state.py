"""Random state, autocast, saving, loading and printing."""

import copy
import io
import pickle

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint


def test_a_seed_gives_the_same_numbers_on_every_device(device):
    torch.manual_seed(-3)
    first, second = (torch.rand(9, device=device).tolist() for _ in range(2))
    assert torch.rand(9, device="devplug:2").tolist() == first != second
    with torch.devplug.device(device):
        assert torch.devplug.initial_seed() == 2**64 - 3
        torch.devplug.manual_seed(-3)
        assert torch.rand(9, device="devplug").tolist() == first
        torch.devplug.seed()
        assert torch.rand(9, device="devplug").tolist() != first


def test_random_state_is_saved_and_restored(device):
    states = torch.devplug.get_rng_state_all()
    with torch.random.fork_rng([device.index], device_type="devplug"):
        forked = torch.randn(5, device=device).tolist()
    assert torch.randn(5, device=device).tolist() == forked
    torch.devplug.set_rng_state_all(states)
    assert torch.randn(5, device=device).tolist() == forked
    with pytest.raises(RuntimeError, match="RNG state has 16 bytes"):
        torch.devplug.set_rng_state(torch.get_rng_state(), device)


def test_a_generator_is_a_seed_and_an_offset(device):
    generator = torch.Generator(device).manual_seed(7)
    assert generator.device == torch.devplug.default_generators[device.index].device == device
    whole = torch.rand(12, device=device, generator=generator)
    assert generator.get_offset() == 3
    generator.set_offset(2)
    for same in pickle.loads(pickle.dumps(generator)), generator.clone_state(), generator:
        assert torch.rand(4, device=device, generator=same).tolist() == whole[8:].tolist()


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_repeats_its_dropout(device, reentrant):
    x = torch.ones(200, device=device, requires_grad=True)
    y = checkpoint(F.dropout, x, 0.5, use_reentrant=reentrant)
    y.sum().backward()
    assert set(y.tolist()) == {0, 2}
    assert x.grad.tolist() == y.tolist()


def test_autocast_covers_the_operators_that_cudas_does():
    def covered(key):
        names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
        return {name for name in names if name.startswith("aten::") and "cudnn" not in name}

    assert covered("AutocastPrivateUse1") == covered("AutocastCUDA")


@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16])
def test_autocast_chooses_dtypes(device, low):
    x = torch.ones(4, 4, device=device)
    with torch.autocast("devplug", low):
        y = x @ x
        in_low = [y, F.linear(x, y), torch.einsum("ij,jk", x, x), y.relu(), y.sum(dtype=low)]
        in_low += [torch.addcmul(y, y, y), torch.linalg.multi_dot([x, y, x])]
        in_f32 = [y.exp(), y**2, y.softmax(0), y.sum(), F.layer_norm(y, [4]), F.mse_loss(y, y)]
        in_f32 += [torch.addcmul(y, x, y), torch.ops.aten.norm(y), torch.ops.aten.norm(y, 2, [0])]
        assert (x.double() @ x.double()).dtype == torch.float64
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x, x)
    assert [result.dtype for result in in_low] == [low] * len(in_low)
    assert [result.dtype for result in in_f32] == [torch.float32] * len(in_f32)


def test_autocast_trains_as_on_the_cpu(device):
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(8, 4), torch.randn(5, 8)
    gradients = []
    for place in device, torch.device("cpu"):
        model = copy.deepcopy(layer).to(place)
        with torch.autocast(place.type, torch.bfloat16):
            model(x.to(place)).float().square().sum().backward()
        gradients.append(model.weight.grad.cpu())
    assert gradients[0].dtype == torch.float32
    torch.testing.assert_close(*(gradient.bfloat16() for gradient in gradients))


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return file


@pytest.mark.parametrize(
    "duplicate", [lambda value: torch.load(saved(value), weights_only=True), copy.deepcopy]
)
def test_duplicates_keep_devices_layouts_and_sharing(device, no_fallback, duplicate):
    base = torch.arange(12.0).view(3, 4).to(device)
    tensors = [base, base.T[1:], torch.nn.Parameter(base.bfloat16()), base.cfloat()]
    copies = duplicate(tensors)
    for new, old in zip(copies, tensors, strict=True):
        assert (type(new), new.device, new.dtype) == (type(old), device, old.dtype)
        assert (new.stride(), new.tolist()) == (old.stride(), old.tolist())
    assert copies[1].data_ptr() == copies[0].data_ptr() + 4 != base.data_ptr() + 4


def test_pickling(device):
    x = pickle.loads(pickle.dumps(torch.arange(4).to(device)[1:]))
    assert (x.device, x.tolist()) == (device, [1, 2, 3])


def test_map_location(device, tmp_path):
    x = torch.arange(4.0)
    moves = [("cpu", device), (device, "cpu"), (device, "devplug:2")]
    for origin, place in moves:
        for location in place, {str(origin): str(place)}:
            loaded = torch.load(saved(x.to(origin)), map_location=location)
            assert (loaded.device, loaded.tolist()) == (torch.device(place), x.tolist())
    torch.save(x.to(device), tmp_path / "x.pt")
    assert torch.load(tmp_path / "x.pt", mmap=True).device == device
    with pytest.raises(RuntimeError, match="device 9"):
        torch.load(saved(x), map_location="devplug:9")


def test_safetensors(device, tmp_path):
    model, other = (torch.nn.Linear(3, 2, device=device) for _ in range(2))
    safetensors.torch.save_model(model, tmp_path / "model")
    safetensors.torch.load_model(other, tmp_path / "model")
    assert (other.weight.device, other.weight.tolist()) == (device, model.weight.tolist())


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool])
def test_printing(device, no_fallback, dtype):
    for x in torch.tensor([1.5, 0, -2e6]), torch.arange(2000.0).view(2, -1) / 3:
        expected = repr(x.to(dtype)).replace(")", f", device='{device}')")
        assert repr(x.to(device, dtype)).split() == expected.split()
