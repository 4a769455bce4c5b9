"""Attention on cuDNN, against PyTorch in f32.

Run as a program, this file does one of the checks that need a process of their own.
"""

import itertools
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p

import pytest
import torch

from binding import Error, Library, Status
from test_cuda_guest import current_context, driver, in_own_process, on_side_stream, write_late

BF16, F16 = torch.bfloat16, torch.float16


def problem(batch, queries, keys, heads, groups, depth, width, dtype=BF16, **options):
    """The arguments of both operators. Results start as NaN."""

    def random(*shape):
        return torch.randn(batch, *shape, device="cuda", dtype=dtype)

    args = {"q": random(queries, heads, depth), "dout": random(queries, heads, width)}
    args |= {"k": random(keys, groups, depth), "v": random(keys, groups, width)}
    for name, like in {"out": "dout", "dq": "q", "dk": "k", "dv": "v"}.items():
        args[name] = torch.full_like(args[like], math.nan)
    return args | {"lse": torch.full((batch, heads, queries), math.nan, device="cuda")} | options


def forward_of(args):
    return {name: value for name, value in args.items() if not name.startswith("d")}


def call_both(stream, args, op="attention"):
    stream.call(op, **forward_of(args))
    stream.call(f"{op}_bwd", **args)


def soil_pool(stream):
    """Leaves NaN where the stream's scratch memory will be."""
    dirt = torch.full((1 << 20,), -1, device="cuda", dtype=torch.int32)
    for size in (dirt.nbytes >> shift for shift in range(5)):
        address = stream.alloc(size)
        stream.copy_on_device(address, dirt.data_ptr(), size)
        stream.free(address)


def run_on_cudnn(device, args, op="attention"):
    for name, arguments in ((op, forward_of(args)), (f"{op}_bwd", args)):
        assert re.search("kernel cudnn( on copies)? takes it$", device.route(name, **arguments)[1])
    with device.wrap(0) as stream:
        soil_pool(stream)
        call_both(stream, args, op)
        stream.synchronize()


def expected(args):
    q, k, v = (args[name].detach().float().requires_grad_() for name in "qkv")
    keys, values = (x.repeat_interleave(q.shape[2] // k.shape[2], 2) for x in (k, v))
    logits = torch.einsum("bshd,bthd->bhst", q, keys) * args.get("scale", q.shape[3] ** -0.5)
    if args.get("causal"):
        visible = torch.ones(logits.shape[2:], dtype=torch.bool, device=q.device)
        logits = logits.masked_fill(~visible.tril(k.shape[1] - q.shape[1]), -math.inf)
    if (mask := args.get("mask")) is not None:
        logits = logits.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else logits + mask
    blind = logits.isneginf().all(-1, keepdim=True)
    weights = logits.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    out = torch.einsum("bhst,bthd->bshd", weights, values)
    dq, dk, dv = torch.autograd.grad(out, (q, k, v), args["dout"].float())
    return {"out": out.detach(), "lse": logits.detach().logsumexp(-1), "dq": dq, "dk": dk, "dv": dv}


def assert_near(name, actual, wanted):
    """Results go through three roundings, whose errors go by the size of a typical element."""
    if name == "lse":
        torch.testing.assert_close(actual, wanted, atol=1e-4, rtol=1e-5)
        return
    step = torch.finfo(actual.dtype).eps
    error = actual.float() - wanted
    assert error.norm() <= step * wanted.norm(), name
    assert error.abs().max() <= 2 * step * wanted.abs().max(), name


def assert_right(args):
    for name, wanted in expected(args).items():
        assert_near(name, args[name], wanted)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((2, 512, 512, 4, 4, 128, 128), {"causal": True}),
        ((2, 333, 333, 8, 2, 64, 64, F16), {"causal": True}),
        ((3, 100, 777, 4, 1, 128, 128), {"causal": True, "scale": 0.05}),
        ((2, 300, 77, 3, 3, 72, 40, F16), {}),
        ((1, 200, 200, 1, 1, 64, 128), {}),
    ],
    ids=["causal", "grouped", "continued", "odd", "one head"],
)
def test_results_and_gradients(cuda_device, sizes, options):
    args = problem(*sizes, **options)
    run_on_cudnn(cuda_device, args)
    assert_right(args)


@pytest.mark.parametrize("name", ["q", "k", "v", "dout"])
def test_operand_written_by_the_kernel_just_before(cuda_device, name):
    args = problem(1, 128, 128, 2, 2, 64, 64)
    run_on_cudnn(cuda_device, args)
    with on_side_stream(cuda_device) as stream:
        write_late(stream, args[name])
        if name != "dout":
            stream.call("attention", **forward_of(args))
        stream.call("attention_bwd", **args)
        assert_right(args)


@pytest.mark.parametrize("heads", [(192, 128), (256, 256)], ids=str)
def test_wide_heads(cuda_device, heads):
    if torch.cuda.get_device_capability()[0] != 9:
        pytest.skip("only on Hopper does cuDNN take heads of more than 128 elements")
    args = problem(2, 200, 200, 4, 2, *heads, causal=True)
    run_on_cudnn(cuda_device, args)
    assert_right(args)


def test_each_tensor_has_its_own_strides(cuda_device):
    args = problem(2, 200, 200, 4, 4, 64, 64, causal=True)
    args["q"], args["k"], args["v"] = torch.stack([args[name] for name in "qkv"], 2).unbind(2)
    for name in ("dout", "dk"):
        args[name] = args[name].transpose(1, 2).contiguous().transpose(1, 2)
    run_on_cudnn(cuda_device, args)
    assert_right(args)


def test_without_lse(cuda_device):
    args = problem(2, 200, 200, 4, 4, 64, 64, causal=True)
    arguments = forward_of(args) | {"lse": None}
    assert cuda_device.route("attention", **arguments)[1] == "kernel cudnn takes it"
    with cuda_device.wrap(0) as stream:
        stream.call("attention", **arguments)
    assert_near("out", args["out"], expected(args)["out"])


def test_rows_whose_logits_are_very_negative(cuda_device):
    """The first row's only key has the logit -60000. Every logit of the last row is -inf."""
    args = forward_of(problem(2, 128, 128, 4, 4, 64, 64, F16, causal=True, scale=1.0))
    args["k"].fill_(1)
    args["q"][:, 0], args["q"][:, -1] = -937.5, -math.inf
    assert cuda_device.route("attention", **args)[1] == "kernel cudnn takes it"
    with cuda_device.wrap(0) as stream:
        stream.call("attention", **args)
    torch.testing.assert_close(args["out"][:, 0], args["v"][:, 0])
    assert not args["out"][:, -1].any()
    assert args["lse"][:, :, -1].isneginf().all()


@pytest.mark.parametrize(
    ("shape", "kind", "dtype", "causal"),
    [
        ((2, 4, 203, 203), torch.bool, BF16, False),
        ((2, 1, 1, 203), torch.bool, F16, True),
        ((203, 203), F16, F16, False),
        ((4, 203, 203), torch.float32, BF16, True),
    ],
    ids=["bool", "padding", "additive", "f32"],
)
def test_masks(cuda_device, shape, kind, dtype, causal):
    """Whole tiles of keys are hidden, and in each case some queries see nothing."""
    mask = torch.randn(shape, device="cuda")
    mask[..., :130] = mask[..., 150:160, :] = -math.inf
    mask = mask > -1 if kind == torch.bool else mask.to(kind)
    args = problem(2, 203, 203, 4, 2, 64, 64, dtype, mask=mask, causal=causal)
    run_on_cudnn(cuda_device, args)
    assert_right(args)


@pytest.mark.parametrize("kind", [BF16, torch.float32], ids=str)
def test_mask_of_the_lowest_number(cuda_device, kind):
    """It swallows the logits, so rows of nothing else are uniform. As padding they have no dout."""
    mask = torch.zeros(256, 256, device="cuda", dtype=kind)
    mask[:, :130] = mask[:7] = torch.finfo(kind).min
    args = problem(2, 256, 256, 4, 4, 64, 64, mask=mask)
    args["dout"][:, :7] = 0
    run_on_cudnn(cuda_device, args)
    assert_right(args)


@pytest.mark.parametrize(("queries", "masked"), [(1, False), (1, True), (5, False)], ids=str)
def test_decoding(cuda_device, queries, masked):
    args = problem(16, queries, 1024, 8, 2, 128, 128, causal=True)
    if masked:
        args["mask"] = torch.rand(16, 8, 1, 1024, device="cuda") < 0.5
        args["mask"][3] = False
    assert cuda_device.route("attention", **forward_of(args))[1] == "kernel cudnn takes it"
    with cuda_device.wrap(0) as stream:
        call_both(stream, args)
    assert_right(args)


def test_says_why_it_declines(cuda_device):
    usual = (2, 200, 200, 4, 4, 64, 64)
    shifted = problem(2, 200, 200, 4, 4, 72, 64)["q"][..., 1:65]
    for args, words in [
        (problem(2, 1, 9000, 32, 4, 64, 64), "the call is too small"),
        (problem(2, 300, 200, 4, 4, 64, 64, causal=True), "the first queries see no key"),
        (problem(2, 200, 200, 4, 4, 60, 64), "a head's size is no positive multiple of 8"),
        (problem(*usual, q=shifted), "a head is not dense, or not aligned"),
        (problem(*usual, scale=-1.0), "the scale is not positive"),
        (problem(*usual, mask=torch.zeros(200, 1, device="cuda")), "the mask is the same for all"),
    ]:
        for op, arguments in (("attention", forward_of(args)), ("attention_bwd", args)):
            assert f"kernel cudnn declines: {words}" in cuda_device.route(op, **arguments)[1]


def packed_problem(queries, keys, *heads, spare=0, **options):
    """Sequences of these lengths, then `spare` rows of NaN."""
    if torch.cuda.get_device_capability()[0] != 9:
        pytest.skip("only on Hopper does cuDNN take packed sequences")
    args = problem(1, sum(queries) + spare, sum(keys) + spare, *heads)
    args = {name: tensor[0] for name, tensor in args.items()}
    for name in ("q", "k", "v", "dout"):
        args[name][len(args[name]) - spare :] = math.nan
    for name, lengths in (("cu_seqlens_q", queries), ("cu_seqlens_k", keys)):
        args[name] = torch.tensor([0, *lengths]).cumsum(0).to("cuda", torch.int32)
    return args | options


def assert_packed_right(args):
    wanted = {name: torch.zeros_like(args[name]).float() for name in ("out", "dq", "dk", "dv")}
    wanted["lse"] = torch.full_like(args["lse"], -math.inf)
    bounds = (itertools.pairwise(args[f"cu_seqlens_{side}"].tolist()) for side in "qk")
    for (first, end), (first_key, key_end) in zip(*bounds, strict=True):
        if args["causal"]:
            first = max(first, end - (key_end - first_key))
        if first == end or first_key == key_end:
            continue
        rows = dict.fromkeys(("q", "dout", "out", "dq"), slice(first, end))
        rows |= dict.fromkeys(("k", "v", "dk", "dv"), slice(first_key, key_end))
        one = expected(args | {name: args[name][None, span] for name, span in rows.items()})
        wanted["lse"][:, first:end] = one.pop("lse")[0]
        for name, value in one.items():
            wanted[name][rows[name]] = value[0]
    for name, value in wanted.items():
        assert_near(name, args[name], value)


@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
@pytest.mark.parametrize(
    ("queries", "keys", "heads", "spare"),
    [
        ([300, 17, 190], [300, 17, 190], (4, 4, 128, 128), 0),
        (
            [150, 0, 200, 9, 1, 70, 30, 40, 21],
            [400, 33, 60, 0, 90, 70, 1, 40, 99],
            (4, 2, 64, 64),
            0,
        ),
        ([100, 170], [130, 170], (4, 2, 64, 64), 50),
    ],
    ids=["plain", "idle rows", "stale rows"],
)
def test_packed(cuda_device, queries, keys, heads, spare, causal):
    args = packed_problem(queries, keys, *heads, spare=spare, causal=causal)
    run_on_cudnn(cuda_device, args, "attention_varlen")
    assert_packed_right(args)


@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
def test_packed_with_bounds(cuda_device, causal):
    lengths = [100, 128, 3, 90, 127, 60, 128]
    args = packed_problem(lengths, [2 * n for n in lengths], 4, 2, 64, 64, causal=causal)
    run_on_cudnn(cuda_device, args | {"max_seqlen_q": 128, "max_seqlen_k": 256}, "attention_varlen")
    assert_packed_right(args)


@pytest.mark.parametrize("bound", ["max_seqlen_q", "max_seqlen_k"])
def test_packed_past_a_bound(cuda_device, bound):
    args = packed_problem([100, 170], [100, 170], 4, 4, 64, 64, causal=True)
    with pytest.raises(Error) as raised:
        run_on_cudnn(cuda_device, args | {bound: 169}, "attention_varlen")
    assert raised.value.status == Status.BAD_DATA


def test_packed_with_one_tensor_of_sums(cuda_device):
    args = packed_problem([300, 0, 17, 190], [300, 0, 17, 190], 4, 2, 64, 64, spare=9, causal=True)
    args["cu_seqlens_k"] = args["cu_seqlens_q"]
    run_on_cudnn(cuda_device, args, "attention_varlen")
    assert_packed_right(args)


def test_packed_from_one_projection(cuda_device):
    args = packed_problem([100, 170], [100, 170], 4, 4, 64, 64, causal=True)
    args["q"], args["k"], args["v"] = torch.stack([args[name] for name in "qkv"], 1).unbind(1)
    run_on_cudnn(cuda_device, args, "attention_varlen")
    assert_packed_right(args)


@pytest.mark.parametrize("sums", [[1, 100, 270], [0, -(10**9), 270], [0, 100, 10**9]], ids=str)
def test_packed_with_bad_sums(cuda_device, sums):
    args = packed_problem([100, 170], [100, 170], 4, 4, 64, 64, causal=True)
    args["cu_seqlens_k"].copy_(torch.tensor(sums))
    with pytest.raises(Error) as raised:
        run_on_cudnn(cuda_device, args, "attention_varlen")
    assert raised.value.status == Status.BAD_DATA


def replay_attention(device):
    args = problem(2, 256, 256, 4, 2, 64, 64, causal=True)
    graph = torch.cuda.CUDAGraph()
    with on_side_stream(device) as stream:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            call_both(stream, args)
        for _ in range(2):
            args["q"].normal_()
            graph.replay()
            assert_right(args)
    assert device.route("attention_bwd", **args)[1] == "kernel cudnn takes it"


def test_first_use_inside_a_graph(cuda_device):
    in_own_process(replay_attention, cuda_device, __file__)


def test_threads_share_a_plan_and_keep_their_contexts(cuda_device):
    problems = [problem(2, 384, 384, 4, 2, 64, 64, causal=True) for _ in range(4)]
    torch.cuda.synchronize()

    def work(index):
        context = c_void_p()
        if index == 0:
            driver("cuCtxCreate_v2", byref(context), 0, 0)
        with cuda_device.stream() as stream:
            for _ in range(20):
                call_both(stream, problems[index])
            stream.synchronize()
        assert current_context() == context.value
        if context:
            driver("cuCtxDestroy_v2", context)

    with ThreadPoolExecutor(len(problems)) as threads:
        list(threads.map(work, range(len(problems))))
    for args in problems:
        assert_right(args)


def attend_128k_tokens(device):
    """One head's logits would take 64 GiB, which is 512 times q."""
    args = problem(1, 128 << 10, 128 << 10, 4, 1, 128, 128, causal=True)
    with device.wrap(0) as stream:
        stream.call("attention", **forward_of(args))
    assert device.memory_stats().peak_used_bytes < args["q"].nbytes / 32
    run_on_cudnn(device, args)
    assert args["q"].nbytes < device.memory_stats().peak_used_bytes < 5 * args["q"].nbytes

    # Only the last queries see the last keys, so those alone give the end of every result.
    wanted = expected(args | {name: args[name][:, -64:] for name in ("q", "dout")})
    assert_near("lse", args["lse"][..., -64:], wanted.pop("lse"))
    for name, value in wanted.items():
        assert_near(name, args[name][:, -64:], value[:, -64:])


def test_memory_is_linear_at_128k_tokens(cuda_device):
    in_own_process(attend_128k_tokens, cuda_device, __file__)


if __name__ == "__main__":
    with Library().open(sys.argv[2]) as opened:
        globals()[sys.argv[1]](opened)
