"""Batches for paged_attention, and what PyTorch makes of them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# Each sequence's new tokens and keys.
Lengths = Sequence[tuple[int, int]]


class Layout(NamedTuple):
    heads: int = 32
    kv_heads: int = 8
    head_size: int = 128
    page_size: int = 16
    dtype: torch.dtype = torch.bfloat16


def paged_batch(
    lengths: Lengths, layout: Layout, device: str = "cpu", padding: int = 0, capacity: int = 0
) -> dict[str, Tensor]:
    """The inputs, with pages in shuffled order and `padding` rows of q that no sequence owns.

    A row of the table holds at least `capacity` keys. What is not needed is NaN, or no page.
    """
    heads, kv_heads, head_size, page_size, dtype = layout
    counts = [-(-keys // page_size) for _, keys in lengths]
    tables = torch.full((len(lengths), max(*counts, -(-capacity // page_size))), -7)
    shape = (2, sum(counts), kv_heads, page_size, head_size)
    caches = torch.randn(shape, dtype=dtype, device=device)
    owned = torch.randperm(sum(counts)).split(counts)
    for table, pages, (_, keys) in zip(tables, owned, lengths, strict=True):
        table[: len(pages)] = pages
        if keys % page_size:
            caches[:, int(pages[-1]), :, keys % page_size :] = torch.nan
    starts = [0, *itertools.accumulate(new for new, _ in lengths)]
    return {
        "q": torch.randn(starts[-1] + padding, heads, head_size, dtype=dtype, device=device),
        "k_cache": caches[0],
        "v_cache": caches[1],
        "block_tables": tables.to(device, torch.int32),
        "cu_seqlens_q": torch.tensor(starts).to(device, torch.int32),
        "kv_lens": torch.tensor([keys for _, keys in lengths]).to(device, torch.int32),
    }


def sequences(batch: dict[str, Tensor]) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """For each with new tokens, its rows of q, and its q, k and v as [heads, tokens, elements]."""
    starts = itertools.pairwise(batch["cu_seqlens_q"].tolist())
    page_size = batch["k_cache"].shape[2]
    for (begin, end), table, keys in zip(
        starts, batch["block_tables"], batch["kv_lens"].tolist(), strict=True
    ):
        if begin < end:
            pages = table[: -(-keys // page_size)]
            k, v = (batch[n][pages].transpose(0, 1).flatten(1, 2) for n in ("k_cache", "v_cache"))
            yield slice(begin, end), batch["q"][begin:end].transpose(0, 1), k[:, :keys], v[:, :keys]


def paged_result(
    batch: dict[str, Tensor], dtype: torch.dtype, scale: float | None = None
) -> Tensor:
    """Computed in `dtype`."""
    out = torch.zeros_like(batch["q"], dtype=dtype)
    for rows, q, k, v in sequences(batch):
        new, keys = q.shape[1], k.shape[1]
        mask = torch.ones(new, keys, dtype=torch.bool, device=q.device).tril(keys - new)
        out[rows] = F.scaled_dot_product_attention(
            q.to(dtype), k.to(dtype), v.to(dtype), mask, scale=scale, enable_gqa=True
        ).transpose(0, 1)
    return out


def has_near_rows(actual: Tensor, wanted: Tensor, roundings: int) -> bool:
    """Whether each head of each token errs by at most so many roundings, in norm. NaN does not."""
    error = (actual.to(wanted.dtype) - wanted).norm(dim=-1)
    return bool(
        (error <= roundings * torch.finfo(actual.dtype).eps / 2 * wanted.norm(dim=-1)).all()
    )
