"""--weights, against transformers with its linear layers rounded in the same way."""

import pytest
import torch
from safetensors.torch import load_file
from transformers.pytorch_utils import Conv1D

from llm_support import (
    VOCABULARY,
    gpt2_config,
    joined,
    llama_config,
    load_peer,
    make_checkpoint,
    prompt_ids,
    report_of,
)

STEPS = 4
GROUP = 128

# An odd width leaves half a byte and part of a group. The wide layers take more than one piece.
MODELS = {
    "llama": lambda: llama_config(intermediate_size=301, attention_bias=True, mlp_bias=True),
    "llama-tied": lambda: llama_config(tie_word_embeddings=True),
    "llama-wide": lambda: llama_config(intermediate_size=16501, num_hidden_layers=1),
    "gpt2-wide": lambda: gpt2_config(n_inner=16501, n_layer=1, initializer_range=0.05),
}


def rounded(weight, bits):
    """[outputs, inputs] as weight_quant leaves it."""
    limit, groups = 2 ** (bits - 1) - 1, weight.split(GROUP, dim=1)
    scales = [group.abs().amax(1, keepdim=True) / limit for group in groups]
    return torch.cat([(g / s).round() * s for g, s in zip(groups, scales, strict=True)], dim=1)


def rounded_peer(folder, bits):
    """Llama's head is int8, and GPT-2's stays. A new parameter parts a head from a tied table."""
    peer = load_peer(folder)
    for layer in peer.modules():
        if isinstance(layer, torch.nn.Linear) and peer.config.model_type == "llama":
            layer.weight = torch.nn.Parameter(
                rounded(layer.weight, 8 if layer is peer.lm_head else bits)
            )
        elif isinstance(layer, Conv1D):
            layer.weight = torch.nn.Parameter(rounded(layer.weight.T, bits).T)
    return peer


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_logits_are_those_of_rounded_weights(devplug_llm, device_name, tmp_path, name, bits):
    folder, prompt = make_checkpoint(tmp_path / "model", MODELS[name]()), prompt_ids(5)
    options = ["--device", device_name, "--max-tokens", STEPS, "--weights", f"int{bits}", "--json"]
    files = ["--model", folder, "--logits", tmp_path / "logits"]
    report = report_of(devplug_llm(*files, "--prompt-ids", joined(prompt), *options))
    ids = torch.tensor([prompt + report["tokens"][:-1]])
    expected = rounded_peer(folder, bits)(ids).logits[0, -STEPS:]
    logits = load_file(tmp_path / "logits")["logits"]
    assert (logits - expected).norm() <= 1e-4 * expected.norm()
    assert (load_peer(folder)(ids).logits[0, -STEPS:] - expected).norm() > 1e-3 * expected.norm()


@pytest.mark.parametrize("bits", [8, 4])
def test_full_size_weights_are_never_all_held(devplug_llm, device_name, tmp_path, bits):
    config = llama_config(hidden_size=1024, intermediate_size=8192, num_hidden_layers=1)
    config.save_pretrained(tmp_path)
    options = ["--device", device_name, "--max-tokens", 1, "--dtype", "f32", "--json"]
    plain, small = (
        report_of(devplug_llm("--model", tmp_path, "--random-weights", *options, *more))
        for more in ([], ["--weights", f"int{bits}"])
    )
    share = (bits + 32 / GROUP) / 32
    expected = share * plain["weight_bytes_per_token"] + VOCABULARY * 1024 * (8 - bits) / 8
    assert small["weight_bytes_per_token"] == pytest.approx(expected, rel=0.001)
    assert small["peak_device_bytes"] < plain["weight_bytes"]
