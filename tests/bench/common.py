"""What the benchmarks share: timing, the bandwidth of a copy, and tables.

Importing this module makes `binding`, of tests/python, importable.
"""

import argparse
import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))

from binding import Device, Error, Library, Stream  # noqa: E402

__all__ = [
    "Device",
    "Error",
    "Library",
    "Stream",
    "Table",
    "Timer",
    "Work",
    "copy_bandwidth",
    "describe",
    "format_time",
    "keep_freed_memory",
    "make_parser",
    "open_stream",
]

Work = Callable[[], object]

# The size of the copy that a whole model is measured against.
LARGE_COPY_BYTES = {"cpu": 256 << 20, "cuda": 1 << 30}


def make_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with --device and --prefix."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=sorted(LARGE_COPY_BYTES), default="cpu")
    parser.add_argument(
        "--prefix", type=Path, help="the installed devplug (default: $DEVPLUG_TEST_PREFIX)"
    )
    return parser


def describe(device: str) -> str:
    """The hardware and the peer's version, for the head of a report."""
    if device == "cuda":
        hardware = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    else:
        hardware = f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
    return f"{hardware}, PyTorch {torch.__version__}"


def format_time(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 2e-3 else f"{seconds * 1e6:.1f} us"


def keep_freed_memory() -> None:
    """glibc otherwise maps each large tensor afresh, and its first writes fault every page in."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    if not (libc.mallopt(mmap_max, 0) and libc.mallopt(trim_threshold, -1)):
        sys.exit("keeping freed memory needs glibc")


def open_stream(device: Device, name: str, cleanup: ExitStack) -> Stream:
    """On cuda, one that is also PyTorch's current stream."""
    if name != "cuda":
        return cleanup.enter_context(device.stream())
    torch_stream = torch.cuda.Stream()
    cleanup.enter_context(torch.cuda.stream(torch_stream))
    return cleanup.enter_context(device.wrap(torch_stream.cuda_stream))


class Timer:
    """Median times of work that starts with cold caches.

    On cuda the work is queued on PyTorch's current stream and timed by events. On cpu it is done
    when it returns, and timed by the clock.
    """

    def __init__(self, device: str, repeats: int | None = None) -> None:
        self.device = device
        self.repeats = repeats or (25 if device == "cuda" else 9)
        # Caches are flushed by reading: lines left dirty would be written back on the work's time.
        self._flush = torch.ones((256 << 20) // 4, device=device)

    def seconds(self, work: Work) -> float:
        work()
        if self.device == "cuda":
            return statistics.median(self._sample_by_events(work))
        return statistics.median(self._sample_by_clock(work) for _ in range(self.repeats))

    def seconds_once(self, work: Work) -> float:
        """One sample on cpu, after a call that warms it up."""
        work()
        return self._sample_by_clock(work)

    def seconds_in_turn(self, works: Sequence[Work]) -> list[float]:
        """On cpu, for works that are warm."""
        rounds = [[self._sample_by_clock(work) for work in works] for _ in range(self.repeats)]
        return [statistics.median(samples) for samples in zip(*rounds, strict=True)]

    def seconds_with_wait(self, work: Work) -> float:
        """By the clock, up to the end of the device's work: for work that itself waits for it."""
        wait: Work = torch.cuda.synchronize if self.device == "cuda" else lambda: None
        samples = []
        for _ in range(self.repeats + 1):
            self._flush.sum()
            wait()
            start = time.perf_counter()
            work()
            wait()
            samples.append(time.perf_counter() - start)
        return statistics.median(samples[1:])

    def copy_seconds(self, moved_bytes: int) -> float:
        """The time of a copy that reads half of `moved_bytes` and writes the other half."""
        source = torch.rand(moved_bytes // 8, device=self.device)
        target = torch.empty_like(source)
        return self.seconds(lambda: target.copy_(source))

    def _sample_by_clock(self, work: Work) -> float:
        self._flush.sum()
        # PyTorch's workers spin for a while after the flush, and would take cores from others.
        time.sleep(0.02)
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def _sample_by_events(self, work: Work) -> list[float]:
        """Holds the GPU in a spin while Python queues, so that no time between events is Python's.

        A sample whose spin ended before all of it was queued is taken again with a longer spin.
        """
        samples: list[float] = []
        cycles = 1_000_000
        while len(samples) < self.repeats:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(cycles)
            self._flush.sum()
            start.record()
            work()
            end.record()
            started_early = start.query()
            end.synchronize()
            if not started_early:
                samples.append(start.elapsed_time(end) / 1e3)
            elif (cycles := cycles * 2) > 1_000_000_000:
                raise RuntimeError("the work waits for the GPU, so events cannot time it alone")
        return samples


def copy_bandwidth(device: str) -> float:
    """Bytes read and written each second by PyTorch's copy of 1 GiB, or 256 MiB on cpu."""
    moved_bytes = 2 * LARGE_COPY_BYTES[device]
    return moved_bytes / Timer(device).copy_seconds(moved_bytes)


class Table:
    """A Markdown table whose rows appear as they are measured.

    `columns` maps titles to widths. As in `format`, text is aligned left and figures right: the
    first `text_columns` are text.
    """

    def __init__(self, columns: dict[str, int], text_columns: int = 1) -> None:
        self._formats = [
            ("<" if index < text_columns else ">", max(width, len(title)))
            for index, (title, width) in enumerate(columns.items())
        ]
        self.row(list(columns))
        self.row([":".rjust(w, "-") if side == ">" else "-" * w for side, w in self._formats])

    def row(self, cells: Sequence[str]) -> None:
        pairs = zip(cells, self._formats, strict=True)
        print("|", " | ".join(f"{c:{side}{w}}" for c, (side, w) in pairs), "|", flush=True)


@dataclass
class Binder:
    stream: Stream
    timer: Timer

    def bind(self, op: str, /, **arguments: Any) -> tuple[Work, dict[str, torch.Tensor]]:
        """The call, and its outputs after one run."""
        shapes = self.stream.library.infer(op, **arguments)
        outputs = {k: torch.empty_like(v, device=self.timer.device) for k, v in shapes.items()}
        call = self.stream.bind(op, **arguments, **outputs)

        def work() -> None:
            call()
            if self.timer.device == "cpu":
                self.stream.synchronize()

        work()
        return work, outputs
