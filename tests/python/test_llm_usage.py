"""When devplug-llm stops, what it refuses, and what it leaves behind."""

import json
import os
import resource
import signal
import subprocess

import pytest
import torch
from safetensors.torch import load, load_file, save_file

from llm_support import (
    VOCABULARY,
    assert_refused,
    copy_checkpoint,
    edit_json,
    joined,
    llama_config,
    make_checkpoint,
    prompt_ids,
    report_of,
)

WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("llama"), llama_config())


@pytest.fixture
def model(source, tmp_path):
    return copy_checkpoint(source, tmp_path / "model")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def arguments(model, device_name):
    return ["--model", model, "--device", device_name, "--prompt-ids", "5,6,7", "--max-tokens", 12]


@pytest.fixture
def run(devplug_llm, arguments):
    """An option that is given again replaces the one in `arguments`."""
    return lambda *more, **options: devplug_llm(*arguments, *more, **options)


@pytest.fixture
def refused(run, out):
    """refused(words, ...) checks the one message, and that no logits file is left."""

    def check(words, *more, status=1):
        assert_refused(run("--logits", out / "logits", *more), *words, status=status)
        assert not list(out.iterdir())

    return check


def test_stops_at_an_end_token(run, model, out):
    tokens = report_of(run("--json"))["tokens"]
    assert len(tokens) == 12 and len(set(tokens[:7])) == 7

    edit_json(model / "config.json", eos_token_id=tokens[3])
    report = report_of(run("--json", "--logits", out / "logits"))
    assert (report["tokens"], report["stop_reason"]) == (tokens[:4], "eos")
    assert load_file(out / "logits")["logits"].argmax(1).tolist() == tokens[:4]

    ends = {"eos_token_id": [tokens[6], tokens[5]]}
    (model / "generation_config.json").write_text(json.dumps(ends))
    assert report_of(run("--json"))["tokens"] == tokens[:6]
    assert run("--ignore-eos").stdout == joined(tokens) + "\n"


def test_stops_at_the_end_of_the_context(run, refused, model):
    edit_json(model / "config.json", max_position_embeddings=32)
    report = report_of(run("--json", "--prompt-ids", joined(prompt_ids(30))))
    assert (len(report["tokens"]), report["stop_reason"]) == (3, "context")
    refused(["33 tokens", "context holds 32"], "--prompt-ids", joined(prompt_ids(33)))


def test_random_weights_need_only_the_config(run, model, out):
    (model / WEIGHTS).unlink()
    edit_json(model / "config.json", eos_token_id=list(range(VOCABULARY)))
    report = report_of(run("--json", "--random-weights", "--logits", out / "logits"))
    logits = load_file(out / "logits")["logits"]
    assert len(report["tokens"]) == 12 and report["text"] is None
    assert report["weight_bytes"] - report["weight_bytes_per_token"] == VOCABULARY * 128 * 4
    # A unit vector against 128 weights of deviation 0.02.
    assert logits.std().item() == pytest.approx(0.02 * 128**0.5, rel=0.2)
    assert len(logits[0].unique()) == VOCABULARY


def test_random_weights_need_no_prompt(devplug_llm, device_name, model):
    result = devplug_llm("--model", model, "--device", device_name, "--random-weights", "--json")
    assert report_of(result)["prompt_tokens"] == [0]


def test_config_as_people_save_it(run, model):
    expected = run().stdout
    config = json.loads((model / "config.json").read_text()) | {"hidden_size": 128.0}
    text = json.dumps(config, indent=2).replace("\n", "\r\n")
    (model / "config.json").write_bytes(text.encode("utf-8-sig"))
    assert run().stdout == expected != ""


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--dtype", "f64"], ["--dtype", "f64", "bf16"]),
        (["--max-tokens", "0"], ["--max-tokens"]),
        (["--max-tokens", "12x"], ["--max-tokens", "12x"]),
        (["--max-tokens", "9" * 30], ["--max-tokens"]),
        (["--prompt-ids", "1,,2"], ["--prompt-ids"]),
        (["--prompt-ids", "-1"], ["--prompt-ids"]),
        (["--prompt", "text"], ["one of --prompt"]),
        (["--weights", "int2"], ["--weights", "int2", "int4"]),
        (["--temperature", "-1"], ["--temperature", "-1"]),
        (["--temperature", "nan"], ["--temperature", "nan"]),
        (["--temperature", "0,7"], ["--temperature", "0,7"]),
        (["--top-p", "1.5"], ["--top-p", "0 to 1"]),
        (["--top-p", ""], ["--top-p"]),
        (["--top-k", "-1"], ["--top-k"]),
        (["--seed", str(2**63)], ["--seed"]),
        (["--batch", "0"], ["--batch"]),
        (["--cache-tokens", "0"], ["--cache-tokens"]),
        (["--prompts", "-"], ["one of --prompt"]),
        (["--quoted"], ["--quoted needs --prompts"]),
        (["--draft", ""], ["--draft takes a folder"]),
        (["--draft-tokens", "2"], ["--draft is required"]),
        (["--draft", "d", "--draft-tokens", "33"], ["--draft-tokens", "1 to 32"]),
        (["--draft", "d", "--batch-tokens", "4"], ["--batch-tokens", "4 tokens"]),
        (["--colour"], ["--colour"]),
        (["--device"], ["--device needs a value"]),
        (["stray"], ["stray"]),
    ],
)
def test_wrong_usage(refused, more, words):
    refused(words, *more, status=2)


def test_help(devplug_llm):
    process = devplug_llm("--help")
    assert process.returncode == 0 and "--prompt-ids" in process.stdout
    assert_refused(devplug_llm(), "--model", status=2)


def test_wrong_device_folder_or_token(refused, tmp_path):
    refused(["nonesuch", "cpu"], "--device", "nonesuch")
    refused(["absent", "config.json"], "--model", tmp_path / "absent")
    refused([str(VOCABULARY), "vocabulary"], "--prompt-ids", VOCABULARY)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, ["mamba", "not supported", "llama"]),
        ({"model_type": ...}, ["model_type"]),
        ({"architectures": ["LlamaForTokenClassification"]}, ["LlamaForTokenClassification"]),
        ({"intermediate_size": 192}, ["gate_proj", "[176, 128]", "[192, 128]"]),
        ({"num_hidden_layers": 3}, ["lack", "layers.2"]),
        ({"num_hidden_layers": 1}, ["layers.1", "config.json"]),
        ({"num_key_value_heads": 3}, ["num_key_value_heads"]),
        ({"hidden_size": "128"}, ["hidden_size", "whole number"]),
        ({"vocab_size": 2**62}, ["vocab_size"]),
        ({"rms_norm_eps": -1}, ["rms_norm_eps"]),
        ({"mlp_bias": "false"}, ["mlp_bias"]),
        ({"hidden_act": "relu"}, ["hidden_act", "relu"]),
        ({"dtype": "int8"}, ["dtype", "int8"]),
        ({"rope_scaling": {"type": "yarn", "factor": 2}}, ["rope_scaling", "yarn"]),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 2}}, ["low_freq_factor"]),
        ({"partial_rotary_factor": 0.5}, ["partial_rotary_factor"]),
        ({"sliding_window": 16}, ["sliding_window"]),
        ({"quantization_config": {"bits": 4}}, ["quantization_config"]),
        ({"repetition_penalty": 1.3}, ["repetition_penalty"]),
        ({"eos_token_id": "</s>"}, ["eos_token_id"]),
        ({"padding": " " * 2**20}, ["limit of 1 MiB"]),
    ],
)
def test_refused_config(refused, model, changes, words):
    edit_json(model / "config.json", **changes)
    refused(words)


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_truncated_weights(refused, model, keep):
    (model / WEIGHTS).write_bytes((model / WEIGHTS).read_bytes()[:keep])
    refused([WEIGHTS, "truncated"])


def entry(shape, begin, end, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    ("header", "word"),
    [
        ({"a": entry([2**40, 2**40], 0, 8)}, "overflows"),
        ({"a": entry([-2], 0, 8)}, "negative"),
        ({"a": entry([1] * 9, 0, 4)}, "rank 9"),
        ({"a": entry([3], 0, 8)}, "need 12"),
        ({"a": entry([2], 8, 0)}, "data_offsets"),
        ({"a": entry([2], 2**63 - 9, 2**63 - 1)}, "gap"),
        ({"a": entry([2], 0, 8), "b": entry([1], 4, 8)}, "overlaps"),
        ({"a": entry([1], 0, 4)}, "too long"),
        ({"\x1b[2Ja\n": entry([1], 0, 8, "C64")}, "'?[2Ja?' has the unsupported dtype C64"),
        ([], "JSON object"),
    ],
)
def test_malformed_header(refused, model, header, word):
    text = json.dumps(header).encode()
    (model / WEIGHTS).write_bytes(len(text).to_bytes(8, "little") + text + bytes(8))
    refused([WEIGHTS, word])


@pytest.mark.parametrize(
    ("make", "word"),
    [
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "is a folder"),
        (lambda path: path.symlink_to("nowhere"), "No such file"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (lambda path: path.write_bytes(b"\xff" * 64), "limit of 16 MiB"),
        (lambda path: None, "has neither"),
    ],
)
def test_weights_that_are_no_such_file(refused, model, make, word):
    (model / WEIGHTS).unlink()
    make(model / WEIGHTS)
    refused([WEIGHTS, word])


@pytest.mark.parametrize(
    ("shard", "words"), [("gone", ["gone", "No such file"]), ("../other", ["of this folder"])]
)
def test_bad_shard(refused, model, shard, words):
    (model / WEIGHTS).rename(model / "first")
    index = {"weight_map": {"a": "first", "b": shard}}
    (model / f"{WEIGHTS}.index.json").write_text(json.dumps(index))
    refused(words)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda tensor: tensor.to(torch.int8), ["model.norm.weight", "dtype i8"]),
        (lambda tensor: tensor * torch.nan, ["not finite"]),
    ],
)
def test_bad_tensor(refused, source, model, change, words):
    tensors = load_file(source / WEIGHTS)
    tensors["model.norm.weight"] = change(tensors["model.norm.weight"])
    save_file(tensors, model / WEIGHTS)
    refused(words)


def test_logits_that_cannot_be_written(refused, out):
    refused(["cannot write", "No such file"], "--logits", out / "absent" / "logits")
    refused(["cannot write", "Is a directory"], "--logits", out)


def test_failed_write_keeps_the_earlier_file(devplug_llm, arguments, out):
    (out / "logits").write_text("earlier")
    process = devplug_llm(
        *arguments,
        "--json",
        "--logits",
        out / "logits",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
    )
    assert_refused(process, "cannot write", "too large")
    assert [path.read_text() for path in out.iterdir()] == ["earlier"]


def test_lost_output_is_an_error(run, out):
    with open("/dev/full", "w") as full:
        process = run("--json", "--logits", out / "logits", stdout=full)
    assert process.returncode == 1 and "standard output" in process.stderr
    assert not list(out.iterdir())


def test_a_closed_output_does_not_become_the_logits_file(run, out):
    process = run("--logits", out / "logits", preexec_fn=lambda: os.close(1))
    assert_refused(process, "standard output")
    assert not list(out.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_signal_leaves_nothing(devplug_llm, arguments, model, out, number):
    edit_json(model / "config.json", max_position_embeddings=100_000)
    more = ["--max-tokens", 100_000, "--logits", out / "logits"]
    command = [devplug_llm.path, *map(str, arguments + more)]
    # A shell starts background jobs with SIGINT ignored.
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.read(1)
        process.send_signal(number)
        assert process.wait() == -number
    assert not list(out.iterdir())


def test_logits_through_a_link_keep_the_mode(run, out):
    (out / "target").touch(mode=0o600)
    (out / "link").symlink_to("target")
    assert run("--logits", out / "link").returncode == 0
    assert (out / "link").is_symlink() and (out / "target").stat().st_mode & 0o777 == 0o600
    assert load_file(out / "target")["logits"].shape == (12, VOCABULARY)
    assert len(list(out.iterdir())) == 2


def test_logits_to_the_standard_output(run):
    line, _, data = run("--logits", "/dev/stdout", encoding=None).stdout.partition(b"\n")
    assert joined(load(data)["logits"].argmax(1).tolist()) == line.decode()
