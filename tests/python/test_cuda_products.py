"""Hopper's products at sizes that choose each tiling, and the search of cuBLASLt's algorithms."""

import itertools

import pytest
import torch
from safetensors.torch import load_file, save_file

from binding import Error

E4M3 = torch.float8_e4m3fn
WEIGHTS = [(2112, 7168), (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048)]
SIZES = [(m, n, k) for m in (1, 64, 128, 4096) for n, k in WEIGHTS] + list(
    itertools.product((65, 200, 1100), (200, 1000, 3001, 12296), (400, 4112))
)


@pytest.fixture
def gpu(cuda_device, hopper_stream):
    """gpu(op, **inputs) gives the call and its output, on PyTorch's stream."""

    def bind(op, **inputs):
        ((name, like),) = cuda_device.library.infer(op, **inputs).items()
        out = torch.full_like(like, torch.nan, device="cuda")
        assert "hopper takes it" in cuda_device.route(op, **inputs, **{name: out})[1]
        return hopper_stream.bind(op, **inputs, **{name: out}), out

    return bind


def blocks(length):
    return -(-length // 128)


def whole(*shape):
    return torch.randint(-3, 4, shape, device="cuda").float()


def operand(*shape, block_rows):
    """Small integers and powers of two, whose products no step rounds: q, scale and their value."""
    *batch, rows, columns = shape
    q = whole(*shape)
    scale = 2 ** whole(*batch, -(-rows // block_rows), blocks(columns)).clamp(-1, 1)
    spread = scale.repeat_interleave(block_rows, -2).repeat_interleave(128, -1)
    return q.to(E4M3), scale, q * spread[..., :rows, :columns]


def operands(a_shape, b_shape, b_rows=128):
    a, a_scale, x = operand(*a_shape, block_rows=1)
    b, b_scale, w = operand(*b_shape, block_rows=b_rows)
    return {"a": a, "a_scale": a_scale, "b": b, "b_scale": b_scale}, x, w


def check(bound, expected):
    call, out = bound
    call()
    assert torch.equal(out, expected.to(out.dtype))


def scattered_groups(bands, groups):
    """Bands in any order, some of them empty, and the others with padding here and there."""
    group = torch.randint(-1, groups - 1, (bands,), device="cuda").repeat_interleave(128)
    return group.where(torch.rand(bands * 128, device="cuda") < 0.9, -1)[:-5].int()


@pytest.mark.parametrize(("m", "n", "k"), SIZES)
def test_dense_product_is_exact(gpu, m, n, k):
    inputs, x, w = operands((m, k), (n, k))
    check(gpu("fp8_gemm", **inputs), x @ w.T)


@pytest.mark.parametrize("columns", [32, 64, 112, 128, 176, 192, 256])
@pytest.mark.parametrize("rows", [64, 128])
@pytest.mark.parametrize("share", ["none", "a", "b"])
@pytest.mark.parametrize("parts", [1, 2, 3])
def test_each_tiling_is_exact(gpu, monkeypatch, rows, columns, share, parts):
    monkeypatch.setenv("DEVPLUG_CUDA_TILING", f"{rows}x{columns},share={share},parts={parts},*")
    m, n = (1100, 4104) if parts == 1 else (130, 200)
    inputs, x, w = operands((m, 1424), (n, 1424))
    check(gpu("fp8_gemm", **inputs), x @ w.T)


@pytest.mark.parametrize("columns", [128, 192, 256])
@pytest.mark.parametrize("store", ["tile", "boxes"])
def test_each_way_to_store_is_exact(gpu, monkeypatch, columns, store):
    monkeypatch.setenv("DEVPLUG_CUDA_TILING", f"128x{columns},*,store={store}")
    inputs, x, w = operands((2100, 400), (4104, 400))
    check(gpu("fp8_gemm", **inputs), x @ w.T)


def test_an_unknown_tiling_is_refused(gpu, monkeypatch):
    monkeypatch.setenv("DEVPLUG_CUDA_TILING", "7x7*")
    with pytest.raises(Error, match="no tiling.*DEVPLUG_CUDA_TILING=7x7"):
        gpu("fp8_gemm", **operands((8, 128), (8, 128))[0])[0]()


@pytest.mark.parametrize(("m", "n", "k"), [(100, 520, 8192), (2100, 4100, 640)])
@pytest.mark.parametrize("b_rows", [1, 128])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_product_adds_to_c(gpu, m, n, k, b_rows, dtype):
    inputs, x, w = operands((m, k), (n, k), b_rows)
    c = whole(m, n).to(dtype)
    check(gpu("fp8_gemm", **inputs, c=c, dtype=dtype), c + x @ w.T)


@pytest.mark.parametrize(("bands", "n", "k"), [(3, 520, 2048), (61, 2112, 1152), (40, 4096, 512)])
def test_grouped_products_are_exact(gpu, bands, n, k):
    group = scattered_groups(bands, 5)
    inputs, x, w = operands((len(group), k), (5, n, k))
    expected = sum((x * (group == g)[:, None]) @ w[g].T for g in range(5))
    check(gpu("fp8_gemm_grouped", **inputs, group=group), expected)
    check(gpu("matmul_grouped", a=x.bfloat16(), b=w.bfloat16(), group=group), expected)


@pytest.mark.parametrize(("groups", "m", "n"), [(3, 100, 520), (37, 300, 2112), (7, 1024, 4096)])
def test_masked_product_is_exact(gpu, groups, m, n):
    rows = torch.randint(-m // 4, m + m // 4, (groups,), device="cuda").clamp(0, m)
    inputs, x, w = operands((groups, m, 640), (groups, n, 640))
    real = torch.arange(m, device="cuda") < rows[:, None]
    check(gpu("fp8_gemm_masked", **inputs, rows=rows), (x * real[..., None]) @ w.mT)


@pytest.mark.parametrize(("bands", "n", "k"), [(3, 72, 520), (45, 1100, 2112)])
def test_weight_gradients_are_exact(gpu, bands, n, k):
    group = scattered_groups(bands, 5)
    inputs, dout, a = operands((n, len(group)), (k, len(group)), b_rows=1)
    expected = torch.stack([(dout * (group == g)) @ a.T for g in range(5)])
    names = ("dout", "dout_scale", "a", "a_scale")
    fp8 = {name: tensor.T for name, tensor in zip(names, inputs.values(), strict=True)}
    halves = {"dout": dout.T.contiguous().half(), "a": a.T.contiguous().half()}
    for given in (fp8, halves):
        check(gpu("matmul_grouped_wgrad", **given, group=group, groups=5), expected)


def test_experts_beyond_2_31_elements(gpu):
    inputs, x, w = operands((128, 7168), (1, 4096, 7168))
    b = torch.zeros(80, 4096, 7168, dtype=torch.uint8, device="cuda")
    b[-1] = inputs["b"][0].view(torch.uint8)
    inputs |= {"b": b.view(E4M3), "b_scale": inputs["b_scale"].expand(80, -1, -1)}
    group = torch.full((128,), 79, device="cuda")
    check(gpu("fp8_gemm_grouped", **inputs, group=group), x @ w[0].T)


def test_permuted_rows_beyond_2_31_elements(cuda_device):
    x = whole(40000, 7168).bfloat16()
    inputs = {
        "x": x,
        "experts": torch.randint(0, 32, (len(x), 8), device="cuda"),
        "num_experts": 32,
    }
    shapes = cuda_device.library.infer("moe_permute", **inputs)
    moved = {name: torch.empty_like(like, device="cuda") for name, like in shapes.items()}
    back = torch.empty_like(x)
    with cuda_device.wrap(torch.cuda.current_stream().cuda_stream) as stream:
        stream.call("moe_permute", **inputs, **moved)
        stream.call("moe_unpermute", x=moved["out"], rows=moved["rows"], out=back)
        stream.synchronize()
    assert moved["out"].numel() > 2**31 and torch.equal(back, 8 * x)


def repeats_its_bits(call, out):
    call()
    first = out.clone()
    same = torch.ones((), dtype=torch.bool, device="cuda")
    for _ in range(1000):
        out.fill_(torch.nan)
        call()
        same &= (out.view(torch.int16) == first.view(torch.int16)).all()
    return bool(same) and bool(first.isfinite().all())


def rough(inputs):
    return {
        name: torch.randn(tensor.shape, device="cuda").to(tensor.dtype)
        for name, tensor in inputs.items()
    }


@pytest.mark.parametrize("m", [64, 128, 4096])
@pytest.mark.parametrize(("n", "k"), [(2112, 7168), (7168, 2048)])
def test_dense_product_repeats_its_bits(gpu, m, n, k):
    assert repeats_its_bits(*gpu("fp8_gemm", **rough(operands((m, k), (n, k))[0])))


def test_grouped_and_masked_products_repeat_their_bits(gpu):
    group = scattered_groups(33, 4)
    inputs = rough(operands((len(group), 2048), (4, 4096, 2048))[0])
    assert repeats_its_bits(*gpu("fp8_gemm_grouped", **inputs, group=group))
    inputs = rough(operands((4, 600, 2048), (4, 4096, 2048))[0])
    rows = torch.tensor([600, 0, 1, 300], device="cuda")
    assert repeats_its_bits(*gpu("fp8_gemm_masked", **inputs, rows=rows))


def test_graph_follows_new_counts(gpu):
    inputs, x, w = operands((2, 256, 256), (2, 512, 256))
    rows = torch.tensor([0, 0], device="cuda")
    call, out = gpu("fp8_gemm_masked", **inputs, rows=rows)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        call()
    rows.copy_(torch.tensor([256, 3]))
    x[1, 3:] = 0
    check((graph.replay, out), x @ w.mT)


@pytest.fixture
def multiply(cuda_device, devctl, tmp_path):
    """multiply(search) checks a product in a new process, and gives its log and the entries."""
    a, b = (torch.randint(-3, 4, (256, 256)).float() for _ in range(2))
    save_file({"a": a.half(), "b": b.half()}, tmp_path / "in")

    def run(search="on"):
        env = {"DEVPLUG_CUDA_SEARCH": search, "DEVPLUG_CACHE": tmp_path, "DEVPLUG_LOG": "info"}
        done = devctl("run", "matmul", "-d", "cuda", "-i", "in", "-o", "out", cwd=tmp_path, env=env)
        assert (done.returncode == 0) == (search in ("on", "off")), done.stderr
        if done.returncode == 0:
            assert torch.equal(load_file(tmp_path / "out")["out"], (a @ b).half())
        return done.stderr, list(tmp_path.glob("cuda/*"))

    return run


def entry_with(contents, path):
    """A whole entry, as sdk/gpu/README.md describes it."""
    size, check = len(contents).to_bytes(8, "little"), int(path.name, 16)
    for byte in size + contents:
        check = (check ^ byte) * (2**88 + 0x13B) % 2**128
    return b"dpcache\x01" + size + check.to_bytes(16, "little") + contents


def test_search_is_optional_and_remembered(multiply):
    log, entries = multiply("off")
    assert "searched" not in log and not entries
    assert "must be on or off" in multiply("yes")[0]
    log, entries = multiply()
    assert "searched" in log and len(entries) == 1
    assert "searched" not in multiply()[0]


@pytest.mark.parametrize("harm", ["truncated", "changed", "unknown algorithm"])
def test_bad_entry_is_searched_again_and_replaced(multiply, harm):
    (path,) = multiply()[1]
    good, before = path.read_bytes(), path.stat().st_ino
    assert entry_with(good[32:], path) == good
    path.write_bytes(
        {
            "truncated": good[:-9],
            "changed": good[:-1] + bytes([good[-1] ^ 1]),
            "unknown algorithm": entry_with(b"\x7f" * 64, path),
        }[harm]
    )
    log, entries = multiply()
    assert "searched" in log and entries == [path] and path.stat().st_ino != before
    assert "searched" not in multiply()[0]
