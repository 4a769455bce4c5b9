"""paged_attention on tensor cores, against PyTorch in f32."""

import pytest
import torch

from binding import Error, Status
from paged_support import Layout, has_near_rows, paged_batch, paged_result
from test_cuda_attention import soil_pool
from test_cuda_guest import on_side_stream

BATCHES = {
    "one key": [(1, 1)],
    "one cluster for each head": [(1, 2100)],
    "drafts in clusters": [(3, 500), (0, 7), (2, 65)],
    "as many tokens as sequences": [(0, 0)] * 40 + [(40, 800), (1, 1)],
    "decodes": [(1, 1 + 37 * index) for index in range(70)],
    "one long among short": [(1, 40)] * 20 + [(1, 30000)] + [(1, 129)] * 20,
    "drafts": [(1 + index % 8, 8 + 211 * index) for index in range(19)],
    "prefill": [(333, 333), (128, 128), (65, 65)],
    "chunk of a long prompt": [(70, 9000)],
    "mixed": [(1, 900), (200, 1500), (0, 0), (4, 3000), (17, 17), (1, 64)],
    "prefill among empty rows": [(0, 0)] * 150 + [(140, 700)] + [(0, 5)] * 150,
}
LAYOUTS = [
    Layout(),
    Layout(4, 4, 128, 1, torch.float16),
    Layout(9, 3, 64, 256),
    Layout(8, 1, 64, 5, torch.float16),
    Layout(10, 2, 80, 48),
    Layout(71, 1, 40, 32),
    Layout(4, 2, 256, 16),
    Layout(7, 1, 192, 64, torch.float16),
]


def attend(device, batch, **options):
    """The result and the scratch memory start as NaN."""
    out = options.pop("out", torch.empty_like(batch["q"])).fill_(torch.nan)
    call = batch | options | {"out": out}
    route = device.route("paged_attention", **call)[1]
    if "too little shared memory" in route and torch.cuda.get_device_capability()[1] in (6, 9):
        pytest.skip("this chip has too little shared memory for such heads")
    assert route == "kernel tensor cores takes it"
    with device.wrap(0) as stream:
        soil_pool(stream)
        stream.call("paged_attention", **call)
        stream.synchronize()
    return out


def assert_right(out, batch, scale=None):
    """The probabilities are rounded, and then the result."""
    assert has_near_rows(out, paged_result(batch, torch.float32, scale), roundings=2)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: "-".join(map(str, layout)))
@pytest.mark.parametrize("name", BATCHES)
def test_results(cuda_device, name, layout):
    batch = paged_batch(BATCHES[name], layout, "cuda")
    out = attend(cuda_device, batch)
    assert_right(out, batch)
    assert torch.equal(attend(cuda_device, batch), out)


@pytest.mark.parametrize("name", BATCHES)
def test_wide_table_and_padding_rows(cuda_device, name):
    batch = paged_batch(BATCHES[name], Layout(), "cuda", padding=5, capacity=1 << 18)
    assert_right(attend(cuda_device, batch), batch)


@pytest.mark.parametrize("scale", [0.0, -0.2, 1.5])
@pytest.mark.parametrize("name", ["one cluster for each head", "mixed"])
def test_scales(cuda_device, name, scale):
    batch = paged_batch(BATCHES[name], Layout(), "cuda")
    assert_right(attend(cuda_device, batch, scale=scale), batch, scale)


@pytest.mark.parametrize("name", ["one cluster for each head", "mixed"])
def test_huge_equal_logits_give_the_mean(cuda_device, name):
    batch = paged_batch(BATCHES[name], Layout(dtype=torch.float16), "cuda")
    batch["q"].fill_(16384)
    batch["k_cache"].fill_(-16384)
    assert_right(attend(cuda_device, batch), batch, scale=0.0)


@pytest.mark.parametrize("name", ["drafts in clusters", "mixed"])
def test_strides(cuda_device, name):
    batch = paged_batch(BATCHES[name], Layout(), "cuda")
    by_place = torch.stack([batch[cache].transpose(1, 2) for cache in ("k_cache", "v_cache")], 2)
    batch["k_cache"], batch["v_cache"] = by_place.transpose(1, 3).unbind(2)
    batch["q"] = torch.cat([batch["q"]] * 2, 1)[:, 32:]
    for table in ("block_tables", "cu_seqlens_q", "kv_lens"):
        batch[table] = torch.stack([batch[table]] * 3, -1)[..., 1]
    out = batch["q"].transpose(0, 1).contiguous().transpose(0, 1)
    assert_right(attend(cuda_device, batch, out=out), batch)


def test_pages_beyond_4_gib(cuda_device):
    batch = paged_batch(BATCHES["mixed"], Layout(), "cuda")
    used = len(batch["k_cache"])
    cache = batch["k_cache"].new_empty(150_000, *batch["k_cache"].shape[1:])
    cache[-used:] = batch["k_cache"]
    batch["block_tables"] += len(cache) - used
    batch["k_cache"] = batch["v_cache"] = cache
    assert_right(attend(cuda_device, batch), batch)


@pytest.mark.parametrize(
    "steps",
    [
        [[(1, 3000)], [(1, 1)], [(0, 9)]],
        [
            [(1, 3000), (98, 200), (1, 5)],
            [(4, 70), (4, 2900), (4, 4)],
            [(0, 0), (0, 0), (90, 3000)],
        ],
    ],
    ids=["one", "three"],
)
def test_graph_follows_new_lengths(cuda_device, steps):
    tokens = sum(new for new, _ in steps[0])
    batch = paged_batch([(0, 3008)] * len(steps[0]), Layout(), "cuda", padding=tokens)
    out, graph = torch.empty_like(batch["q"]), torch.cuda.CUDAGraph()
    with on_side_stream(cuda_device) as stream:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            stream.call("paged_attention", **batch, out=out)
        for lengths in steps:
            new, keys = torch.tensor(lengths).T
            batch["cu_seqlens_q"][1:] = new.cumsum(0)
            batch["kv_lens"][:] = keys
            graph.replay()
            assert_right(out, batch)


@pytest.mark.parametrize("lengths", [[(1, 700)], BATCHES["mixed"]], ids=["decode", "mixed"])
@pytest.mark.parametrize(
    "last", ["q", "k_cache", "v_cache", "block_tables", "cu_seqlens_q", "kv_lens"]
)
def test_reads_what_the_kernels_just_before_it_wrote(cuda_device, last, lengths):
    """It may start while they run, and look at their outputs too soon. A long one holds them up."""
    batch = paged_batch(lengths, Layout(), "cuda")
    row = torch.randn(1, 1 << 20, device="cuda")
    late = {name: torch.zeros_like(tensor) for name, tensor in batch.items()}
    out, graph = torch.empty_like(batch["q"]), torch.cuda.CUDAGraph()
    with on_side_stream(cuda_device) as stream:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            for name in batch.keys() - {last}:
                stream.call("copy", x=batch[name], out=late[name])
            stream.call("rms_norm", x=row, out=row)
            stream.call("copy", x=batch[last], out=late[last])
            stream.call("paged_attention", **late, out=out)
        for stale in (-1, 0, 1, 1 << 14):
            for tensor in late.values():
                tensor.fill_(stale)
            graph.replay()
            stream.synchronize()
            assert_right(out, batch)


@pytest.mark.parametrize("name", ["drafts in clusters", "drafts", "prefill"])
@pytest.mark.parametrize(
    ("table", "place", "value", "message"),
    [
        ("block_tables", (0, 0), 10**6, "index"),
        ("block_tables", (2, 4), -1, "index"),
        ("kv_lens", 0, 2**31 - 1, "lengths"),
        ("kv_lens", 2, 1, "lengths"),
        ("cu_seqlens_q", 0, -(2**31), "lengths"),
        ("cu_seqlens_q", 1, 2**31 - 1, "lengths"),
        ("cu_seqlens_q", 2, 0, "lengths"),
        ("cu_seqlens_q", -1, -5, "lengths"),
    ],
)
def test_faults(cuda_device, name, table, place, value, message):
    batch = paged_batch(BATCHES[name], Layout(), "cuda")
    batch[table][place] = value
    with pytest.raises(Error, match=message) as raised:
        attend(cuda_device, batch)
    assert raised.value.status == Status.BAD_DATA


@pytest.mark.parametrize(
    ("lengths", "layout", "reason"),
    [
        ([(2, 50)], Layout(head_size=320), "more than 256 elements"),
        ([(2, 50)], Layout(head_size=50), "multiples of 16 bytes"),
        ([(0, 0)] * 4096 + [(2, 50)], Layout(), "more than 4096 sequences"),
    ],
    ids=["wide heads", "odd heads", "many sequences"],
)
def test_the_portable_kernels_take_the_rest(cuda_device, lengths, layout, reason):
    batch = paged_batch(lengths, layout, "cuda")
    out = torch.full_like(batch["q"], torch.nan)
    assert reason in cuda_device.route("paged_attention", **batch, out=out)[1]
    with cuda_device.wrap(0) as stream:
        stream.call("paged_attention", **batch, out=out)
    assert_right(out, batch)
