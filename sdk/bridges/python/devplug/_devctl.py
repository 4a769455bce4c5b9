"""The console script: the SDK's devctl, with the plugins of vendors' wheels."""

import os
import signal
import sys

from . import _plugins


def main() -> None:
    places = [os.environ.get("DEVPLUG_PATH"), *map(str, _plugins.added_paths)]
    os.environ["DEVPLUG_PATH"] = ":".join(filter(None, places))
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(_plugins.prefix() / "bin" / "devctl")
    os.execv(program, [program, *sys.argv[1:]])
