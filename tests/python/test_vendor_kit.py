"""What a vendor starts from: the minimal plugin, `devctl new` and the tutorial.

Everything is built outside the checkout, against the installed SDK alone.
"""

import json
import os
import re
import resource
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import llm_support

ROOT = Path(__file__).parents[2]
QUIET = {"DEVPLUG_FALLBACK": "allow"}
STRICT = "-O2 -Wshadow -Wmissing-prototypes -Werror"


def shell(script, folder, *, path=None, check=True, **env):
    """Runs bash with no way to find devplug but `path` and `env`. Returns all that it printed."""
    folders = [f for f in os.environ["PATH"].split(":") if not Path(f, "devctl").exists()]
    kept = {k: v for k, v in os.environ.items() if not re.match("PKG_CONFIG|DEVPLUG_PATH", k)}
    added = {"PATH": ":".join([str(path)] * bool(path) + folders), "PKG_CONFIG_LIBDIR": os.devnull}
    process = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=kept | added | {key: str(value) for key, value in env.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=900,
    )
    assert (process.returncode == 0) == check, process.stdout[-6000:]
    return process.stdout


@pytest.fixture(scope="module")
def autotools(missing):
    for tool in ("autoreconf", "libtoolize", "pkg-config"):
        if not shutil.which(tool):
            missing(f"{tool} is needed to build the package of devctl new")


@pytest.fixture(scope="module")
def minimal(prefix, tmp_path_factory):
    """The folder of the installed sample, built by the command in its comment."""
    folder = tmp_path_factory.mktemp("minimal") / "sample"
    shutil.copytree(prefix / "share/devplug/samples/minimal-plugin", folder)
    command = re.search(r"^ \* +(cc .*)", (folder / "minimal.c").read_text(), re.M)[1]
    shell(command, folder, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    return folder


@pytest.fixture(scope="module")
def package(autotools, prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("acme")
    printed = shell(
        f"devctl new acme d && cd d && autoreconf -i && ./configure --prefix={folder}/P"
        " && make install",
        folder,
        path=prefix / "bin",
        CFLAGS=STRICT,
    )
    assert "warning" not in printed
    return folder / "d"


@pytest.fixture(scope="module")
def acme(package):
    return package.parent / "P/lib/devplug"


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def model(request, tmp_path_factory):
    config = getattr(llm_support, f"{request.param}_config")()
    return llm_support.make_checkpoint(tmp_path_factory.mktemp(request.param), config)


def test_the_minimal_plugin_is_short_and_not_among_the_real_ones(minimal, prefix):
    assert len((minimal / "minimal.c").read_text().splitlines()) <= 100
    assert not list((prefix / "lib/devplug").glob("*minimal*"))


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("name", ["minimal", "acme"])
def test_a_model_gives_the_tokens_of_cpu(request, devplug_llm, model, name, dtype):
    env = QUIET | {"DEVPLUG_PATH": request.getfixturevalue(name)}
    common = ["--model", model, "--prompt-ids", "5,9,2", "--max-tokens", 12, "--dtype", dtype]

    def generate(device, **more):
        process = devplug_llm(*common, "--json", "--device", device, env=env | more)
        return llm_support.report_of(process)

    expected = generate("cpu")["tokens"]
    for report in (generate(name), generate(name, DEVPLUG_VALIDATE=1)):
        assert report["tokens"] == expected
        assert (report["routes"]["native"] > 0) == (name == "acme")


@pytest.mark.parametrize("name", ["minimal", "acme"])
def test_the_suite_passes(request, devctl, name):
    process = devctl("test", name, "--json", env={"DEVPLUG_PATH": request.getfixturevalue(name)})
    assert process.stdout, process.stderr
    report = json.loads(process.stdout)
    assert [case for case in report["cases"] if case["status"] == "failed"] == []
    assert process.returncode == 0 and report["passed"] > 0
    names = [case["name"].split("/") for case in report["cases"] if case["status"] == "passed"]
    passed = {(name[0], name[2]) for name in names if name[1] == "small"}
    native = {("embedding", dtype) for dtype in ("f32", "f16", "bf16")}
    assert passed == (native if name == "acme" else set())


def test_a_kernels_refusal_is_one_heading_in_all_dtypes(devctl, acme):
    result = devctl("test", "acme", "--op", "embedding", env={"DEVPLUG_PATH": str(acme)})
    lines = result.stdout.splitlines()
    assert [line for line in lines if "out is not contiguous" in line] == [
        "  takes the host route: kernel embedding declines: out is not contiguous"
    ]


def test_bench_needs_neither_streams_nor_kernels(devctl, minimal):
    arguments = ("minimal", "--op", "add", "--time", 0.002, "--json")
    report = llm_support.report_of(devctl("bench", *arguments, env={"DEVPLUG_PATH": minimal}))
    known = {ceiling["name"] for ceiling in report["ceilings"] if ceiling["rate"]}
    assert known == {"memory", "to_device", "to_host", "call"}
    assert {(row["route"], row["share"]) for row in report["cases"]} == {("host", None)}


def test_the_plugin_exports_one_symbol_and_does_not_link_devplug(acme):
    assert shell("nm -D --defined-only -j libdevplug-acme.so", acme).split() == ["dp_plugin_entry"]
    assert "[libdevplug.so" not in shell("readelf -d libdevplug-acme.so", acme)


def test_distcheck_passes_and_git_ignores_all_that_is_built(package, devctl, tmp_path):
    assert "ready for distribution" in shell("make distcheck TESTFLAGS='--op embedding'", package)
    made = json.loads(devctl("new", "acme", tmp_path, "--json").stdout)["files"]
    seen = shell("git init -q . 2>/dev/null; git ls-files --others --exclude-standard", package)
    assert set(seen.split()) == set(made) - {".devctl-path"}


def test_make_check_fails_for_a_wrong_kernel(package, tmp_path):
    copy = shutil.copytree(package, tmp_path / "d")
    source = copy / "embedding.c"
    source.write_text(source.read_text().replace("(size_t)row_bytes", "(size_t)row_bytes - 1"))
    printed = shell(
        "./configure && make check TESTFLAGS='--op embedding'", copy, check=False
    ).split("test acme")
    assert "embedding" in printed[1].split("\n", 1)[1]


def test_a_moved_sdk_is_found_and_an_odd_name_builds(autotools, prefix, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    shutil.copytree(prefix, first, symlinks=True)
    shell(f"{first}/bin/devctl new 3D-Chip_x && cd 3D-Chip_x && autoreconf -i", tmp_path)
    folder = tmp_path / "3D-Chip_x"
    shell("./configure", folder)
    assert f"-I{first}/" in (folder / "Makefile").read_text()

    first.rename(second)
    assert "put its devctl on PATH" in shell("./configure", folder, check=False)
    shell("./configure && make", folder, path=second / "bin")
    assert f"-I{second}/" in (folder / "Makefile").read_text()
    assert "3d-chip_x:0" in shell(
        f"{second}/bin/devctl list", folder, DEVPLUG_PATH=folder / ".libs"
    )


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        *((name, "1 to 63 letters") for name in ("", "a" * 64, "a b", "a.b", "../a", "é")),
        ("AUTO", "reserved"),
        ("ref", "reserved"),
        ("-x", "option"),
        ("a-dnl", "macro"),
        ("m4_x", "macro"),
    ],
)
def test_a_bad_name_is_refused_with_the_rule(devctl, tmp_path, name, rule):
    process = devctl("new", "--", name, "d", cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    assert rule in process.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", [None, ".", "a/b c/", "a/../b"])
def test_json_lists_the_files_that_were_written(devctl, tmp_path, folder):
    process = devctl("new", "acme", *[folder] * bool(folder), "--json", cwd=tmp_path)
    report = llm_support.report_of(process)
    assert (report["name"], report["directory"]) == ("acme", folder or "acme")
    made = (tmp_path / report["directory"]).resolve()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(report["files"]) == sorted(str(path.relative_to(made)) for path in files)
    assert not [path for path in files if re.search("%[A-Z]+%", path.read_text())]


@pytest.mark.parametrize("folder", [".", "README.md", "README.md/d", "missing/.."])
def test_nothing_is_overwritten(devctl, tmp_path, folder):
    (tmp_path / "README.md").write_text("mine")
    process = devctl("new", "acme", folder, cwd=tmp_path)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("folder", [".", "a/b"])
def test_a_failed_write_leaves_nothing_behind(devctl, tmp_path, folder):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    process = devctl("new", "acme", folder, cwd=tmp_path, preexec_fn=limit)
    assert process.returncode == 1 and "cannot write" in process.stderr
    assert not list(tmp_path.iterdir())


def as_commands(language, text):
    """A block of the tutorial as shell commands. A diff inserts lines after one that it quotes."""
    if language == "c":
        return f"printf %s {shlex.quote(text)} >{text.split()[1]}\n"
    if language == "diff":
        commands = ""
        for name, anchor, added in re.findall(r"^--- (.*)\n (.*)\n((?:\+.*\n)+)", text, re.M):
            lines = shlex.quote(re.sub(r"^\+", "", added, flags=re.M))
            commands += f"line=$(grep -nFx -- {shlex.quote(anchor)} {name})\n"
            commands += f'printf %s {lines} | sed -i "${{line%%:*}}r /dev/stdin" {name}\n'
        return commands
    # Bash does not stop for a failure in the middle of `a && b`.
    return text.replace(" && ", "; ")


def test_the_tutorial_runs_as_written(autotools, prefix, devplug_llm, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```(sh|c|diff)\n(.*?)^```", page, re.M | re.S)
    script = "".join(f"{as_commands(*block)}echo '<end>'\n" for block in blocks)
    # The page has tested its slow matmul already when it comes to `make check`.
    env = {"CFLAGS": STRICT, "TESTFLAGS": "--op embedding"}
    printed = shell(script, tmp_path, path=prefix / "bin", **env).split("<end>\n")

    def output_of(command):
        return [printed[i] for i, (_, text) in enumerate(blocks) if command in text]

    before, after = (re.findall(r"\d\. (\w+) +f32", text) for text in output_of("DEVPLUG_LOG=info"))
    assert "matmul" in before and set(after) == set(before) - {"matmul"}
    assert re.search("matmul +native +f32", output_of("--why")[0])
    assert re.search(r"acme\.square .*native", output_of("acme.*")[0])
    assert "devplug:" not in output_of("DEVPLUG_VALIDATE")[0]
    assert json.loads((tmp_path / "acme/trace.json").read_text())
    assert (tmp_path / "acme/devplug-acme-0.1.0.tar.gz").exists()
    assert re.search(r"acme .*ready", printed[-2])
