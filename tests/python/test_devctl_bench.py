"""`devctl bench`: its rows and its arithmetic. Times are checked only against a simulated clock."""

import json
import math
import re
import subprocess
from pathlib import Path

import pytest

BRIEF = ("--time", 0.002)
WIDTHS = {"f32": 4, "f16": 2, "bf16": 2, "i64": 8}
METERED_BYTES = 64 << 20
# Their cases shrink only to whole experts, over which a CPU takes seconds for each call.
SLOW = {"fp8_gemm_grouped", "fused_moe", "matmul_grouped", "matmul_grouped_wgrad"}


def measure(devctl, *arguments, status=0, **env):
    result = devctl("bench", *arguments, "--json", env=env)
    assert result.returncode == status, result.stderr + result.stdout
    assert status != 0 or result.stderr == ""
    return json.loads(result.stdout)


def ceilings_of(document):
    return {(entry["name"], entry["dtype"]): entry["rate"] for entry in document["ceilings"]}


def sweep(devctl, device_name, names, *arguments, **env):
    """Gives a document for each run. One glob takes all that share no initial with a slow one."""
    initials = {name[0] for name in names} - {name[0] for name in SLOW}
    globs = [name for name in names if name[0] not in initials]
    globs += [f"[{''.join(initials)}]*"] if initials else []
    return [measure(devctl, device_name, "--op", glob, *BRIEF, *arguments, **env) for glob in globs]


def operators_in(documents):
    return {row["op"] for document in documents for row in document["cases"]}


@pytest.fixture(scope="module", params=["quick", pytest.param("slow", marks=pytest.mark.full)])
def operators(request, devctl, device_name):
    """The dtypes of each slow operator, or of each of the others."""
    listed = json.loads(devctl("ops", device_name, "--json").stdout)["ops"]
    slow = request.param == "slow"
    return {op["name"]: set(op["routes"]) for op in listed if (op["name"] in SLOW) == slow}


@pytest.fixture(scope="module")
def documents(devctl, device_name, operators):
    return sweep(devctl, device_name, operators)


@pytest.fixture(scope="module")
def metered(prefix, tmp_path_factory):
    """The setting that finds tests/plugins/metered.c."""
    folder = tmp_path_factory.mktemp("metered")
    source = Path(__file__).parents[1] / "plugins" / "metered.c"
    flags = ["-shared", "-fPIC", f"-I{prefix / 'include'}"]
    subprocess.run(["cc", *flags, source, "-o", folder / "metered.so"], check=True)
    (folder / "metered.so").chmod(0o755)
    manifest = {"format": 1, "name": "metered", "abi": "1.0", "library": "metered.so"}
    (folder / "metered.json").write_text(json.dumps(manifest))
    return {"DEVPLUG_PATH": folder}


def test_every_operator_has_a_benchmark_case(operators, documents):
    assert operators_in(documents) == set(operators)
    assert "small" not in {row["case"] for document in documents for row in document["cases"]}


def test_the_default_dtypes_are_the_three_floats(devctl, device_name):
    rows = measure(devctl, device_name, "--op", "softmax", *BRIEF)["cases"]
    assert {row["dtype"] for row in rows} == {"f32", "f16", "bf16"}


def test_a_share_is_the_rate_over_the_ceiling_that_allows_least(documents):
    for document in documents:
        ceilings = ceilings_of(document)
        for row in document["cases"]:
            limits = {
                "memory": (row["bytes"], ceilings["memory", None]),
                "call": (1, ceilings["call", None]),
                "arithmetic": (row["operations"], ceilings.get(("arithmetic", row["dtype"]), 1)),
            }
            amount, ceiling = limits[row["bound"]]
            assert amount / ceiling == pytest.approx(max(a / c for a, c in limits.values()))
            assert row["rate"] == pytest.approx(amount / row["seconds"])
            assert row["share"] == pytest.approx(row["rate"] / ceiling)


def matmul_cost(width, a, b):
    (m, k), (n, _) = a, b
    return width * (m * k + n * k + m * n), 2 * m * n * k


def attention_cost(width, q, k_cache, v_cache, block_tables, cu_seqlens_q, kv_lens):
    """In these cases the sequences are alike, and together fill the cache."""
    sequences, pages = block_tables
    fresh, length = q[0] // sequences, pages * k_cache[2]
    pairs = sequences * sum(length - earlier for earlier in range(fresh))
    indices = sequences * pages + cu_seqlens_q[0] + kv_lens[0]
    elements = 2 * math.prod(q) + math.prod(k_cache) + math.prod(v_cache)
    return width * elements + 4 * indices, 4 * pairs * q[1] * q[2]


def drafts_cost(width, seq_lens, **_):
    """Each row has four tokens: read, written, and given two row numbers."""
    (rows,) = seq_lens
    return 4 * rows * (2 * width + 2 * 4) + 4 * (2 * rows + 3 * (rows + 1) + 1), 0


COSTS = {
    "add": lambda width, x, y=(0,): (width * (2 * math.prod(x) + math.prod(y)), 0),
    "swiglu": lambda width, x: (width * math.prod(x) * 3 // 2, 0),
    "rms_norm": lambda width, x, weight: (width * (2 * math.prod(x) + weight[0]), 0),
    "argmax": lambda width, x: (width * math.prod(x) + 8 * x[0], 0),
    "embedding": lambda width, x, weight: (x[0] * (4 + 2 * width * weight[1]), 0),
    "kv_cache_write": lambda width, k, slots, **_: (4 * width * math.prod(k) + 4 * slots[0], 0),
    "matmul": matmul_cost,
    "paged_attention": attention_cost,
    "speculate_pre_process": drafts_cost,
}


@pytest.mark.parametrize("op", COSTS)
def test_bytes_and_operations(devctl, device_name, op):
    for row in measure(devctl, device_name, "--op", op, *BRIEF)["cases"]:
        assert (row["bytes"], row["operations"]) == COSTS[op](WIDTHS[row["dtype"]], **row["shapes"])


def test_validation_finds_nothing(devctl, device_name, operators):
    names = {name for name, dtypes in operators.items() if "bf16" in dtypes}
    documents = sweep(devctl, device_name, names, "--dtype", "bf16", DEVPLUG_VALIDATE=1)
    assert operators_in(documents) == names


def test_times_and_ceilings_are_the_device_s_own(devctl, metered):
    document = measure(devctl, "metered", "--op", "metered.[ps]*", **metered)
    assert document["device"] == "metered:0"
    assert ceilings_of(document) == {
        ("memory", None): pytest.approx(10e9),
        ("to_device", None): pytest.approx(3e9),
        ("to_host", None): pytest.approx(2e9),
        ("call", None): pytest.approx(1e6),
        **{("arithmetic", dtype): None for dtype in ("f32", "f16", "bf16")},
    }
    assert [(row["case"], row["bound"], row["share"]) for row in document["cases"]] == [
        ("small", "call", pytest.approx(1)),
        ("marked", "memory", pytest.approx(0.4)),
        ("unmarked", "memory", pytest.approx(0.4)),
    ]


@pytest.mark.parametrize(
    ("seconds", "env", "lowest", "highest"),
    [
        pytest.param(10, {}, METERED_BYTES // 4, METERED_BYTES // 4, id="memory"),
        pytest.param(10, {"METERED_QUIET": 1}, METERED_BYTES // 4, METERED_BYTES, id="unknown"),
        pytest.param(0.006, {}, 2 << 20, 2 << 20, id="time"),  # a call moves 4 MB in 1 ms
    ],
)
def test_cases_are_scaled_down(devctl, metered, seconds, env, lowest, highest):
    arguments = ("metered", "--op", "metered.sound", "--time", seconds)
    marked, unmarked = measure(devctl, *arguments, **metered, **env)["cases"]
    for row in (marked, unmarked):
        assert row["scaled"]
        assert lowest <= row["bytes"] <= highest
    assert marked["shapes"] == {"x": [1024, marked["bytes"] // 8192]}
    assert unmarked["shapes"] == {"x": [unmarked["bytes"] // 8192, 1024]}


def test_many_rows_share_twenty_seconds(devctl, metered):
    rows = measure(devctl, "metered", "--op", "metered.many", **metered)["cases"]
    assert 20 / 2 < sum(6 * row["seconds"] for row in rows) <= 20  # a row is six calls or more


def test_the_host_route_has_no_share(devctl, metered):
    document = measure(devctl, "metered", "--op", "matmul", "--dtype", "f32", *BRIEF, **metered)
    rows = {(row["route"], row["bound"], row["share"]) for row in document["cases"]}
    assert rows == {("host", None, None)}


def test_a_failure_costs_one_row(devctl, metered):
    document = measure(devctl, "metered", "--op", "metered.broken", status=1, **metered)
    errors = {row["case"]: row["error"] for row in document["cases"]}
    assert "index" in errors.pop("faulty")
    assert 'cannot read "y=[4]"' in errors.pop("unreadable")
    assert f"needs {2**35} bytes" in errors.pop("too_large")
    assert errors == {"marked": None, "unmarked": None, "last": None}


def test_the_table(devctl, metered):
    result = devctl("bench", "metered", "--op", "metered.broken", "--dtype", "f32", env=metered)
    rows = {
        cells[0]: cells[1:] for cells in map(re.compile("  +").split, result.stdout.split("\n"))
    }
    assert rows["memory"] == ["10.0 GB/s", "a copy of 8.0 MiB, counting reads and writes"]
    assert rows["arithmetic f32"][0] == "unknown"
    marked = ["f32", "native", "4.19 ms", "4.00 GB/s", "40% of memory", "1024x2048 (scaled)"]
    assert rows["metered.broken/marked"] == marked
    assert rows["metered.broken/faulty"][:2] == ["f32", "failed"]
    assert (result.returncode, result.stderr) == (1, "devctl: 3 of 11 measurements failed\n")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("ref --op nothing*", 1, "no operator matches 'nothing*'"),
        ("ref --op softmax --dtype i8", 1, "no operator that matches 'softmax' takes i8"),
        ("nowhere", 1, "nowhere"),
        ("ref --dtype float", 2, "--dtype takes one of bool, u8"),
        ("ref --time 0", 2, "--time takes seconds"),
    ],
)
def test_refusals(devctl, line, status, message):
    result = devctl("bench", *line.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
