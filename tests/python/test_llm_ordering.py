"""Every mode under validation on the discrete plugin, which has its own queues and memory."""

import pytest

from llm_support import (
    Server,
    add_tokenizer,
    copy_checkpoint,
    damage,
    letters,
    llama_config,
    make_checkpoint,
    report_of,
    results,
)

pytestmark = pytest.mark.usefixtures("discrete")

PROMPTS = [letters(count) for count in (5, 40, 1, 30)]
COMMON = ["--max-tokens", 6, "--batch-tokens", 24, "--cache-tokens", 96]
SAMPLING = ["--top-k", 8, "--top-p", 0.9]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    config = llama_config(num_hidden_layers=1, eos_token_id=list(range(0, 331, 7)))
    return add_tokenizer(make_checkpoint(tmp_path_factory.mktemp("model"), config))


@pytest.fixture(params=["", "primitives"], ids=["all-kernels", "primitives"])
def servers(request, devplug_llm, folder):
    env = {"DISCRETE_TRAITS": request.param, "DEVPLUG_VALIDATE": 1, "DEVPLUG_FALLBACK": "error"}
    return [Server(devplug_llm, folder, name, *COMMON, env=env) for name in ("discrete", "cpu")]


@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.parametrize("options", [["--weights", "int8"], ["--weights", "int4", *SAMPLING]])
def test_a_batch_gives_the_tokens_of_cpu(servers, folder, options, draft):
    ours = servers[0].batch(PROMPTS, *options, *["--draft", folder] * draft)
    assert results(ours) == results(servers[1].batch(PROMPTS, *options))


@pytest.mark.parametrize("options", [[], SAMPLING])
def test_a_step_that_ran_ahead_of_an_end_token_fails_nobody(servers, folder, tmp_path, options):
    """Only such a step reads an end token here, and its logits are then NaN."""
    prompts, options = list("bcdefg"), [*options, "--max-tokens", 20]
    expected = servers[1].batch(prompts, *options)
    assert any(each["stop_reason"] == "eos" and len(each["tokens"]) < 20 for each in expected)
    ends = {each["tokens"][-1] for each in expected if each["stop_reason"] == "eos"}
    model = copy_checkpoint(folder, tmp_path / "model")
    damage(model, "model.embed_tokens.weight", list(ends))
    for server in servers:
        assert results(server.batch(prompts, *options, "--model", model)) == results(expected)
    reports = servers[1].batch(prompts, *options, "--draft", model)
    assert results(reports) == results(expected)


def test_perplexity_is_that_of_cpu(servers):
    ours, expected = (
        report_of(server.run("--perplexity", "-", "--json", input=letters(120)))["loss"]
        for server in servers
    )
    assert ours == pytest.approx(expected, abs=1e-4)
