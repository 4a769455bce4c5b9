"""Decoding passes that are replayed as graphs give what plain calls give."""

import pytest
import torch
from safetensors.torch import load_file

from llm_support import (
    Server,
    add_tokenizer,
    gpt2_config,
    letters,
    llama_config,
    make_checkpoint,
    results,
)

SAMPLING = ["--top-k", 8, "--top-p", 0.9, "--seed", 5]
NO_GRAPHS = {"captures": 0, "replays": 0}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    configs = {"llama": llama_config(num_hidden_layers=1), "gpt2": gpt2_config(n_layer=1)}
    return {
        name: add_tokenizer(make_checkpoint(tmp_path_factory.mktemp(name), config))
        for name, config in configs.items()
    }


@pytest.fixture
def server(devplug_llm, folders, device_name):
    return Server(devplug_llm, folders["llama"], device_name)


@pytest.mark.parametrize(
    ("family", "options"),
    [("llama", []), ("gpt2", SAMPLING), ("llama", ["--dtype", "bf16", "--weights", "int4"])],
)
def test_one_graph_serves_a_generation_bit_for_bit(server, folders, tmp_path, family, options):
    """The sequence grows into a second page while it is replayed."""
    options = [*options, "--model", folders[family], "--max-tokens", 30, "--logits"]
    replayed = server.alone(letters(20), *options, tmp_path / "replayed")
    plain = server.alone(letters(20), *options, tmp_path / "plain", "--no-graph")
    assert (replayed["graphs"], plain["graphs"]) == ({"captures": 1, "replays": 27}, NO_GRAPHS)
    assert (replayed["tokens"], replayed["routes"]) == (plain["tokens"], plain["routes"])
    assert torch.equal(*(load_file(tmp_path / name)["logits"] for name in ("replayed", "plain")))


def test_a_short_generation_captures_nothing(server):
    assert server.alone(letters(20), "--max-tokens", 12)["graphs"] == NO_GRAPHS


def compare_batches(server, prompts, *options):
    replayed = server.batch(prompts, *options)
    assert results(replayed) == results(server.batch(prompts, *options, "--no-graph"))
    return replayed[0]["graphs"]


def test_sequences_that_come_and_go_share_graphs(server):
    prompts = [letters(count) for count in (5, 40, 1, 30, 7)]
    graphs = compare_batches(server, prompts, "--max-tokens", 24, "--batch", 2, *SAMPLING)
    assert graphs["captures"] == 2 and graphs["replays"] > 48


@pytest.mark.parametrize("options", [[], SAMPLING])
def test_a_draft_and_its_check_are_replayed(server, folders, options):
    options = [*options, "--draft", folders["gpt2"], "--draft-tokens", 2, "--max-tokens", 60]
    graphs = compare_batches(server, [letters(9), letters(3)], *options)
    assert graphs["captures"] >= 3 and graphs["replays"] > 100


def test_more_shapes_than_are_kept_push_the_oldest_out(server, folders):
    """Each proposal is a pass with a graph of its own, and the last prompt runs alone."""
    options = ["--draft", folders["gpt2"], "--draft-tokens", 30, "--max-tokens", 45, "--batch", 2]
    graphs = compare_batches(server, [letters(count) for count in (3, 4, 5)], *options)
    assert graphs["captures"] > 48


@pytest.mark.usefixtures("discrete")
@pytest.mark.parametrize("traits", ["", "primitives"])
def test_replays_keep_their_order_on_a_device_with_queues(devplug_llm, folders, traits):
    env = {"DISCRETE_TRAITS": traits, "DEVPLUG_VALIDATE": 1, "DEVPLUG_FALLBACK": "error"}
    server = Server(devplug_llm, folders["llama"], "discrete", env=env)
    assert compare_batches(server, [letters(9), letters(3)], "--max-tokens", 20)["replays"] == 17
