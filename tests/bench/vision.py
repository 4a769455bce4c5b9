"""ResNet-50 and ViT-B/16 with random weights: devplug-classify against transformers' eager model.

A sample is one batch by the clock, from images on the device until their logits are there. The two
take turns for a few rounds, and each one's best median is shown. PyTorch runs in inference mode,
in the faster of its two layouts, with cudnn.benchmark and, like devplug, without TF32.
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

import common

SIDE = 224
CONFIGS: dict[str, Any] = {"resnet-50": transformers.ResNetConfig, "vit": transformers.ViTConfig}
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
DEFAULTS = {"cpu": (["f32"], [1, 8], 5), "cuda": (["bf16"], [1, 64], 100)}
WARM_UPS = 2
TITLES = ("batch", "devplug", "PyTorch", "layout", "speed-up", "images/s", "nodes", "not native")


def run_ours(arguments: Any, folder: Path, dtype: str, batch: int) -> dict[str, Any]:
    command = [arguments.program, "--model", folder, "--device", arguments.device, "--json"]
    command += ["--dtype", dtype, "--batch", batch, "--repeat", arguments.repeats]
    command += ["--no-fuse"] * arguments.no_fuse + [folder / "image.png"] * batch
    report: dict[str, Any] = json.loads(subprocess.check_output(list(map(str, command))))
    return report


@torch.inference_mode()
def time_peer(model: Any, images: torch.Tensor, repeats: int) -> float:
    samples = []
    for _ in range(WARM_UPS + repeats):
        start = time.perf_counter()
        model(images)
        if images.is_cuda:
            torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[WARM_UPS:])


def load_peers(folder: Path, device: str, dtype: str) -> dict[str, Any]:
    auto: Any = transformers.AutoModelForImageClassification
    return {
        name: auto.from_pretrained(folder, dtype=DTYPES[dtype]).to(device, memory_format=layout)
        for name, layout in LAYOUTS.items()
    }


def compare(
    arguments: Any, folder: Path, peers: dict[str, Any], dtype: str, batch: int
) -> list[str]:
    images = torch.randn(batch, 3, SIDE, SIDE).to(arguments.device, DTYPES[dtype])
    reports, theirs = [], []
    for _ in range(arguments.rounds):
        reports.append(run_ours(arguments, folder, dtype, batch))
        for name, model in peers.items():
            laid_out = images.contiguous(memory_format=LAYOUTS[name])
            theirs.append((time_peer(model, laid_out, arguments.repeats), name))
    ours = min(report["seconds"]["median_replay"] for report in reports)
    peer = ["", "", ""]
    if theirs:
        seconds, layout = min(theirs)
        peer = [common.format_time(seconds), layout, f"{seconds / ours:.2f}"]
    graph, routes = reports[0]["graph"], reports[0]["routes"]
    others = (routes["composed"] + routes["host"]) / sum(routes.values())
    nodes = f"{graph['nodes']} of {graph['captured_nodes']}"
    figures = [f"{batch / ours:.1f}", nodes, f"{others:.0%}"]
    return [str(batch), common.format_time(ours), *peer, *figures]


def make_checkpoint(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    auto: Any = transformers.AutoModelForImageClassification
    auto.from_config(CONFIGS[name](num_labels=1000)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": SIDE}))
    pixels = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(folder / "image.png")


def benchmark(arguments: Any, name: str, folder: Path, table: common.Table) -> None:
    make_checkpoint(name, folder)
    for dtype in arguments.dtypes:
        peers = {} if arguments.no_peer else load_peers(folder, arguments.device, dtype)
        for batch in arguments.batches:
            table.row([name, dtype, *compare(arguments, folder, peers, dtype, batch)])


def parse_arguments() -> Any:
    parser = common.make_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, help="default: f32, or bf16 on cuda")
    parser.add_argument("--batches", nargs="+", type=int, help="default: 1 8, or 1 64 on cuda")
    parser.add_argument("--repeats", type=int, help="in a round (default: 5, or 100 on cuda)")
    parser.add_argument("--rounds", type=int, default=2, help="default: 2")
    parser.add_argument("--no-fuse", action="store_true", help="passed to devplug-classify")
    parser.add_argument("--no-peer", action="store_true", help="leave PyTorch out")
    parser.add_argument("--keep", type=Path, help="a folder to leave the checkpoints in")
    dtypes, batches, repeats = DEFAULTS[parser.parse_args().device]
    parser.set_defaults(dtypes=dtypes, batches=batches, repeats=repeats)
    arguments = parser.parse_args()
    if min(*arguments.batches, arguments.repeats, arguments.rounds) < 1:
        parser.error("batches, repeats and rounds start at 1")
    arguments.program = common.Library(arguments.prefix).prefix / "bin" / "devplug-classify"
    return arguments


def main() -> None:
    arguments = parse_arguments()
    transformers.logging.disable_progress_bar()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    if arguments.device == "cpu":
        common.keep_freed_memory()
    print(f"On {arguments.device}: {common.describe(arguments.device)}\n")
    table = common.Table({"model": 9, "dtype": 0} | dict.fromkeys(TITLES, 10), text_columns=2)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.models:
            benchmark(arguments, name, Path(arguments.keep or scratch, name), table)


if __name__ == "__main__":
    main()
