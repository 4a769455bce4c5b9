"""--draft: whatever the draft proposes, the tokens are those of plain decoding."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from llm_support import (
    Server,
    add_tokenizer,
    assert_refused,
    copy_checkpoint,
    damage,
    gpt2_config,
    letters,
    llama_config,
    load_peer,
    make_checkpoint,
    results,
)

# Around the short draft's context of 40, and the model's of 128.
PROMPTS = [letters(count) for count in (5, 70, 1, 30, 38, 39, 40, 41, 128, 127, 126, 115, 2)]
SAMPLING = ["--temperature", 0.7, "--top-k", 8, "--seed", 5]


@pytest.fixture(scope="module")
def server(devplug_llm, device_name, tmp_path_factory):
    config = llama_config(max_position_embeddings=128, eos_token_id=list(range(0, 331, 23)))
    folder = add_tokenizer(make_checkpoint(tmp_path_factory.mktemp("model"), config))
    return Server(devplug_llm, folder, device_name, "--max-tokens", 20)


@pytest.fixture(scope="module")
def drafts(server, tmp_path_factory):
    root = tmp_path_factory.mktemp("drafts")
    near = copy_checkpoint(server.folder, root / "near")
    tensors = load_file(server.folder / "model.safetensors")
    torch.manual_seed(1)
    tensors["lm_head.weight"] = tensors["lm_head.weight"] + 0.05 * torch.randn(331, 128)
    save_file(tensors, near / "model.safetensors")
    return {
        "same": server.folder,
        "near": near,
        "short": copy_checkpoint(near, root / "short", max_position_embeddings=40),
        "other": make_checkpoint(root / "other", gpt2_config(n_positions=40, n_layer=1), "bf16"),
    }


def counts(reports):
    return [sum(each["draft"][key] for each in reports) for key in ("accepted", "proposed")]


@pytest.mark.parametrize(
    ("draft", "common", "options"),
    [
        ("near", [], []),
        ("near", [], ["--draft-tokens", 1, "--batch-tokens", 2]),
        ("near", [], ["--draft-tokens", 32, "--warm-up"]),
        ("near", [], ["--cache-tokens", 160, "--batch-tokens", 24]),
        ("near", SAMPLING, ["--batch-tokens", 40]),
        ("near", ["--weights", "int4"], []),
        ("short", ["--ignore-eos"], []),
        ("other", ["--ignore-eos"], []),
    ],
)
def test_tokens_are_those_of_plain_decoding(server, drafts, draft, common, options):
    expected = server.batch(PROMPTS, *common)
    reports = server.batch(PROMPTS, *common, "--draft", drafts[draft], *options)
    assert results(reports) == results(expected)
    assert len({each["stop_reason"] for each in reports}) == 3 - ("--ignore-eos" in common)
    accepted, proposed = counts(reports)
    assert accepted < proposed and (draft == "other" or accepted > proposed / 20)
    assert reports[0]["routes"]["composed"] == reports[0]["routes"]["host"] == 0


@pytest.mark.parametrize("sampling", [[], SAMPLING])
def test_the_model_as_its_own_draft_is_always_right(server, drafts, sampling):
    """This fails if the draft's cache goes astray, which the tokens would never show."""
    options = [*sampling, "--ignore-eos", "--batch-tokens", 48]
    reports = server.batch(PROMPTS, *options, "--draft", drafts["same"])
    assert results(reports) == results(server.batch(PROMPTS, *options))
    accepted, proposed = counts(reports)
    assert accepted == proposed and reports[0]["draft"]["accepted"] == 4 + 4 + 4 + 3


def test_the_draft_recovers_from_a_rejection(server, drafts):
    """The counts follow from where transformers finds the draft to guess right."""
    options = ["--ignore-eos", "--max-tokens", 60, "--draft", drafts["near"]]
    report = server.alone(PROMPTS[0], *options)
    ids = torch.tensor([report["prompt_tokens"] + report["tokens"][:-1]])
    guesses = load_peer(drafts["near"])(ids).logits[0, -60:].argmax(1)
    right = (guesses == torch.tensor(report["tokens"])).tolist()
    done, accepted, proposed = 1, 0, 0
    while done < 60:
        offered = right[done : min(done + 4, 59)]
        taken = [*offered, False].index(False)
        done, accepted, proposed = done + taken + 1, accepted + taken, proposed + len(offered)
    assert counts([report]) == [accepted, proposed]


@pytest.mark.parametrize("limit", [1, 2, 3, 6, 7])
def test_a_single_prompt_at_the_limit_and_its_logits(server, drafts, tmp_path, limit):
    options = ["--ignore-eos", "--max-tokens", limit, "--logits"]
    expected = server.alone(PROMPTS[0], *options, tmp_path / "plain")
    report = server.alone(PROMPTS[0], *options, tmp_path / "draft", "--draft", drafts["near"])
    assert results([report]) == results([expected]) and len(report["tokens"]) == limit
    logits = [load_file(tmp_path / name)["logits"] for name in ("draft", "plain")]
    torch.testing.assert_close(*logits, rtol=1e-4, atol=1e-4)


def test_another_vocabulary_is_refused(server, tmp_path):
    larger = copy_checkpoint(server.folder, tmp_path / "larger", vocab_size=332)
    assert_refused(server.process(["a"], "--draft", larger), "vocabulary", "332", "331")
    other = add_tokenizer(copy_checkpoint(server.folder, tmp_path / "other"), reverse=True)
    assert_refused(server.process(["a"], "--draft", other), "vocabulary differs", "token 0")
    assert_refused(server.process(["a"], "--draft", tmp_path / "absent"), "absent", "config.json")


@pytest.mark.parametrize("sampling", [[], SAMPLING])
def test_a_damaged_draft_is_named(server, tmp_path, sampling):
    draft = damage(copy_checkpoint(server.folder, tmp_path / "draft"), "model.norm.weight")
    assert_refused(server.process(["a"], "--draft", draft, *sampling), "draft's", "not finite")
