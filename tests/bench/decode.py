"""Decoding at batch 1 with random weights: devplug-llm against transformers in bf16, and with
int8 and int4 weights against its own bf16.

The peer is eager on cpu, and compiled with a static cache on cuda. Each side runs several times
after a warm-up, and the medians are shown. Copy bandwidth counts reads and writes.
"""

import json
import statistics
import tempfile
import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

import common
import peak_memory

LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "torch_dtype": "bfloat16",
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 8192,
    "eos_token_id": None,
}
KEYS = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "tie_word_embeddings",
    "rope_theta",
)
SHAPES = {
    "smollm2-135m": (49152, 576, 1536, 30, 9, 3, True, 1e5),
    "llama-3.2-1b": (128256, 2048, 8192, 16, 32, 8, True, 5e5),
    "llama-3-8b": (128256, 4096, 14336, 32, 32, 8, False, 5e5),
}
DEFAULT_SHAPES = {"cpu": "smollm2-135m", "cuda": "llama-3-8b"}
QUANTIZED = ("int8", "int4")
PLAIN = " without graphs"
RATES = ("decode_tokens_per_s", "prefill_tokens_per_s")

Report = dict[str, Any]


def write_config(folder: Path, shape: str, dtype: torch.dtype = torch.bfloat16) -> None:
    config: Report = LLAMA | dict(zip(KEYS, SHAPES[shape], strict=True))
    config["torch_dtype"] = str(dtype).removeprefix("torch.")
    (folder / "config.json").write_text(json.dumps(config))


def run_ours(program: Path, folder: Path, arguments: Any, prompt: list[int], kind: str) -> Report:
    options = ["--device", arguments.device, "--max-tokens", arguments.tokens]
    weights = kind.removesuffix(PLAIN)
    options += ["--random-weights", "--warm-up", *["--weights", weights] * (weights != "bf16")]
    options += ["--no-graph"] * kind.endswith(PLAIN)
    ids = ",".join(map(str, prompt))
    output, peak = peak_memory.run(
        [program, "--model", folder, "--prompt-ids", ids, "--json", *options]
    )
    report: Report = json.loads(output)
    return report | {"peak_host_bytes": peak}


def copy_bandwidths(library: common.Library, device: str) -> tuple[float, float]:
    """PyTorch's and devplug's, in bytes each second."""
    size = common.LARGE_COPY_BYTES[device]
    with library.open(device) as opened, ExitStack() as cleanup:
        if device == "cuda":
            torch_stream = torch.cuda.Stream()
            cleanup.enter_context(torch.cuda.stream(torch_stream))
            stream = cleanup.enter_context(opened.wrap(torch_stream.cuda_stream))
        else:
            stream = cleanup.enter_context(opened.stream())
        source = torch.rand(size // 4, device=device)
        target = torch.empty_like(source)

        def copy() -> None:
            stream.copy_on_device(target.data_ptr(), source.data_ptr(), size)
            if device == "cpu":
                stream.synchronize()

        ours = 2 * size / common.Timer(device).seconds(copy)
    return common.copy_bandwidth(device), ours


class Peer:
    """Transformers' `generate`, which compiles its decoding step when the cache is static."""

    def __init__(
        self,
        folder: Path,
        device: str,
        length: int,
        static: bool,
        dtype: torch.dtype = torch.bfloat16,
    ) -> None:
        import transformers  # slow to import, and --no-peer does without it

        # Older releases know the cache by this name only.
        warnings.filterwarnings("ignore", "`past_key_values` is deprecated")
        self.device = device
        mode = "compiled" if static else "eager"
        self.name = f"transformers {transformers.__version__}, {mode}"
        self._processors = transformers.LogitsProcessorList([self._note_first_token])
        self._first_token_time = 0.0
        config = transformers.AutoConfig.from_pretrained(folder)
        with torch.device(device):
            model: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
        self._model = model.eval()
        # One cache for all runs: a new one at new addresses would have its graphs recorded again.
        self._cache = transformers.StaticCache(config, max_cache_len=length) if static else None

    def _now(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def _note_first_token(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._first_token_time = self._first_token_time or self._now()
        return scores

    def run(self, prompt: list[int], tokens: int) -> Report:
        ids = torch.tensor([prompt], device=self.device)
        if self._cache is not None:
            self._cache.reset()
        self._first_token_time = 0.0
        start = self._now()
        output = self._model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=tokens,
            do_sample=False,
            logits_processor=self._processors,
            past_key_values=self._cache,
        )
        end = self._now()
        if output.shape[1] != len(prompt) + tokens:
            raise RuntimeError("transformers stopped early")
        return {
            "prefill_tokens_per_s": len(prompt) / (self._first_token_time - start),
            "decode_tokens_per_s": (tokens - 1) / (end - self._first_token_time),
        }


def medians(reports: list[Report]) -> list[float]:
    return [statistics.median(report[key] for report in reports) for key in RATES]


def print_runs(kind: str, reports: list[Report], device: str) -> None:
    report = reports[0]
    needed = report["weight_bytes"] + report["cache_bytes"]
    host = max(each["peak_host_bytes"] for each in reports)
    peak = host if device == "cpu" else report["peak_device_bytes"]
    print(f"{kind} decode runs: {', '.join(f'{each[RATES[0]]:.1f}' for each in reports)} tokens/s")
    print(f"  Weights read for each token: {report['weight_bytes_per_token'] / 1e6:.0f} MB")
    print(f"  Routes: {report['routes']}; graphs: {report['graphs']}")
    print(
        f"  Peak memory: {peak / 1e6:.0f} MB for {needed / 1e6:.0f} MB of weights and cache",
        f"(allowed: {peak_memory.allowed(needed) / 1e6:.0f} MB; resident: {host / 1e6:.0f} MB)",
    )


def benchmark(arguments: Any, folder: Path) -> None:
    device, tokens, repeats = arguments.device, arguments.tokens, range(arguments.repeats)
    library = common.Library(arguments.prefix)
    program = library.prefix / "bin" / "devplug-llm"
    prompt = list(range(1000, 1000 + arguments.prompt_tokens))
    kinds = ["bf16", *arguments.weights]
    plain_kinds = [kind + PLAIN for kind in kinds if arguments.plain]
    reports: dict[str, list[Report]] = {kind: [] for kind in kinds + plain_kinds}
    # The kinds take turns, so that a change in the machine's load touches them alike.
    for _ in repeats:
        for kind, runs in reports.items():
            runs.append(run_ours(program, folder, arguments, prompt, kind))
    for kind, runs in reports.items():
        print_runs(kind, runs, device)

    copies = copy_bandwidths(library, device)
    print(f"Copy bandwidth: PyTorch {copies[0] / 1e9:.1f} GB/s, ours {copies[1] / 1e9:.1f} GB/s\n")
    titles = ("decode tokens/s", "prefill tokens/s", "weights GB/s", "share of best copy")
    table = common.Table({"program": 32} | dict.fromkeys(titles, 0))

    def row(name: str, rates: list[float], kind: str = "bf16") -> None:
        flow = rates[0] * reports[kind][0]["weight_bytes_per_token"]
        figures = [f"{figure:.1f}" for figure in (*rates, flow / 1e9)]
        table.row([name, *figures, f"{flow / max(copies):.0%}"])

    def ratio_row(name: str, rates: list[float], others: list[float]) -> None:
        table.row([name, *(f"{a / b:.2f}" for a, b in zip(rates, others, strict=True)), "", ""])

    ours = medians(reports["bf16"])
    row("devplug-llm, bf16", ours)
    for kind in arguments.weights:
        row(f"devplug-llm, {kind}", medians(reports[kind]), kind)
        ratio_row(f"{kind} over bf16", medians(reports[kind]), ours)
    for kind in plain_kinds:
        row(f"devplug-llm, {kind}", medians(reports[kind]), kind)
    if arguments.no_peer:
        return
    peer = Peer(folder, device, len(prompt) + tokens, static=device == "cuda")
    # On cuda the first run compiles, and the second is sure to replay graphs.
    for _ in range(2 if device == "cuda" else 1):
        peer.run(prompt, tokens)
    theirs = medians([peer.run(prompt, tokens) for _ in repeats])
    row(peer.name, theirs)
    ratio_row("bf16 over transformers", ours, theirs)


def main() -> None:
    parser = common.make_parser(__doc__)
    parser.add_argument("--shape", choices=SHAPES, help=f"default: {DEFAULT_SHAPES}")
    parser.add_argument("--prompt-tokens", type=int, default=128, help="default: 128")
    parser.add_argument("--tokens", type=int, default=128, help="new tokens (default: 128)")
    parser.add_argument("--repeats", type=int, default=3, help="default: 3")
    parser.add_argument(
        "--weights", nargs="*", choices=QUANTIZED, default=QUANTIZED, help="default: both"
    )
    parser.add_argument("--no-peer", action="store_true", help="leave transformers out")
    parser.add_argument("--plain", action="store_true", help="also run each kind with --no-graph")
    arguments = parser.parse_args()
    if min(arguments.tokens - 1, arguments.prompt_tokens, arguments.repeats) < 1:
        parser.error("needs at least 2 new tokens, 1 prompt token and 1 repeat")
    shape = arguments.shape or DEFAULT_SHAPES[arguments.device]
    print(f"{shape} in bf16, {arguments.prompt_tokens} + {arguments.tokens} tokens", end=", on ")
    print(f"{arguments.device}: {common.describe(arguments.device)}", flush=True)
    with tempfile.TemporaryDirectory() as name:
        write_config(Path(name), shape)
        benchmark(arguments, Path(name))


if __name__ == "__main__":
    main()
