"""A random bf16 Llama in transformers, through torch-devplug and on PyTorch's own back end.

Both sides run the same eager code on the same weights: greedy `generate`, and a training step with
AdamW. Each has a process of its own, since PyTorch's autograd serves one accelerator. A ratio above
1 means that devplug is faster. The run fails if the results disagree, or if a call falls back.
"""

import argparse
import collections
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import common
import decode

SHAPES = decode.SHAPES | {"tiny": (512, 128, 256, 2, 4, 2, True, 1e4)}
DEFAULTS = {
    "cuda": {"shape": "llama-3.2-1b", "prompt": 128, "tokens": 64, "sequence": 1024},
    "cpu": {"shape": "tiny", "prompt": 16, "tokens": 16, "sequence": 32},
}
SIDES = ("pytorch", "devplug")
WARM_UPS = 2
# Rounding to bf16 in another order moves logits by about 1%, and gradients by a few.
LARGEST_ERRORS = {"logits": 0.05, "losses": 0.02, "gradient": 0.15}
LISTED_OPERATORS = 15

Report = dict[str, Any]


class Side:
    """The model and its work, in one of the two processes."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.is_ours = arguments.side == "devplug"
        if self.is_ours:
            importlib.import_module("torch_devplug")
        self.device = torch.device("devplug" if self.is_ours else arguments.device)
        self.random = torch.Generator().manual_seed(0)
        self.model = self._random_model()
        self.prompt = self._random_ids(arguments.batch, arguments.prompt)
        self.text = self._random_ids(arguments.train_batch, arguments.sequence)
        fused = arguments.optimizer == "fused"
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), lr=1e-4, fused=fused, foreach=not fused
        )
        self.losses: list[torch.Tensor] = []

    def _random_model(self) -> Any:
        """The weights repeat a prime number of draws, which is quick and the same on both sides."""
        import transformers  # slow to import, and the parent does without it

        sizes: Report = dict(zip(decode.KEYS, SHAPES[self.arguments.shape], strict=True))
        settings: Report = decode.LLAMA | sizes
        config = transformers.AutoConfig.for_model(**settings)
        with self.device:
            model: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        draws = (0.02 * torch.randn(1_000_003, generator=self.random)).bfloat16().to(self.device)
        for index, weight in enumerate(x.detach() for x in model.parameters() if x.dim() == 2):
            start, count = 7919 * index, weight.numel()
            repeated = draws.repeat((start + count) // len(draws) + 1)
            weight.copy_(repeated[start : start + count].view_as(weight))
        return model

    def _random_ids(self, rows: int, length: int) -> torch.Tensor:
        ids = torch.randint(self.model.config.vocab_size, (rows, length), generator=self.random)
        return ids.to(self.device)

    def wait(self) -> None:
        torch.get_device_module(self.device).synchronize()

    def generate(self, **options: bool) -> Any:
        return self.model.eval().generate(
            self.prompt,
            attention_mask=torch.ones_like(self.prompt),
            max_new_tokens=self.arguments.tokens,
            do_sample=False,
            pad_token_id=0,
            **options,
        )

    def train(self) -> None:
        self.optimizer.zero_grad()
        loss = self.model.train()(self.text, labels=self.text, use_cache=False).loss
        loss.backward()
        self.optimizer.step()
        self.losses.append(loss.detach())

    def seconds(self, work: common.Work, repeats: int) -> list[float]:
        samples = []
        for _ in range(repeats):
            self.wait()
            start = time.perf_counter()
            work()
            self.wait()
            samples.append(time.perf_counter() - start)
        return samples

    def measure(self) -> Report:
        output = self.generate(output_logits=True, return_dict_in_generate=True)
        report = {
            "hardware": "" if self.is_ours else common.describe(self.arguments.device),
            "tokens": output.sequences[:, self.arguments.prompt :].cpu(),
            "logits": torch.stack(output.logits, 1).cpu(),
            "generate": self.seconds(self.generate, WARM_UPS + self.arguments.repeats)[WARM_UPS:],
        }
        self.train()
        report["gradient"] = self.model.model.layers[0].self_attn.q_proj.weight.grad.cpu()
        report["train"] = self.seconds(self.train, WARM_UPS + self.arguments.repeats)[WARM_UPS:]
        return report | {"losses": torch.stack(self.losses).cpu()}

    def profile(self) -> Report:
        """For each work, the calls and seconds of its operators on the host and on the device."""
        works: dict[str, common.Work] = {"generate": self.generate, "train": self.train}
        return {name: self._profile(work) for name, work in works.items()}

    def _profile(self, work: common.Work) -> Report:
        self.seconds(work, WARM_UPS)
        earlier = len(traced_slices()) if self.is_ours else 0
        kinds = torch.profiler.ProfilerActivity
        on_gpu = [kinds.CUDA] if self.device.type == "cuda" else []
        with torch.profiler.profile(activities=[kinds.CPU, *on_gpu]) as profile:
            self.seconds(work, 1)
        events = [x for x in profile.key_averages() if "::" in x.key and x.cpu_time_total]
        host = [(x.key, x.count, x.self_cpu_time_total) for x in events]
        if self.is_ours:
            device = [(f"{x['name']} ({x['cat']})", 1, x["dur"]) for x in traced_slices()[earlier:]]
        else:
            device = [(x.key, x.count, x.self_device_time_total) for x in events if on_gpu]
        return {"host": host, "device": device}


def traced_slices() -> list[Report]:
    events = json.loads(Path(os.environ["DEVPLUG_TRACE"]).read_text())
    return [event for event in events if event["ph"] == "X"]


def run_side(side: str, device: str, task: str) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
            "DEVPLUG_DEVICES": device,
            "DEVPLUG_FALLBACK": "error",
        }
        if task == "profile":
            settings["DEVPLUG_TRACE"] = f"{folder}/trace.json"
        path = f"{folder}/report.pt"
        command = [sys.executable, *sys.argv, "--side", side, "--task", task, "--report", path]
        if subprocess.run(command, env=os.environ | settings).returncode:
            sys.exit(f"the {side} side failed")
        report: Report = torch.load(path)
    return report


def print_speeds(arguments: argparse.Namespace, theirs: Report, ours: Report) -> None:
    print(f"{arguments.shape} in bf16 on {theirs['hardware']}\n")
    works = {
        "generate": f"generate {arguments.batch} x {arguments.tokens} after {arguments.prompt}",
        "train": f"train on {arguments.train_batch} x {arguments.sequence}, {arguments.optimizer}",
    }
    table = common.Table({"tokens": 30, "PyTorch": 10, "devplug": 10, "ratio": 5, "range": 12})
    for name, title in works.items():
        peer, own = theirs[name], ours[name]
        medians = statistics.median(peer), statistics.median(own)
        extremes = f"{min(peer) / max(own):.2f} to {max(peer) / min(own):.2f}"
        ratio = f"{medians[0] / medians[1]:.2f}"
        table.row([title, *map(common.format_time, medians), ratio, extremes])


def check_agreement(theirs: Report, ours: Report) -> bool:
    """Near ties make greedy tokens part, so logits count only while the contexts are the same."""
    same = (theirs["tokens"] == ours["tokens"]).cumprod(1).bool()
    comparable = torch.cat([torch.ones_like(same[:, :1]), same[:, :-1]], 1)
    print(f"\n{int(same.sum())} of {same.numel()} tokens are the same before they part")
    agrees = True
    for name, limit in LARGEST_ERRORS.items():
        peer, own = (x[name][comparable] if name == "logits" else x[name] for x in (theirs, ours))
        error = float((own.float() - peer.float()).norm() / peer.float().norm())
        print(f"relative error of the {name}: {error:.4f}, of at most {limit}")
        agrees &= error <= limit
    return agrees


def print_operators(title: str, calls: list[tuple[str, int, float]]) -> None:
    counts: dict[str, int] = collections.defaultdict(int)
    seconds: dict[str, float] = collections.defaultdict(float)
    for name, count, microseconds in calls:
        counts[name] += count
        seconds[name] += microseconds / 1e6
    print()
    table = common.Table({title: 62, "calls": 7, "time": 10})
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True)[:LISTED_OPERATORS]:
        table.row([name, str(counts[name]), common.format_time(seconds[name])])
    table.row(["all", str(sum(counts.values())), common.format_time(sum(seconds.values()))])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add: Callable[..., object] = parser.add_argument
    add("--device", choices=DEFAULTS, default="cuda")
    add("--shape", choices=SHAPES)
    add("--batch", type=int, default=1, help="prompts")
    add("--prompt", type=int, help="tokens of each prompt")
    add("--tokens", type=int, help="to generate")
    add("--train-batch", type=int, default=4, help="sequences in a training step")
    add("--sequence", type=int, help="tokens of each of those")
    add("--optimizer", choices=("fused", "foreach"), default="fused", help="AdamW's kind")
    add("--repeats", type=int, default=5)
    add("--operators", action="store_true", help="also list the time by operator")
    for internal in ("--side", "--task", "--report"):
        add(internal, help=argparse.SUPPRESS)
    parser.set_defaults(**DEFAULTS[parser.parse_args().device])
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.side:
        torch.save(getattr(Side(arguments), arguments.task)(), arguments.report)
        return
    theirs, ours = (run_side(side, arguments.device, "measure") for side in SIDES)
    print_speeds(arguments, theirs, ours)
    agrees = check_agreement(theirs, ours)
    for side in SIDES if arguments.operators else ():
        for work, places in run_side(side, arguments.device, "profile").items():
            for place, calls in places.items():
                if calls:
                    print_operators(f"{side}: {work}, on the {place}", calls)
    if not agrees:
        sys.exit("the results disagree")


if __name__ == "__main__":
    main()
