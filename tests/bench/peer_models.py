"""The rows of peers.py that are whole models: devplug-llm beside transformers, random weights."""

import argparse
import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import torch

import decode
from peer_session import DTYPE_NAMES, Row, Session, Times

REPEATS = 3


def run_model(session: Session, shape: str, dtype: torch.dtype, prompt: int, tokens: int) -> Times:
    """The time of one new token, or of the whole prompt if `tokens` is 0."""
    device, library = session.timer.device, session.stream.library
    settings = argparse.Namespace(device=device, tokens=tokens or 2)
    ids = list(range(1000, 1000 + prompt))
    # transformers compiles only its decoding, and a static cache slows its prefill.
    static = session.compiles and tokens > 0
    with tempfile.TemporaryDirectory() as name:
        folder, program = Path(name), library.prefix / "bin" / "devplug-llm"
        decode.write_config(folder, shape, dtype)
        ours = [decode.run_ours(program, folder, settings, ids, "bf16") for _ in range(REPEATS)]
        torch.compiler.reset()
        peer = decode.Peer(folder, device, prompt + settings.tokens, static, dtype)
    runs = [peer.run(ids, settings.tokens) for _ in range(1 + static + REPEATS)]
    (own_decode, own_prefill), (their_decode, their_prefill) = map(
        decode.medians, (ours, runs[-REPEATS:])
    )
    peer_name = "compiled" if static else "eager"
    if not tokens:
        return Times(prompt / own_prefill, prompt / their_prefill, peer_name, 0)
    ceiling = ours[0]["weight_bytes_per_token"] / max(decode.copy_bandwidths(library, device))
    return Times(1 / own_decode, 1 / their_decode, peer_name, ceiling)


def model_row(session: Session, shape: str, dtype: torch.dtype, prompt: int, tokens: int) -> Row:
    work = "a token" if tokens else f"prefill of {prompt}"
    measure = functools.partial(run_model, session, shape, dtype, prompt, tokens)
    return Row(f"{shape}, {work}, {DTYPE_NAMES[dtype]}", measure)


def models(session: Session) -> Iterator[Row]:
    if session.timer.device == "cuda":
        for shape in ("llama-3-8b", "llama-3.2-1b"):
            yield model_row(session, shape, torch.bfloat16, 128, 128)
            yield model_row(session, shape, torch.bfloat16, 2048, 0)
        return
    for dtype in (torch.float32, torch.bfloat16):
        yield model_row(session, "smollm2-135m", dtype, 128, 64)
        yield model_row(session, "smollm2-135m", dtype, 512, 0)


def with_threads(count: int, row: Row) -> Times:
    """The ceiling stays that of all cores."""
    usual = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with mock.patch.dict(os.environ, DEVPLUG_CPU_THREADS=str(count)):
            return row.measure()
    finally:
        torch.set_num_threads(usual)


def threads(session: Session) -> Iterator[Row]:
    row = model_row(session, "smollm2-135m", torch.bfloat16, 16, 32)
    for count in (1 << shift for shift in range(torch.get_num_threads().bit_length())):
        yield Row(f"{row.name}, threads: {count}", functools.partial(with_threads, count, row))
