"""Runs a command and measures its largest resident size.

A child inherits the peak of the process that starts it, so one started from a Python that holds
PyTorch would seem huge. This file, run as a program, is a small process in between.
"""

import os
import subprocess
import sys
from collections.abc import Sequence


def run(command: Sequence[object]) -> tuple[str, int]:
    """The standard output of a command that must succeed, and its peak in bytes."""
    between = [sys.executable, "-S", __file__, *map(str, command)]
    output = subprocess.run(between, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    text, _, peak = output.rpartition("\n")
    return text, int(peak)


def allowed(weights_and_cache: int) -> float:
    """The most memory that running a model may take."""
    return 1.1 * weights_and_cache + 100e6


if __name__ == "__main__":
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    print(f"\n{usage.ru_maxrss * 1024}", end="")
    sys.exit(os.waitstatus_to_exitcode(status))
