"""Real checkpoints, straight from the Hugging Face cache, on cpu."""

import json
from pathlib import Path
from pydoc_data.topics import topics

import pytest
import tokenizers
import torch

import peak_memory
from llm_support import (
    DISTILGPT2,
    GPT2,
    SMOL,
    Server,
    encode,
    load_peer,
    real_checkpoint,
    report_of,
    results,
)

PROMPTS = [
    "The capital of France is",
    "Once upon a time, in a land far away,",
    "def fibonacci(n):\n    if n < 2:\n",
    "In 1969, Apollo 11's crew of 3 travelled 384,400 km and",
    "Café crème,  naïve   façade 🙂🚀    déjà vu: 日本語 and",
]
LICENCE = Path("/usr/share/common-licenses/GPL-3")


@pytest.fixture(scope="module")
def fetch(missing, device_name):
    if not device_name.startswith("cpu"):
        pytest.skip("real checkpoints are compared on cpu")
    return lambda name: real_checkpoint(name, missing)


@pytest.fixture(scope="module", params=[GPT2, SMOL])
def folder(request, fetch):
    return fetch(request.param)


@pytest.fixture(scope="module")
def peer(folder):
    # PyTorch's threads spin while they wait, which is ten times slower on a busy machine.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield load_peer(folder)
    torch.set_num_threads(threads)


@pytest.mark.parametrize("prompt", PROMPTS, ids=range(len(PROMPTS)))
def test_greedy_tokens_equal_transformers(devplug_llm, folder, peer, prompt):
    words = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = torch.tensor([words.encode(prompt).ids])
    output = peer.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=32, do_sample=False
    )
    expected = output[0, ids.shape[1] :].tolist()

    options = ["--device", "cpu", "--dtype", "f32", "--max-tokens", 32, "--json"]
    report = report_of(devplug_llm("--model", folder, "--prompt", prompt, *options))
    assert report["prompt_tokens"] == ids[0].tolist()
    assert report["tokens"] == expected
    assert report["text"] == words.decode(expected)
    assert report["routes"]["native"] > 0
    assert (report["routes"]["composed"], report["routes"]["host"]) == (0, 0)


def test_streamed_text_is_the_json_text(devplug_llm, folder):
    arguments = ["--model", folder, "--device", "cpu", "--prompt", "🙂 🚀 🙂 🚀 🙂 🚀 🙂"]
    text = report_of(devplug_llm(*arguments, "--max-tokens", 9, "--json"))["text"]
    assert "🚀" in text
    assert devplug_llm(*arguments, "--max-tokens", 9).stdout == text + "\n"


@pytest.mark.parametrize(("dtype", "width"), [("f32", 4), ("bf16", 2)])
def test_peak_memory(devplug_llm, folder, peer, dtype, width):
    options = ["--device", "cpu", "--dtype", dtype, "--max-tokens", 8, "--ignore-eos", "--json"]
    command = [devplug_llm.path, "--model", folder, "--prompt", " one" * 600, *options]
    output, peak = peak_memory.run(command)
    report, config = json.loads(output), peer.config

    weights = width * peer.num_parameters()
    kv_heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    kv_width = kv_heads * config.hidden_size // config.num_attention_heads
    cache = width * 2 * config.num_hidden_layers * kv_width * 608
    assert (report["weight_bytes"], report["cache_bytes"]) == (weights, cache)
    assert weights < peak <= peak_memory.allowed(weights + cache)
    assert weights < report["peak_device_bytes"] <= peak_memory.allowed(weights + cache)


def test_a_batch_and_a_draft_give_the_tokens_of_plain_decoding(devplug_llm, fetch):
    server = Server(devplug_llm, fetch(GPT2), "cpu", "--dtype", "f32", "--max-tokens", 20)
    prompts, draft = PROMPTS[1:4], ["--draft", fetch(DISTILGPT2)]
    expected = results(server.alone(prompt) for prompt in prompts)
    lines = [json.dumps(prompt) for prompt in prompts]
    assert results(server.batch(lines, "--quoted")) == expected
    reports = [server.alone(prompts[0], *draft), *server.batch(lines, "--quoted", *draft)]
    assert results(reports) == expected[:1] + expected
    assert all(0 < each["draft"]["accepted"] < each["draft"]["proposed"] for each in reports)


@pytest.mark.parametrize("source", ["licence", "manual"])
def test_perplexity_and_what_int8_adds_to_it(devplug_llm, folder, peer, missing, source):
    if not LICENCE.exists():
        missing(f"{LICENCE} is the text to score")
    whole = LICENCE.read_text() if source == "licence" else topics["execmodel"]
    text = " ".join(whole.split()[:400])
    ids = torch.tensor([encode(folder, text)])
    with torch.no_grad():
        expected = peer(ids, labels=ids).loss.exp().item()
    server = Server(devplug_llm, folder, "cpu", "--dtype", "f32", "--perplexity", "-", "--json")
    plain, int8 = (
        report_of(server.run(*more, input=text))["perplexity"]
        for more in ([], ["--weights", "int8"])
    )
    assert plain == pytest.approx(expected, rel=1e-4)
    assert plain != int8 <= 1.01 * plain
