"""--temperature, --top-p, --top-k and --seed."""

import pytest
import torch
from safetensors.torch import load_file

from llm_support import (
    VOCABULARY,
    Server,
    add_tokenizer,
    assert_refused,
    copy_checkpoint,
    damage,
    encode,
    letters,
    llama_config,
    load_peer,
    make_checkpoint,
    results,
)

# Few candidates, so that a rounding seldom moves a draw across the border between two.
SAMPLING = ["--temperature", 0.9, "--top-k", 8]


@pytest.fixture(scope="module")
def server(devplug_llm, device_name, tmp_path_factory):
    folder = add_tokenizer(make_checkpoint(tmp_path_factory.mktemp("model"), llama_config()))
    return Server(devplug_llm, folder, device_name, "--max-tokens", 12)


def assert_drawn_from(tokens, probabilities):
    """Pearson's test at the level 0.001, with the rare tokens in one class."""
    seen = torch.bincount(torch.tensor(tokens), minlength=len(probabilities)).double()
    expected = len(tokens) * probabilities.double() / probabilities.sum()
    assert seen[expected == 0].sum() == 0
    rare = expected < 5
    seen, expected = (torch.cat([x[~rare], x[rare].sum()[None]]) for x in (seen, expected))
    terms = ((seen - expected) ** 2 / expected)[expected > 0]
    assert len(terms) > 2
    assert torch.special.gammaincc(torch.tensor((len(terms) - 1) / 2), terms.sum() / 2) > 0.001


@pytest.mark.parametrize(
    "given",
    [
        {"temperature": 1.5},
        {"top-p": 0.85},
        {"top-k": 5},
        {"temperature": 2, "top-p": 0.3, "top-k": 9},
    ],
)
def test_repeats_of_a_prompt_follow_the_distribution(server, given):
    options = [word for key, value in given.items() for word in (f"--{key}", value)]
    reports = server.batch(["a"] * 2000, *options, "--max-tokens", 1, "--batch", 250)
    with torch.no_grad():
        logits = load_peer(server.folder)(torch.tensor([encode(server.folder, "a")])).logits[0, -1]
    probabilities = (logits / given.get("temperature", 1)).softmax(0)
    falling, order = probabilities.sort(descending=True)
    reaching_p = int((falling.cumsum(0) < given.get("top-p", 1)).sum()) + 1
    probabilities[order[min(reaching_p, given.get("top-k", VOCABULARY)) :]] = 0
    assert_drawn_from([report["tokens"][0] for report in reports], probabilities)


def test_every_position_and_prompt_draws_anew(server):
    """At this temperature all tokens are equally likely, so the token shows the number drawn."""
    reports = server.batch(
        [letters(9, n) for n in range(40)], "--temperature", 1e300, "--max-tokens", 50
    )
    tokens = [token for report in reports for token in report["tokens"]]
    assert_drawn_from(tokens, torch.ones(VOCABULARY))


def test_a_prompt_gets_the_same_tokens_in_a_batch_and_a_repeat_the_next_seed(server):
    prompts = [letters(40), "b", letters(3), "b", "b"]
    reports = server.batch(prompts, *SAMPLING, "--seed", 7, "--batch-tokens", 16)
    seeds = [report["seed"] for report in reports]
    alone = [server.alone(p, *SAMPLING, "--seed", n) for p, n in zip(prompts, seeds, strict=True)]
    assert seeds == [7, 7, 7, 8, 9] and results(reports) == results(alone)
    assert len({tuple(report["tokens"]) for report in reports}) == 5
    assert reports[0]["routes"]["composed"] == reports[0]["routes"]["host"] == 0


@pytest.mark.parametrize(
    "options",
    [
        ["--seed", 2**63 - 1],
        ["--temperature", 0, "--top-p", 0.9],
        ["--temperature", 1e-30],
        ["--temperature", 1e-320],
        ["--top-p", 0],
        ["--top-k", 1, "--temperature", 5],
    ],
)
def test_extremes_that_are_greedy(server, options):
    assert server.alone("abc", *options)["tokens"] == server.alone("abc")["tokens"]


def test_limits_that_keep_all_tokens(server):
    expected = server.alone("abc", "--temperature", 1)["tokens"]
    assert expected != server.alone("abc")["tokens"]
    for options in (["--top-k", 0], ["--top-k", 2**62], ["--top-p", 1]):
        assert server.alone("abc", *options)["tokens"] == expected


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_16_bit_logits_take_a_tiny_temperature(server, dtype, tmp_path):
    options = ["--dtype", dtype, "--temperature", 1e-30, "--logits", tmp_path / "logits"]
    tokens = server.alone("abc", *options)["tokens"]
    logits = load_file(tmp_path / "logits")["logits"]
    assert torch.equal(logits[range(12), tokens], logits.amax(1))


@pytest.mark.parametrize("sampling", [[], SAMPLING])
def test_logits_that_turn_bad_for_one_prompt_are_an_error(server, tmp_path, sampling):
    token = server.alone("b", *sampling)["tokens"][3]
    model = copy_checkpoint(server.folder, tmp_path / "model")
    damage(model, "model.embed_tokens.weight", token)
    assert_refused(server.process(["a", "b"], "--model", model, *sampling), "not finite")
