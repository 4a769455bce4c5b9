"""Whole models against the CPU, with the `host` route refused."""

import copy
import functools
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import devplug
import pytest
import torch
import transformers

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "python")]

from layer_support import assert_like_cpu  # noqa: E402
from vendor_package import vendor_plugins  # noqa: E402, F401

import llm_support  # noqa: E402

MISSING = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
RESNET_FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]


@pytest.fixture
def strict(device, no_fallback):
    """The device, as under DEVPLUG_FALLBACK=error."""
    handle = devplug.Device(devplug.numbering()[device.index])
    handle.set_fallback("error")
    yield device
    handle.set_fallback(os.environ.get("DEVPLUG_FALLBACK", "warn"))


def random_model(config, **options):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, **options)


def generate(model, ids, count, mask=None):
    """The new tokens, and the logits that chose them."""
    mask = torch.ones_like(ids) if mask is None else mask
    output = model.generate(
        ids.to(model.device),
        attention_mask=mask.to(model.device),
        max_new_tokens=count,
        do_sample=False,
        pad_token_id=0,
        return_dict_in_generate=True,
        output_logits=True,
    )
    return output.sequences[:, ids.shape[1] :].tolist(), torch.stack(output.logits).cpu()


def assert_generates_as_cpu(model, device, *request):
    tokens, logits = generate(model.cpu(), *request)
    own_tokens, own_logits = generate(model.to(device), *request)
    assert own_tokens == tokens
    torch.testing.assert_close(own_logits, logits, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "name", [llm_support.GPT2, pytest.param(llm_support.SMOL, marks=pytest.mark.full)]
)
def test_a_real_model_generates_the_tokens_of_the_cpu(strict, name):
    folder = llm_support.real_checkpoint(name, MISSING)
    ids = torch.tensor([llm_support.encode(folder, "Paris is the")])
    assert_generates_as_cpu(llm_support.load_peer(folder), strict, ids, 4)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("lengths", [[7], [7, 3, 5]], ids=["one", "padded"])
def test_a_llama_generates_the_tokens_of_the_cpu(strict, lengths, attention):
    model = random_model(llm_support.llama_config(), attn_implementation=attention).eval()
    ids = torch.tensor(llm_support.prompt_ids(7 * len(lengths))).view(-1, 7)
    mask = (torch.arange(7) >= 7 - torch.tensor(lengths)[:, None]).long()
    assert_generates_as_cpu(model, strict, ids, 12, mask)


def test_sampling_and_beams_stay_on_the_device(strict):
    model = random_model(llm_support.llama_config()).eval()
    ids = torch.tensor([llm_support.prompt_ids(5)])

    def tokens(**options):
        return model.generate(ids.to(model.device), max_new_tokens=6, **options).tolist()

    # Where one token is left to draw, sampling is greedy whatever the random numbers are.
    requests = [{"num_beams": 3}, {"do_sample": True, "top_p": 1e-3, "repetition_penalty": 1.3}]
    expected = [tokens(**options) for options in requests]
    model.to(strict)
    assert [tokens(**options) for options in requests] == expected


@functools.cache
def photograph(side):
    package = importlib.util.find_spec("skimage")
    if not package:
        MISSING("scikit-image is needed for its photographs")
    from skimage import data

    pixels = torch.tensor(data.coffee()).permute(2, 0, 1)[None] / 64 - 2
    return torch.nn.functional.adaptive_avg_pool2d(pixels, side).contiguous()


def test_resnet_50_gives_the_logits_of_the_cpu(strict):
    folder = llm_support.real_checkpoint("microsoft/resnet-50", MISSING, RESNET_FILES)
    model = transformers.AutoModelForImageClassification.from_pretrained(folder).eval()
    with torch.no_grad():
        expected = model(photograph(64)).logits
        actual = model.to(strict)(photograph(64).to(strict)).logits.cpu()
    assert expected.std() > 0.5
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-4)


def small_transformer(family):
    common = {"vocab_size": 48, "initializer_range": 0.1}
    if family == "llama":
        return random_model(
            llm_support.llama_config(hidden_size=32, intermediate_size=48, **common)
        )
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    return random_model(llm_support.gpt2_config(n_embd=32, n_positions=12, **common, **no_dropout))


def losses_of(model, device, steps, autocast=None, **options):
    """Of learning to count on from random numbers."""
    model = copy.deepcopy(model).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3, **options)
    kind = model.device.type
    scaler = torch.amp.GradScaler(kind, init_scale=256, enabled=autocast == torch.float16)
    starts = torch.randint(48, (steps, 3, 1), generator=torch.Generator().manual_seed(0))
    losses = []
    for ids in ((starts + torch.arange(12)) % 48).to(device):
        with torch.autocast(kind, autocast, enabled=bool(autocast)):
            output = model(ids, labels=ids)
        assert output.logits.dtype == (autocast or torch.float32)
        scaler.scale(output.loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        losses.append(output.loss.item())
    return losses


@pytest.mark.parametrize("family, fused", [("llama", True), ("gpt2", None)])
def test_30_steps_of_adamw_follow_the_losses_of_the_cpu(strict, family, fused):
    model = small_transformer(family)
    expected = losses_of(model, "cpu", 30)
    assert expected[-1] < expected[0] / 2
    assert losses_of(model, strict, 30, fused=fused) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("family, dtype", [("llama", torch.bfloat16), ("gpt2", torch.float16)])
def test_training_under_autocast_stays_near_f32(strict, family, dtype):
    model = small_transformer(family)
    expected = losses_of(model, "cpu", 8)
    assert losses_of(model, strict, 8, dtype, fused=True) == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_second_derivative_of_a_transformer(strict, family):
    ids = torch.arange(12).view(2, 6)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_like_cpu(
            strict,
            lambda model, ids: model(ids, labels=ids).loss,
            small_transformer(family),
            ids,
            order=2,
            tolerance=1e-3,
        )


ON_A_NEW_PLUGIN = """
import json, devplug, torch, torch_devplug
from torch import nn
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(16, 2, 32, 0, batch_first=True)
model = nn.Sequential(nn.Embedding(20, 16), layer, nn.Linear(16, 20))
ids = torch.arange(12).view(2, 6)
report = {}
for device in ("cpu", "devplug:0"):
    model.zero_grad()
    logits = model.to(device)(ids.to(device))
    nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten().to(device)).backward()
    report[device] = [logits.tolist(), model[0].weight.grad.tolist()]
print(json.dumps(report | {"routes": devplug.Device("acme:0").route_counts()}))
"""


def test_the_package_of_devctl_new_runs_a_model(vendor_plugins):  # noqa: F811
    settings = {
        "DEVPLUG_PATH": str(vendor_plugins),
        "DEVPLUG_DEVICES": "acme:0",
        "DEVPLUG_FALLBACK": "allow",
    }
    command = [sys.executable, "-c", ON_A_NEW_PLUGIN]
    report = json.loads(subprocess.check_output(command, env=os.environ | settings, timeout=300))
    torch.testing.assert_close(report["devplug:0"], report["cpu"], rtol=1e-5, atol=1e-5)
    assert report["routes"]["native"] > 0
