"""--prompts: continuous batching over a paged cache, and the file of prompts."""

import json

import pytest

from llm_support import (
    Server,
    add_tokenizer,
    assert_refused,
    copy_checkpoint,
    encode,
    gpt2_config,
    letters,
    llama_config,
    make_checkpoint,
    report_of,
    results,
)

# With 12 new tokens these end before, at and after the edges of pages, and of the context of 128.
PROMPTS = [letters(count) for count in (5, 70, 1, 21, 22, 128, 32, 120, 33, 2)]
PAGE = 32


@pytest.fixture(scope="module")
def servers(devplug_llm, device_name, tmp_path_factory):
    configs = {"llama": llama_config(max_position_embeddings=128), "gpt2": gpt2_config()}
    for config in configs.values():
        config.eos_token_id = list(range(0, 331, 17))
    folders = {
        name: add_tokenizer(make_checkpoint(tmp_path_factory.mktemp(name), config))
        for name, config in configs.items()
    }
    return {
        name: Server(devplug_llm, folder, device_name, "--max-tokens", 12)
        for name, folder in folders.items()
    }


@pytest.fixture(scope="module")
def server(servers):
    return servers["llama"]


@pytest.fixture(scope="module")
def alone(servers):
    return {name: [each.alone(prompt) for prompt in PROMPTS] for name, each in servers.items()}


@pytest.mark.parametrize("name", ["llama", "gpt2"])
@pytest.mark.parametrize(
    "options", [[], ["--batch-tokens", 24, "--warm-up"], ["--batch", 3], ["--batch-tokens", 1]]
)
def test_each_prompt_gets_the_tokens_that_it_gets_alone(servers, alone, name, options):
    reports = servers[name].batch(PROMPTS, *options)
    assert results(reports) == results(alone[name])
    assert {report["stop_reason"] for report in reports} == {"eos", "max_tokens", "context"}
    assert set(reports[0]) == set(alone[name][0]) | {"line", "waited_steps"}
    assert reports[0]["routes"]["composed"] == reports[0]["routes"]["host"] == 0


def test_steps_mix_prefill_and_decode_within_their_bounds(server):
    reports = server.batch(PROMPTS, "--batch", 4, "--batch-tokens", 24, "--ignore-eos")
    figures = reports[0]["batch"]
    fed = [len(each["prompt_tokens"]) + len(each["tokens"]) - 1 for each in reports]
    assert sum(fed) / 24 <= figures["steps"] < sum(len(each["tokens"]) for each in reports)
    assert figures["mixed_steps"] > 10 and figures["peak_sequences"] == 4
    assert figures["pages_taken"] == sum(-(-count // PAGE) for count in fed)
    assert figures["cache_waits"] == 0


@pytest.mark.parametrize("pages", [4, 7])
def test_a_full_cache_makes_prompts_wait_and_loses_none(server, alone, pages):
    reports = server.batch(PROMPTS, "--cache-tokens", pages * PAGE)
    assert results(reports) == results(alone["llama"])
    figures, waits = reports[0]["batch"], [each["waited_steps"] for each in reports]
    assert figures["peak_pages"] <= figures["pages"] == pages < figures["pages_taken"] / 2
    assert figures["cache_waits"] > 0 and waits == sorted(waits) and waits[0] == 0 < waits[-1]
    assert reports[0]["cache_bytes"] == pages * alone["llama"][0]["cache_bytes"]


def test_pages_are_taken_only_as_they_are_needed(server):
    report = server.alone(PROMPTS[0], "--max-tokens", 100)
    assert report["stop_reason"] == "eos"
    assert report["batch"]["pages_taken"] < report["batch"]["pages"] == 4


def test_what_can_never_fit_is_refused_before_any_work(server, tmp_path):
    no_weights = copy_checkpoint(server.folder, tmp_path / "model")
    (no_weights / "model.safetensors").unlink()
    process = server.process(["a", "", letters(129)], "--model", no_weights)
    assert_refused(process, "line 3", "129 tokens", "context holds 128")
    process = server.process(["a", letters(54)], "--model", no_weights, "--cache-tokens", 64)
    assert_refused(process, "line 2", "cache of 65", "--cache-tokens", "--max-tokens")


def test_text_takes_one_line_for_each_prompt(server):
    prompts, any_token = [letters(3, seed) for seed in range(300)], ["--temperature", 1e300]
    texts = [report["text"] for report in server.batch(prompts, *any_token)]
    assert set("\\\n\r") <= set("".join(texts))
    escapes = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r"})
    expected = "".join(text.translate(escapes) + "\n" for text in texts)
    assert server.process(prompts, *any_token).stdout == expected


@pytest.fixture
def read(server, tmp_path):
    """read(data, ...) runs --tokenize on a file of prompts."""

    def run(data, *options):
        (tmp_path / "prompts.txt").write_bytes(data)
        return server.run("--prompts", tmp_path / "prompts.txt", "--tokenize", "--json", *options)

    return run


@pytest.mark.parametrize(
    "text", ["a b\n é \n", "a b\r\n é ", "a b\r é \r", "\ufeffa b\n é \n", "\na b\n \t\n\n é \n\n"]
)
def test_lines_as_people_save_them(server, read, text):
    prompts = [report["prompt_tokens"] for report in report_of(read(text.encode()))]
    assert prompts == [encode(server.folder, line) for line in ("a b", " é ")]


def test_quoted_lines_hold_any_text(read):
    texts = ["two\nlines\r\n", '"\\', " ", "🙂\0"]
    data = "\n".join(map(json.dumps, texts)).encode()
    assert [report["text"] for report in report_of(read(data, "--quoted"))] == texts


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (b"a\r\n\r\ncaf\xe9\r\n", [], ["line 3", "UTF-8 at byte 3"]),
        ("a\nb".encode("utf-16"), [], ["UTF-16", "UTF-8"]),
        (b"", [], ["no prompts"]),
        (b"\xef\xbb\xbf \n\n", [], ["no prompts"]),
        (b'"a"\nb\n', ["--quoted"], ["line 2", "JSON string"]),
        (b'{"prompt": "a"}', ["--quoted"], ["line 1", "JSON string"]),
    ],
)
def test_bad_file(read, data, options, words):
    assert_refused(read(data, *options), "prompts.txt", *words)


def test_other_refusals(server, tmp_path):
    assert_refused(server.run("--prompts", tmp_path / "absent"), "absent", "No such file")
    assert_refused(server.process(['"a"', '""'], "--quoted"), "line 2", "empty")
    assert_refused(server.process(["a"], "--logits", tmp_path / "out"), "--logits", status=2)
