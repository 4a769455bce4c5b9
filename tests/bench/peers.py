"""Every headline row beside its best peer and the measured ceiling, in one run.

Times are medians with cold caches. `ratio` is the peer's time over ours, and `share` the ceiling's
over ours. The ceiling is a copy of as many bytes, for a model's token at the rate of a large copy;
where arithmetic bounds, it is as many operations at the rate of a large product of cuBLAS's. Our
outputs are allocated, and matmul's weights packed, beforehand.
"""

import re
import sys
from contextlib import ExitStack

import torch

import common
import peer_models
import peer_operators
from peer_session import Row, Session

PARTS = {
    "fused": peer_operators.fused,
    "lengths": peer_operators.lengths,
    "thin": peer_operators.thin,
    "others": peer_operators.others,
    "models": peer_models.models,
    "threads": peer_models.threads,
}
DEVICE_PARTS = {
    "cpu": ("fused", "models", "threads"),
    "cuda": ("fused", "lengths", "thin", "others", "models"),
}


def report(rows: list[Row]) -> bool:
    """One failure does not cost the other rows. True if there was none."""
    columns = {"work": 42, "ours": 9, "peer": 9, "best peer": 11, "ceiling": 9}
    table = common.Table(columns | {"ratio": 5, "share": 5})
    right = True
    for row in rows:
        try:
            ours, peer, peer_name, ceiling = row.measure()
        except (common.Error, RuntimeError) as error:
            print(f"{row.name} FAILED: {error}", file=sys.stderr, flush=True)
            right = False
            continue
        bound, share = (
            (common.format_time(ceiling), f"{ceiling / ours:.0%}") if ceiling else ("", "")
        )
        times = map(common.format_time, (ours, peer))
        table.row([row.name, *times, peer_name, bound, f"{peer / ours:.2f}", share])
    return right


def main() -> int:
    parser = common.make_parser(__doc__)
    parser.add_argument(
        "--part", choices=PARTS, action="append", help="default: all for the device"
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="only the rows that match")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument(
        "--reuse-memory", action="store_true", help="on cpu, spare PyTorch its page faults"
    )
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    possible = DEVICE_PARTS[options.device]
    parts = options.part or possible
    if not set(parts) <= set(possible):
        parser.error(f"the parts for {options.device} are {', '.join(possible)}")
    if options.reuse_memory:
        common.keep_freed_memory()
    torch.manual_seed(0)
    with ExitStack() as cleanup:
        device = cleanup.enter_context(common.Library(options.prefix).open(options.device))
        device.set_fallback("error")
        stream = common.open_stream(device, options.device, cleanup)
        session = Session(stream, common.Timer(options.device), on_gpu and not options.no_compile)
        rows = [row for part in parts for row in PARTS[part](session)]
        rows = [row for row in rows if re.search(options.only, row.name)]
        if not rows:
            parser.error(f"no row matches '{options.only}'")
        rate = common.copy_bandwidth(options.device) / 1e9
        print(
            f"{common.describe(options.device)}; a large copy moves {rate:.0f} GB/s.\n", flush=True
        )
        return 0 if report(rows) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (common.Error, FileNotFoundError) as failure:
        sys.exit(f"peers.py: {failure}")
