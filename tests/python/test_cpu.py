"""What is particular to the cpu plugin: its settings, its threads, and its cutting of large work.

Settings are read when the device opens, so each scenario runs in a process of its own.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import binding
from moe_support import E4M3, grouped_product, groups_of
from test_ops_quant import stored

DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def integers(*shape, dtype=torch.float32):
    return torch.randint(-2, 3, shape).to(dtype)


def check_product(stream, rows, columns, depth, dtype, transpose_b=False, packed=False):
    """Sums of small integers are exact in any order, so the result must be too."""
    a, bias = integers(rows, depth, dtype=dtype), integers(columns, dtype=dtype)
    b = integers(*((columns, depth) if transpose_b else (depth, columns)), dtype=dtype)
    out = torch.full((rows, columns), torch.nan, dtype=dtype)
    call = {"a": a, "b": b, "bias": bias, "transpose_b": transpose_b, "out": out}
    if packed:
        call["b"] = stream.pack("matmul", "b", **call)
    stream.call("matmul", **call)
    expected = a.float() @ (b.T if transpose_b else b).float() + bias.float()
    assert torch.equal(out, expected.to(dtype)), (rows, columns, depth, dtype, transpose_b, packed)
    if packed and transpose_b:
        table = torch.empty_like(b)
        stream.call("embedding", x=torch.arange(columns), weight=call["b"], out=table)
        assert torch.equal(table, b)


def products(device, stream):
    choose = random.Random(0)
    for rows in (1, 2, 3, 5, 16, 31, 33, 100, 289, 600):
        for dtype in DTYPES:
            for packed in (False, True):
                columns, depth = choose.randint(1, 600), choose.randint(1, 1200)
                check_product(stream, rows, columns, depth, dtype, choose.random() < 0.5, packed)
    check_product(stream, 1, 70001, 33, torch.bfloat16, True, True)
    for packed in (False, True):
        check_product(stream, 4, 48, 50001, torch.bfloat16, packed=packed)
    check_product(stream, 513, 600, 520, torch.float32)


def conversions(device, stream):
    """Every 16-bit number, the ties between neighbours, and what lies just beside those."""
    for dtype in DTYPES[1:]:
        every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
        wide = torch.empty(every.shape)
        stream.call("cast", x=every, dtype=torch.float32, out=wide)
        torch.testing.assert_close(wide, every.float(), rtol=0, atol=0, equal_nan=True)
        ties = ((wide[1:].double() + wide[:-1].double()) / 2).float()
        x = torch.cat([wide, ties, ties.nextafter(ties * 2), ties.nextafter(ties / 2)])
        out = torch.empty(x.shape, dtype=dtype)
        stream.call("cast", x=x, dtype=dtype, out=out)
        torch.testing.assert_close(out, x.to(dtype), rtol=0, atol=0, equal_nan=True)


def streamed_outputs(device, stream):
    """Outputs beyond 16 MiB bypass the cache, in those rows that are aligned."""
    for dtype in DTYPES:
        x, y = integers(2100, 4100, dtype=dtype), integers(4100, dtype=dtype)
        out = torch.empty_like(x)
        stream.call("add", x=x, y=y, out=out)
        assert torch.equal(out, x + y)
        stream.call("copy", x=x.view(-1)[:-1], out=out.view(-1)[1:])
        assert torch.equal(out.view(-1)[1:], x.view(-1)[:-1])


def rounded_rows(device, stream):
    """Two streamed outputs, which lie level with the inputs in a page, then just ahead of them."""
    for dtype in DTYPES:
        for lead in (0, 64 // dtype.itemsize):
            block = torch.empty(4 * 2048 * 4096 + lead, dtype=dtype)
            x, residual = block[: 2 * 2048 * 4096].view(2, 2048, 4096).normal_()
            out, total = block[2 * 2048 * 4096 + lead :].view(2, 2048, 4096)
            x[5, 70], x[6, 90], x[6, 98] = torch.nan, torch.inf, -torch.inf
            stream.call("add_rms_norm", x=x, residual=residual, eps=0.0, out=out, sum=total)
            torch.testing.assert_close(total, x + residual, rtol=0, atol=0, equal_nan=True)
            expected = torch.rms_norm(x[:5].float() + residual[:5], [4096], eps=0.0)
            torch.testing.assert_close(out[:5], expected.to(dtype))
    all_ones = torch.tensor([[-1], [2**31 - 1]], dtype=torch.int32).view(torch.float32)
    x, out = torch.ones(2, 400, dtype=torch.bfloat16), torch.zeros(2, 200, dtype=torch.bfloat16)
    stream.call("fused_swiglu_scale", x=x, scale=all_ones, out=out)
    assert out.isnan().all()


def expert_layer(device, stream):
    """Enough rows to be streamed, and products that the threads share."""
    x, experts = integers(4200, 1024, dtype=torch.bfloat16), torch.randint(0, 3, (4200, 2))
    moved = stream.run("moe_permute", x=x, experts=experts, num_experts=3)
    assert torch.equal(
        stream.run("moe_unpermute", x=moved["out"], rows=moved["rows"])["out"], 2 * x
    )
    group = groups_of([300, 0, 500])
    a, b = x[: len(group), :300], integers(3, 200, 300)
    expected = grouped_product(a.float(), b, group).bfloat16()
    assert torch.equal(
        stream.run("matmul_grouped", a=a, b=b.bfloat16(), group=group)["out"], expected
    )
    scales = {"a_scale": torch.ones(len(a), 3), "b_scale": torch.ones(3, 2, 3)}
    fp8 = stream.run("fp8_gemm_grouped", a=a.to(E4M3), b=b.to(E4M3), group=group, **scales)
    assert torch.equal(fp8["out"], expected)


def check_weights(stream, x, q, bits, group):
    """For operands whose sums are exact in any order, with q as it lies and packed."""
    scale = 2.0 ** torch.randint(-2, 0, (len(q), -(-q.shape[1] // group)))
    w = q * scale.repeat_interleave(group, 1)[:, : q.shape[1]]
    expected = (x.float() @ w.T).to(x.dtype)
    call = {"x": x, "q": stored(q.to(torch.int8), bits), "scale": scale, "bits": bits}
    call |= {"group": group, "out": torch.empty_like(expected)}
    for weights in (call["q"], stream.pack("weight_only_linear", "q", **call)):
        call["out"].fill_(torch.nan)
        stream.call("weight_only_linear", **call | {"q": weights})
        assert torch.equal(call["out"], expected), (x.shape, x.dtype, len(q), bits, group)


def small_weights(device, stream):
    choose = random.Random(0)
    for bits in (4, 8):
        least = -(2 ** (bits - 1))
        for dtype in DTYPES:
            for rows in (1, 3, 7, 17, 49, 300):
                columns, depth = choose.randint(1, 300), choose.randint(1, 2500)
                q = torch.randint(least, -least, (columns, depth))
                group = choose.choice((5, 24, 32, 96, 128, 128, 640, 2500))
                check_weights(stream, integers(rows, depth, dtype=dtype), q, bits, group)
            # Each output is one x, which keeps every bit however small it is beside its group's.
            x = (torch.rand(2, 300) + 1) * 2.0 ** torch.randint(-11, 8, (2, 300))
            x[1] *= -1
            check_weights(stream, x.to(dtype), least * torch.eye(300), bits, 128)
        # The largest digits meet the largest weights.
        x = torch.tensor([[255.0], [-255.0], [130.0]], dtype=torch.bfloat16).repeat(1, 256)
        check_weights(stream, x, torch.tensor([[least], [-least - 1]]).repeat(8, 256), bits, 256)
        x = integers(4, 50001, dtype=torch.bfloat16)
        check_weights(stream, x, integers(20, 50001), bits, 96)


def long_sequences(device, stream):
    """The threads share the keys of those that would hold the others up."""
    for queries, lengths in (([1], [3000]), ([1, 0, 2, 20], [40, 0, 2900, 1500])):
        keys, values = torch.randn(2, 200, 1, 16, 24)
        tables = torch.stack([torch.randperm(200) for _ in lengths])
        q = 2 * torch.randn(sum(queries), 3, 24)
        out = stream.run(
            "paged_attention",
            q=q,
            k_cache=keys,
            v_cache=values,
            block_tables=tables.int(),
            cu_seqlens_q=torch.tensor([0, *queries]).cumsum(0).int(),
            kv_lens=torch.tensor(lengths).int(),
        )["out"]
        for own, ours, pages, length in zip(
            q.split(queries), out.split(queries), tables, lengths, strict=True
        ):
            k, v = (cache[pages].flatten(0, 2)[:length] for cache in (keys, values))
            seen = torch.ones(len(own), length).tril(length - len(own)).bool()
            logits = (own @ k.T / 24**0.5).where(seen[:, None], -torch.inf)
            torch.testing.assert_close(ours, logits.softmax(2) @ v)


def kernels(device, stream):
    for scenario in (
        products,
        conversions,
        streamed_outputs,
        rounded_rows,
        expert_layer,
        small_weights,
        long_sequences,
    ):
        scenario(device, stream)


def workers():
    """The status of each, once there are two. A worker takes its name when it first gets a core."""
    deadline = time.monotonic() + 60
    while True:
        statuses = [(task / "status").read_text() for task in Path("/proc/self/task").iterdir()]
        named = [status for status in statuses if status.startswith("Name:\tdevplug-cpu\n")]
        if len(named) >= 2 or time.monotonic() > deadline:
            return [dict(line.split(":", 1) for line in each.splitlines()) for each in named]
        time.sleep(0.01)


def threads(device, stream):
    assert device.properties()["threads"] == 3

    def multiply(_):
        with device.stream() as own:
            for _ in range(20):
                check_product(own, 8, 512, 256, torch.float32)

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(multiply, range(4)))
    assert len(workers()) == 2
    for status in workers():
        assert int(status["SigBlk"], 16) >> (signal.SIGINT - 1) & 1

    check_product(stream, 512, 512, 512, torch.float32)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    signal.alarm(60)
    with device.library.open("cpu") as reopened, reopened.stream() as own:
        check_product(own, 512, 512, 512, torch.float32)
        assert len(workers()) == 2
    os._exit(0)


def idle_workers(device, stream):
    """A thread that spins or yields is never in the state S."""
    check_product(stream, 100, 512, 256, torch.float32)
    assert len(workers()) == 2
    deadline = time.monotonic() + 60
    while any(status["State"].split()[0] != "S" for status in workers()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    check_product(stream, 100, 512, 256, torch.float32)


def onednn(device, stream):
    def is_loaded():
        return "libdnnl" in Path("/proc/self/maps").read_text()

    check_product(stream, 1, 600, 600, torch.float32)
    assert not is_loaded()
    for transpose_b in (False, True):
        check_product(stream, 530, 515, 520, torch.float32, transpose_b)
    assert is_loaded() == device.properties()["onednn"][0].isdigit()


def one_core(device, stream):
    assert device.properties()["threads"] == 1


@pytest.fixture
def run(prefix, monkeypatch):
    for name in ("ISA", "THREADS", "ONEDNN"):
        monkeypatch.delenv(f"DEVPLUG_CPU_{name}", raising=False)

    def start(scenario, launcher=(), **settings):
        added = {f"DEVPLUG_CPU_{name.upper()}": str(value) for name, value in settings.items()}
        command = [*launcher, sys.executable, scenario.__code__.co_filename, scenario.__name__]
        done = subprocess.run(
            command, env=os.environ | added, capture_output=True, text=True, timeout=600
        )
        if "operating system lacks" in done.stderr:
            pytest.skip(f"this processor lacks {settings['isa']}")
        assert done.returncode == 0, done.stderr
        return done

    return start


@pytest.mark.parametrize(
    ("isa", "count"), [("generic", 2), ("avx2", 3), ("avx512", 1), ("avx512", 16), ("amx", 16)]
)
def test_large_work_is_exact(run, isa, count):
    run(kernels, isa=isa, threads=count)


def test_threads_serve_several_callers_block_signals_and_survive_a_fork(run):
    run(threads, threads=3)


def test_idle_workers_sleep(run):
    run(idle_workers, threads=3)


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "150000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "5000 10000"}, 1),
        ("0::/outside", {"cpu.max": "100000 100000"}, 1),
        ("0::/a", {"a/cpu.max": "100000 50000"}, 2),
        ("0::/a", {"a/cpu.max": "max 100000"}, 1024),
        ("3:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "50000", "cpu/a/cpu.cfs_period_us": "50000"}, 1),
        ("3:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "-1", "cpu/a/cpu.cfs_period_us": "50000"}, 1024),
    ],
)
def test_default_thread_count_follows_the_quota(devctl, tmp_path, group, files, cores):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    source, library = Path(__file__).parents[1] / "stand-ins" / "cgroups.c", tmp_path / "cgroups.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", source, "-o", library], check=True)
    env = {"LD_PRELOAD": library, "STAND_IN_ROOT": tmp_path, "DEVPLUG_CPU_THREADS": ""}
    report = json.loads(devctl("info", "cpu", "--json", env=env).stdout)
    assert report["properties"]["threads"] == min(cores, len(os.sched_getaffinity(0)))


def test_default_thread_count_follows_affinity(run):
    run(one_core, launcher=("taskset", "-c", str(min(os.sched_getaffinity(0)))))


@pytest.mark.parametrize("setting", ["", "off"])
def test_onednn_loads_only_for_large_products(run, setting):
    run(onednn, onednn=setting)


def test_a_broken_onednn_costs_one_warning(run):
    assert run(products, onednn=__file__).stderr.count("going on without oneDNN") == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("ISA", "sse9"), ("THREADS", "0"), ("THREADS", "2x"), ("ONEDNN", "/no/such/libdnnl.so")],
)
def test_a_bad_setting_is_named(devctl, name, value):
    done = devctl("info", "cpu", env={f"DEVPLUG_CPU_{name}": value})
    assert done.returncode == 1
    assert f'DEVPLUG_CPU_{name} is "{value}"' in done.stderr


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with binding.Library().open("cpu") as cpu, cpu.stream() as cpu_stream:
        globals()[sys.argv[1]](cpu, cpu_stream)
