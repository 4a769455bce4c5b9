"""Every step's logits against transformers, on the device under test. Needs no network."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.models.llama import modeling_llama

from llm_support import (
    VOCABULARY,
    copy_checkpoint,
    gpt2_config,
    joined,
    llama_config,
    load_peer,
    make_checkpoint,
    prompt_ids,
    report_of,
)

STEPS = 32
PROMPT = prompt_ids(19)

# Relative to the length of a step's logits: about a thousand roundings of f32.
F32_TOLERANCE = 1e-4

# The first context is short, so that all three bands of frequencies occur.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

MODELS = {
    "llama": llama_config,
    "llama-tied": lambda: llama_config(tie_word_embeddings=True, num_key_value_heads=4),
    "llama-3": lambda: llama_config(rope_theta=5e5, rope_scaling=dict(LLAMA3_ROPE), head_dim=128),
    "llama-biases": lambda: llama_config(
        attention_bias=True,
        mlp_bias=True,
        head_dim=24,
        num_key_value_heads=1,
        intermediate_size=101,
        rms_norm_eps=0.01,
        rope_scaling={"rope_type": "linear", "factor": 2.0},
    ),
    "gpt2": gpt2_config,
    "gpt2-options": lambda: gpt2_config(
        tie_word_embeddings=False,
        n_inner=75,
        activation_function="gelu",
        layer_norm_epsilon=0.01,
        scale_attn_by_inverse_layer_idx=True,
    ),
    "gpt2-unscaled": lambda: gpt2_config(scale_attn_weights=False, n_embd=32),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        name: make_checkpoint(tmp_path_factory.mktemp(name), make_config())
        for name, make_config in MODELS.items()
    }


@pytest.fixture
def decode(devplug_llm, device_name, tmp_path):
    """decode(folder, ...) gives the report and the logits."""

    def run(folder, *arguments, prompt=PROMPT, device=device_name, env=None):
        path = tmp_path / "logits.safetensors"
        options = ["--device", device, "--max-tokens", STEPS, "--json", "--logits", path]
        process = devplug_llm(
            "--model", folder, "--prompt-ids", joined(prompt), *options, *arguments, env=env
        )
        report, (name, logits) = report_of(process), *load_file(path).items()
        assert (name, logits.dtype, logits.shape) == ("logits", torch.float32, (STEPS, VOCABULARY))
        assert report["prompt_tokens"] == prompt
        assert report["tokens"] == logits.argmax(1).tolist()
        return report, logits.clone()

    return run


def peer_logits(folder, report, dtype="f32"):
    """Transformers is fed our tokens, so that a near tie cannot send the two apart."""
    ids = torch.tensor([report["prompt_tokens"] + report["tokens"][:-1]])
    with torch.no_grad():
        return load_peer(folder, dtype)(ids).logits[0, -STEPS:].float()


def worst_error(logits, expected):
    return ((logits - expected).norm(dim=1) / expected.norm(dim=1)).max().item()


def assert_matches(folder, report, logits):
    """In 16 bits the bound is twice transformers' own distance from its f32 result."""
    exact = peer_logits(folder, report)
    tolerance = F32_TOLERANCE
    if report["dtype"] != "f32":
        tolerance = 2 * worst_error(peer_logits(folder, report, report["dtype"]), exact)
    assert worst_error(logits, exact) <= tolerance, "the logits differ"


def assert_native(report):
    routes = report["routes"]
    assert routes["native"] > STEPS and (routes["composed"], routes["host"]) == (0, 0)


@pytest.mark.parametrize("name", MODELS)
def test_f32(decode, folders, name):
    report, logits = decode(folders[name])
    assert report["dtype"] == "f32"
    assert_matches(folders[name], report, logits)
    assert_native(report)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("name", ["llama-3", "llama-tied", "gpt2"])
def test_16_bit_checkpoint_in_shards(decode, tmp_path, name, dtype):
    folder = make_checkpoint(tmp_path / "model", MODELS[name](), dtype, max_shard_size="200KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 2
    report, logits = decode(folder)
    assert report["dtype"] == dtype
    assert_matches(folder, report, logits)
    assert_native(report)


@pytest.mark.parametrize(("stored", "dtype"), [("f32", "bf16"), ("bf16", "f32"), ("bf16", "f16")])
def test_conversion_at_load(decode, tmp_path, stored, dtype):
    folder = make_checkpoint(tmp_path / "model", MODELS["llama-biases"](), stored)
    report, logits = decode(folder, "--dtype", dtype)
    assert report["dtype"] == dtype
    assert_matches(folder, report, logits)
    assert_native(report)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_comparison_fails_without_rope(decode, folders, monkeypatch, dtype):
    report, logits = decode(folders["llama"], "--dtype", dtype)
    assert_matches(folders["llama"], report, logits)
    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", lambda q, k, *_, **__: (q, k))
    with pytest.raises(AssertionError, match="the logits differ"):
        assert_matches(folders["llama"], report, logits)


def test_old_config_style_and_scaling_that_matters(decode, folders, tmp_path):
    old = {"rope_parameters": ..., "dtype": ..., "rope_theta": 500000, "torch_dtype": "float32"}
    scaled = copy_checkpoint(folders["llama-3"], tmp_path / "a", **old, rope_scaling=LLAMA3_ROPE)
    assert_matches(folders["llama-3"], *decode(scaled))
    plain = copy_checkpoint(folders["llama-3"], tmp_path / "b", **old, rope_scaling=None)
    with pytest.raises(AssertionError, match="the logits differ"):
        assert_matches(folders["llama-3"], *decode(plain))


@pytest.mark.parametrize("length", [1, 513, 1100])
def test_prompts_of_one_token_and_of_several_chunks(decode, folders, length):
    report, logits = decode(folders["llama"], "--warm-up", prompt=prompt_ids(length))
    assert_matches(folders["llama"], report, logits)
    assert_native(report)


def test_weights_larger_than_the_staging_buffer(decode, tmp_path):
    config = gpt2_config(n_layer=1, n_inner=9001, initializer_range=0.05)
    folder = make_checkpoint(tmp_path / "model", config)
    assert_matches(folder, *decode(folder))


def test_tied_table_under_either_name(decode, folders, tmp_path):
    source = folders["llama-tied"]
    expected_report, expected = decode(source)
    tensors = load_file(source / "model.safetensors")
    table = tensors.pop("model.embed_tokens.weight")
    folder = copy_checkpoint(source, tmp_path / "model")
    for names in (["lm_head"], ["lm_head", "model.embed_tokens"]):
        tables = {f"{name}.weight": table.clone() for name in names}
        save_file(tensors | tables, folder / "model.safetensors")
        report, logits = decode(folder)
        assert torch.equal(logits, expected)
        assert report["weight_bytes"] == expected_report["weight_bytes"]


def test_tables_that_differ_are_not_tied(decode, folders, tmp_path):
    folder = copy_checkpoint(folders["llama"], tmp_path / "model", tie_word_embeddings=True)
    assert_matches(folders["llama"], *decode(folder))


@pytest.mark.parametrize("name", ["llama-tied", "gpt2"])
def test_plugin_without_a_kernel(decode, folders, add_plugin, name):
    add_plugin("bare")
    report, logits = decode(folders[name], device="bare", env={"DEVPLUG_FALLBACK": "allow"})
    assert_matches(folders[name], report, logits)
    assert report["routes"]["native"] == 0 and report["routes"]["host"] > STEPS
