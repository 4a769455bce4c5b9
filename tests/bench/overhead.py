"""What devplug itself costs: a call, an allocation, a launch on cuda, and reading manifests."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from common import Table

HERE = Path(__file__).resolve().parent
MANIFESTS = 1000
LISTINGS = 21

EMPTY_KERNEL = """\
.version 7.0
.target sm_80
.address_size 64
.visible .entry nothing(.param .u64 x, .param .u64 y, .param .f32 a, .param .u64 count)
{
    ret;
}
"""

Samples = dict[str, list[float]]


def run(*command: str | Path, plugins: Path | None = None) -> str:
    """The command's output. Settings that add a layer or a log are kept from it."""
    unwanted = {"DEVPLUG_VALIDATE", "DEVPLUG_TRACE", "DEVPLUG_LOG"}
    env = {key: value for key, value in os.environ.items() if key not in unwanted}
    if plugins:
        env["DEVPLUG_PATH"] = ":".join(filter(None, [str(plugins), env.get("DEVPLUG_PATH")]))
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"overhead.py: {Path(command[0]).name} ended with status {done.returncode}")
    return done.stdout


def write_manifest(folder: Path, name: str, library: Path) -> None:
    manifest = {"format": 1, "name": name, "abi": "1.0", "library": str(library)}
    manifest |= {"version": "1.0.0", "vendor": "devplug", "description": "Computes nothing"}
    (folder / f"{name}.json").write_text(json.dumps(manifest, indent=2))


def build(prefix: Path, folder: Path) -> tuple[Path, Path]:
    """The program and the null plugin, whose manifest is in `folder`."""
    library = next(prefix.glob("lib*/**/libdevplug.so.1"), None)
    if not library:
        sys.exit(f"overhead.py: devplug is not installed in {prefix}")
    program, plugin = folder / "overhead", folder / "libdevplug-null.so"
    compiler = [*os.environ.get("CC", "cc").split(), "-O2", f"-I{prefix / 'include'}"]
    linking = [str(library), f"-Wl,-rpath,{library.parent}", "-ldl", "-pthread"]
    run(*compiler, HERE / "overhead.c", "-o", program, *linking)
    run(*compiler, HERE / "overhead_plugin.c", "-o", plugin, "-shared", "-fPIC")
    plugin.chmod(0o755)
    write_manifest(folder, "null", plugin)
    return program, plugin


def sample(program: Path, *arguments: str | Path) -> Samples:
    """For each loop of the program, the nanoseconds of a pass in each round."""
    samples = defaultdict(list)
    for line in run(program, *arguments, plugins=program.parent).splitlines():
        name, nanoseconds = line.split()
        samples[name].append(float(nanoseconds))
    return samples


def listing_milliseconds(prefix: Path, plugin: Path) -> float:
    """The whole life of the process, with the files in the page cache."""
    folder = plugin.with_name("manifests")
    folder.mkdir()
    for number in range(MANIFESTS):
        write_manifest(folder, f"listed{number}", plugin)
    times = []
    for _ in range(LISTINGS):
        start = time.perf_counter()
        listing = run(prefix / "bin" / "devctl", "list", "--no-probe", plugins=folder)
        times.append(1e3 * (time.perf_counter() - start))
        if sum(line.startswith("listed") for line in listing.splitlines()) != MANIFESTS:
            sys.exit("overhead.py: devctl did not list every manifest")
    return median(times)


def report(table: Table, what: str, value: float, unit: str, limit: float | None = None) -> None:
    figure = f"{value:.0f} {unit}" if unit else f"{value:.3f}"
    target = f"{limit} {unit}".strip() if limit else ""
    table.row([what, figure, target, ("yes" if value <= limit else "no") if limit else ""])


def report_launches(table: Table, program: Path) -> None:
    ptx = program.with_suffix(".ptx")
    ptx.write_text(EMPTY_KERNEL)
    samples = sample(program, "cuda", ptx)
    report(table, "`cuLaunchKernel`", median(samples["raw"]), "ns")
    for name, what, limit in (
        ("launch", "`dp_function_launch`", 1.05),
        ("launch_without_context", "the same, from a thread without a context", None),
        ("operator", "`add_rms_norm` on cuda", None),
    ):
        ratios = (ours / raw for ours, raw in zip(samples[name], samples["raw"], strict=True))
        report(table, what, median(samples[name]), "ns")
        report(table, "its time over that of `cuLaunchKernel`", median(ratios), "", limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the installed devplug")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="cuda adds the launches"
    )
    options = parser.parse_args()
    prefix = options.prefix.resolve()
    with tempfile.TemporaryDirectory() as folder:
        program, plugin = build(prefix, Path(folder))
        samples = sample(program, "core", plugin, options.device)
        added = median(a - b for a, b in zip(samples["call"], samples["kernel"], strict=True))
        allocation = median(samples["allocation"])
        table = Table({"what": 48, "measured": 8, "at most": 7, "met": 3})
        report(table, "an operator call, beyond its kernel", added, "ns", 150)
        report(
            table, f"a cached allocation with its free, on {options.device}", allocation, "ns", 100
        )
        listing = listing_milliseconds(prefix, plugin)
        report(table, f"`devctl list --no-probe`, {MANIFESTS:,} manifests", listing, "ms", 100)
        if options.device == "cuda":
            report_launches(table, program)


if __name__ == "__main__":
    main()
