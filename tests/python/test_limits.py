"""The limits of docs/limits.md, and work that grows in step with the input.

Nothing here is timed. Work is counted in instructions, or the input is so large that quadratic
work would outlast the fixture's time limit.
"""

import itertools
import json
import os
import re
import shutil
import string
import subprocess

import pytest
from tokenizers import Regex, Tokenizer, decoders, models
from tokenizers import pre_tokenizers as pre

import peak_memory
from llm_support import assert_refused, edit_json

MIB = 2**20
INDEX = "model.safetensors.index.json"
LLAMA3_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TINY_LLAMA = {
    "model_type": "llama",
    "vocab_size": 2,
    "hidden_size": 2,
    "intermediate_size": 2,
    "num_attention_heads": 1,
    "num_hidden_layers": 1,
}


def write_json(path, value):
    path.write_text(json.dumps(value))


def write_empty_tensors(path, names):
    entry = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    header = json.dumps(dict.fromkeys(names, entry)).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header)


def write_shards(folder, count, tensors_each):
    places = {}
    for shard in range(count):
        name = f"model-{shard:05}-of-{count:05}.safetensors"
        tensors = [f"model.experts.{shard:05}.{index}.weight" for index in range(tensors_each)]
        write_empty_tensors(folder / name, tensors)
        places |= dict.fromkeys(tensors, name)
    write_json(folder / INDEX, {"weight_map": places})


def write_tokenizer(folder, merges=(), added=(), pattern=None):
    tokens = [*sorted(pre.ByteLevel.alphabet()), *(left + right for left, right in merges)]
    words = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, list(merges)))
    split = [pre.Split(Regex(pattern), "isolated")] if pattern else []
    words.pre_tokenizer = pre.Sequence([*split, pre.ByteLevel(False, use_regex=not pattern)])
    words.decoder = decoders.ByteLevel()
    words.add_tokens(list(added))
    words.save(str(folder / "tokenizer.json"))
    return words


@pytest.fixture
def model(tmp_path):
    write_json(tmp_path / "config.json", TINY_LLAMA)
    return tmp_path


def running(folder):
    return ["--model", folder, "--device", "ref", "--prompt-ids", "1"]


def tokenizing(folder, text):
    (folder / "prompt").write_text(text, encoding="utf-8")
    return ["--model", folder, "--prompt-file", folder / "prompt", "--tokenize"]


def ids_in(output):
    return [int(token) for token in re.findall(r"\d+", output)]


def grow(path, size):
    """With a hole, which takes no disk."""
    path.touch()
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("name", "mib"), [("config.json", 1), ("generation_config.json", 1), (INDEX, 64)]
)
@pytest.mark.parametrize("excess", [1, 2**40])
def test_a_model_file_beyond_its_limit(devplug_llm, model, name, mib, excess):
    grow(model / name, mib * MIB + excess)
    assert_refused(devplug_llm(*running(model)), name, f"limit of {mib} MiB")


@pytest.mark.parametrize("excess", [1, 2**40])
def test_a_tokenizer_beyond_its_limit(devplug_llm, model, excess):
    grow(model / "tokenizer.json", 64 * MIB + excess)
    assert_refused(devplug_llm(*tokenizing(model, "a")), "tokenizer.json", "limit of 64 MiB")


@pytest.mark.parametrize("name", ["config.json", "preprocessor_config.json"])
def test_a_classifier_file_beyond_its_limit(devplug_classify, tmp_path, name):
    write_json(tmp_path / "config.json", {"model_type": "resnet"})
    grow(tmp_path / name, 16 * MIB + 1)
    process = devplug_classify("--model", tmp_path, "picture.png")
    assert_refused(process, name, "limit of 16 MiB", name="devplug-classify")


@pytest.mark.parametrize(("excess", "words"), [(0, "lack tensor"), (1, "limit of 16 MiB")])
def test_a_header_at_and_beyond_its_limit(devplug_llm, model, excess, words):
    header = b"{}".ljust(16 * MIB + excess)
    (model / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    assert_refused(devplug_llm(*running(model)), words)


@pytest.mark.parametrize(
    ("value", "words"),
    [("[" + "0," * 2**23 + "0]", "8388608 JSON values"), ("[" * MIB, "maximum parsing depth")],
    ids=["many", "deep"],
)
def test_json_that_costs_more_than_its_size(devplug_llm, model, value, words):
    (model / "tokenizer.json").write_text(f'{{"model": {value}}}')
    assert_refused(devplug_llm(*tokenizing(model, "a")), "tokenizer.json", words)


def test_too_many_shards(devplug_llm, model):
    write_shards(model, 1001, 1)
    assert_refused(devplug_llm(*running(model)), "limit of 1000 shards")


@pytest.mark.parametrize("options", [[], ["--weights", "int8"]])
def test_a_config_gets_no_memory_for_weights_that_are_not_there(devplug_llm, model, options):
    edit_json(model / "config.json", vocab_size=2**22, hidden_size=2**18)
    write_empty_tensors(model / "model.safetensors", ["lm_head.weight"])
    assert_refused(devplug_llm(*running(model), *options), "asks for [4194304, 262144]")


@pytest.mark.parametrize(
    ("pattern", "text"),
    [(r"(?=(\d{3})+(?!\d))", "1" * 2**16), (r"(a|aa)+\d", ("a" * 36 + " ") * 1000)],
    ids=["quadratic", "exponential"],
)
def test_a_pattern_that_is_not_linear(devplug_llm, model, pattern, text):
    write_tokenizer(model, pattern=pattern)
    assert_refused(devplug_llm(*tokenizing(model, text)), "tokenizer.json", "steps for each byte")


@pytest.mark.parametrize(
    ("unit", "pattern"),
    [
        *[(unit, None) for unit in ("a", " ", "1", "\n", "🙂", "<end>", "<end")],
        *[(unit, LLAMA3_PATTERN) for unit in (" ", "\n")],
    ],
    ids=lambda value: "llama3" if value == LLAMA3_PATTERN else ascii(value),
)
def test_a_megabyte_of_one_thing(devplug_llm, model, unit, pattern):
    pairs = [(letter * size,) * 2 for size in (1, 2) for letter in "aĠ1Ċ"]
    peer = write_tokenizer(model, [*pairs, ("ð", "Ł")], ["<end>"], pattern)
    # As long as the longest token, so that the peer need not read the whole text.
    piece = unit * 4
    count = MIB // len(piece.encode())
    output, peak = peak_memory.run([devplug_llm.path, *tokenizing(model, piece * count)])
    assert ids_in(output) == peer.encode(piece).ids * count
    assert peak < 64 * MIB


def test_deepseeks_pattern_for_trailing_spaces_is_linear(devplug_llm, model):
    merges = [("Ġ", "Ġ"), ("Ċ", "Ġ"), ("Ġ", "Ċ"), ("a", "Ġ")]
    peer = write_tokenizer(model, merges, pattern=r"\s+$")
    end = "a" + "a".join(map("".join, itertools.product(" \na", repeat=5))) + "a "
    process = devplug_llm(*tokenizing(model, " " * MIB + end))
    expected = [peer.token_to_id("ĠĠ")] * (MIB // 2) + peer.encode(end).ids
    assert ids_in(process.stdout) == expected, process.stderr


def many_tensors(folder, size):
    write_empty_tensors(folder / "model.safetensors", (f"t{index}" for index in range(5 * size)))
    return running(folder), "lack tensor"


def many_shards(folder, size):
    write_shards(folder, size, 4)
    return running(folder), "lack tensor"


def many_tokens(folder, size):
    letters = string.ascii_letters + string.digits
    merges = list(itertools.islice(itertools.product(letters, letters), 3 * size))
    added = [f"<|reserved_{index:04}|>" for index in range(size)]
    write_tokenizer(folder, merges, added)
    return tokenizing(folder, "".join([*added, *map("".join, merges)])), ""


def long_word(folder, size):
    write_tokenizer(folder, [("a", "a"), ("aa", "aa")])
    return tokenizing(folder, "a" * 50 * size), ""


@pytest.mark.parametrize("make", [many_tensors, many_shards, many_tokens, long_word])
def test_ten_times_the_input_takes_ten_times_the_instructions(devplug_llm, model, missing, make):
    """The program's start counts too, and leaves room for the logarithm of a sort."""
    if not shutil.which("valgrind"):
        missing("valgrind is needed to count instructions")

    def instructions(size):
        arguments, refusal = make(model, size)
        counts = model / "counts"
        tool = [
            "valgrind",
            "--tool=cachegrind",
            "--cache-sim=no",
            f"--cachegrind-out-file={counts}",
        ]
        process = subprocess.run(
            [*tool, devplug_llm.path, *arguments], capture_output=True, text=True
        )
        assert process.returncode == bool(refusal) and refusal in process.stderr, process.stderr
        return int(re.search(r"^summary: (\d+)", counts.read_text(), re.M)[1])

    small, large = instructions(100), instructions(1000)
    assert 2 * small < large < 11 * small
