"""--perplexity against transformers."""

import math

import pytest
import torch

from llm_support import (
    Server,
    add_tokenizer,
    assert_refused,
    copy_checkpoint,
    damage,
    encode,
    gpt2_config,
    letters,
    llama_config,
    load_peer,
    make_checkpoint,
    report_of,
)

CONTEXT = 200


@pytest.fixture(scope="module")
def servers(devplug_llm, device_name, tmp_path_factory):
    configs = {
        "llama": llama_config(max_position_embeddings=CONTEXT),
        "gpt2": gpt2_config(n_positions=CONTEXT),
    }
    folders = {
        name: add_tokenizer(make_checkpoint(tmp_path_factory.mktemp(name), config))
        for name, config in configs.items()
    }
    return {
        name: Server(devplug_llm, folder, device_name, "--perplexity", "-")
        for name, folder in folders.items()
    }


@torch.no_grad()
def peer_loss(folder, text, window):
    ids, peer = torch.tensor([encode(folder, text)]), load_peer(folder)
    pieces = [ids[:, at : at + window] for at in range(0, ids.shape[1] - 1, window - 1)]
    total = sum(peer(piece, labels=piece).loss * (piece.shape[1] - 1) for piece in pieces)
    return total.item() / (ids.shape[1] - 1)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
@pytest.mark.parametrize(
    ("length", "window", "windows"), [(2, None, 1), (200, None, 1), (201, None, 2), (150, 40, 4)]
)
def test_windows_agree_with_transformers(servers, name, length, window, windows):
    server, text = servers[name], letters(length)
    options = ["--cache-tokens", window] if window else []
    report = report_of(server.run("--json", *options, input=text))
    expected = peer_loss(server.folder, text, window or CONTEXT)
    assert report["perplexity"] == pytest.approx(math.exp(expected), rel=1e-4)
    assert report["loss"] == pytest.approx(expected, abs=1e-4)
    assert (report["predicted_tokens"], report["windows"]) == (length - 1, windows)
    assert report["routes"]["composed"] == report["routes"]["host"] == 0


def test_the_plain_output_is_the_number(servers):
    server, text = servers["llama"], letters(50)
    expected = math.exp(peer_loss(server.folder, text, CONTEXT))
    assert float(server.run(input=text).stdout) == pytest.approx(expected, rel=1e-4)


def test_refusals(servers, tmp_path):
    run = servers["llama"].run
    assert_refused(run(input="a"), "at least 2 tokens")
    assert_refused(run("--cache-tokens", 1, input="abc"), "at least 2 tokens")
    assert_refused(run("--top-k", 3, input="abc"), "--perplexity", "sampling", status=2)
    (tmp_path / "text").write_bytes(b"caf\xe9")
    assert_refused(run("--perplexity", tmp_path / "text"), "UTF-8 at byte 3")
    model = copy_checkpoint(servers["llama"].folder, tmp_path / "model")
    assert_refused(run("--model", damage(model, "lm_head.weight", 9), input="abc"), "not finite")
