"""devplug-llm --tensor-parallel under mpirun, against transformers and against a single process."""

import json
import shlex

import pytest
import torch
from safetensors.torch import load_file

from llm_support import (
    GPT2,
    Server,
    add_tokenizer,
    assert_refused,
    copy_checkpoint,
    damage,
    encode,
    gpt2_config,
    joined,
    letters,
    llama_config,
    load_peer,
    make_checkpoint,
    real_checkpoint,
    report_of,
    results,
)
from mpi_support import mpirun, require_mpi
from test_llm_logits import F32_TOLERANCE, PROMPT, STEPS, assert_matches, worst_error
from test_llm_weights import rounded_peer

pytestmark = pytest.mark.usefixtures("discrete")

MIX = ["cpu", "discrete"]
# Asked for by name, the way through the host draws no warning.
OVER_MPI = {"DEVPLUG_COMM_TRANSPORT": "mpi"}
MODELS = {
    "gpt2": lambda: gpt2_config(n_embd=160, n_head=5, n_inner=301),
    # Of three ranks, one gets no head, and two get none of the MLP.
    "narrow": lambda: gpt2_config(n_embd=32, n_inner=24, tie_word_embeddings=False),
    # SmolLM2's heads.
    "llama": lambda: llama_config(
        hidden_size=144,
        num_attention_heads=9,
        num_key_value_heads=3,
        head_dim=32,
        intermediate_size=301,
        attention_bias=True,
        mlp_bias=True,
    ),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        name: add_tokenizer(make_checkpoint(tmp_path_factory.mktemp(name), make_config()))
        for name, make_config in MODELS.items()
    }


@pytest.fixture
def launch(devplug_llm, prefix):
    """launch(options, ...) runs a rank for each list of options. mpirun itself is silent."""
    require_mpi(prefix)

    def run(*ranks, stdin=None, env=None):
        commands = [[devplug_llm.path, *options] for options in ranks]
        if stdin:
            commands[0] = ["sh", "-c", f'exec "$@" <{shlex.quote(str(stdin))}', "sh", *commands[0]]
        return mpirun(*commands, options=["--quiet"], env=OVER_MPI | (env or {}))

    return run


@pytest.fixture
def split(launch):
    """split(folder, devices, ...) runs a rank on each of the devices."""

    def run(folder, devices, *options, **how):
        common = ["--tensor-parallel", "--model", folder, *options]
        return launch(*[[*common, "--device", device] for device in devices], **how)

    return run


@pytest.fixture
def decode(split, tmp_path):
    """decode(folder, devices, ...) gives the report and the logits."""

    def run(folder, devices, *more):
        path = tmp_path / "logits"
        options = ["--prompt-ids", joined(PROMPT), "--max-tokens", STEPS, "--json", *more]
        process = split(folder, devices, *options, "--logits", path, env={"DEVPLUG_VALIDATE": 1})
        return report_of(process), load_file(path)["logits"]

    return run


@pytest.mark.parametrize(
    ("name", "devices", "kv_heads"),
    [
        ("gpt2", ["cpu"] * 2, [3, 2]),
        ("gpt2", ["discrete"] * 3, [2, 2, 1]),
        ("gpt2", MIX * 2, [2, 1, 1, 1]),
        ("narrow", ["discrete", "cpu", "discrete"], [1, 0, 1]),
        ("llama", MIX, [2, 1]),
        ("llama", MIX[::-1] * 2, [1, 1, 1, 1]),
    ],
)
def test_f32_gives_the_tokens_of_one_process(decode, devplug_llm, folders, name, devices, kv_heads):
    report, logits = decode(folders[name], devices)
    assert_matches(folders[name], report, logits)
    options = ["--prompt-ids", joined(PROMPT), "--max-tokens", STEPS, "--json"]
    alone = report_of(Server(devplug_llm, folders[name], "cpu").run(*options))
    assert report["tokens"] == alone["tokens"]
    assert [rank["device"].split(":")[0] for rank in report["ranks"]] == devices
    per_head = alone["cache_bytes"] // {"gpt2": 5, "narrow": 2, "llama": 3}[name]
    assert [rank["cache_bytes"] for rank in report["ranks"]] == [n * per_head for n in kv_heads]
    assert report["routes"]["host"] == 0


def test_bf16(decode, folders):
    report, logits = decode(folders["llama"], MIX, "--dtype", "bf16")
    assert report["dtype"] == "bf16"
    assert_matches(folders["llama"], report, logits)


@pytest.mark.parametrize(("name", "bits", "devices"), [("gpt2", 8, MIX), ("llama", 4, MIX * 2)])
@torch.no_grad()
def test_a_cut_within_a_group_leaves_the_rounding_as_it_is(decode, folders, name, bits, devices):
    report, logits = decode(folders[name], devices, "--weights", f"int{bits}")
    ids = torch.tensor([PROMPT + report["tokens"][:-1]])
    expected = rounded_peer(folders[name], bits)(ids).logits[0, -STEPS:]
    assert worst_error(logits, expected) <= F32_TOLERANCE


@pytest.mark.parametrize("draft", [False, True])
def test_rank_0s_prompts_and_seed_hold_for_all(launch, devplug_llm, folders, tmp_path, draft):
    """Sequences meet end tokens at many steps, which each device finishes at its own pace."""
    ends = list(range(0, 331, 7))
    folder = copy_checkpoint(folders["llama"], tmp_path / "model", eos_token_id=ends)
    prompts = [letters(count) for count in (5, 40, 1, 30, 2)]
    (tmp_path / "prompts").write_text("\n".join(prompts))
    limits, sampling = ["--batch-tokens", 24, "--cache-tokens", 160], ["--top-k", 8, "--seed", 5]
    expected = Server(devplug_llm, folder, "cpu").batch(prompts, *limits, *sampling)
    assert {each["stop_reason"] for each in expected} == {"eos"}

    common = ["--tensor-parallel", "--model", folder, "--prompts", "-", "--json", "--warm-up"]
    common += limits + ["--draft", folders["narrow"]] * draft
    other = [*common, "--device", "cpu", "--seed", 6, "--max-tokens", 2]
    leader = [*common, "--device", "discrete", *sampling]
    reports = report_of(launch(leader, other, other, stdin=tmp_path / "prompts"))
    assert results(reports) == results(expected)


def test_perplexity(split, folders, tmp_path):
    folder, text = folders["gpt2"], letters(100)
    (tmp_path / "text").write_text(text)
    process = split(folder, MIX, "--perplexity", tmp_path / "text", "--batch-tokens", 40, "--json")
    ids = torch.tensor([encode(folder, text)])
    expected = load_peer(folder)(ids, labels=ids).loss.item()
    assert report_of(process)["loss"] == pytest.approx(expected, abs=1e-4)


def test_the_text_comes_once_and_a_job_of_one_needs_no_mpirun(split, devplug_llm, folders):
    server = Server(devplug_llm, folders["gpt2"], "cpu")
    alone, flagged = server.alone("abc"), server.alone("abc", "--tensor-parallel")
    assert (flagged["tokens"], len(flagged["ranks"])) == (alone["tokens"], 1)
    assert flagged["graphs"] == alone["graphs"] != {"captures": 0, "replays": 0}
    process = split(folders["gpt2"], MIX, "--prompt", "abc")
    expected = server.run("--prompt", "abc").stdout
    assert (process.returncode, process.stdout, process.stderr) == (0, expected, "")


def test_real_gpt2_and_what_each_rank_holds(split, devplug_llm, missing):
    folder, prompt = real_checkpoint(GPT2, missing), "The capital of France is"
    alone = Server(devplug_llm, folder, "cpu", "--max-tokens", 12).alone(prompt)
    report = report_of(split(folder, ["cpu"] * 2, "--prompt", prompt, "--max-tokens", 12, "--json"))
    assert (report["dtype"], report["tokens"]) == ("f32", alone["tokens"])

    config = json.loads((folder / "config.json").read_text())
    width, layers = config["n_embd"], config["n_layer"]
    shared = (config["vocab_size"] + config["n_positions"] + 4 * layers + 2) * width
    half = layers * (12 * width + 7) * width // 2
    held = [4 * (shared + half + 2 * layers * width), 4 * (shared + half)]
    assert [rank["weight_bytes"] for rank in report["ranks"]] == held
    assert all(rank["peak_device_bytes"] < alone["weight_bytes"] for rank in report["ranks"])


@pytest.mark.parametrize(
    ("both", "second", "words", "status"),
    [
        ([], [], "llm: mpirun started 2 ranks; add --tensor-parallel", 2),
        (["--tensor-parallel", "--prompt", ""], [], "llm: the prompt is empty", 1),
        (["--tensor-parallel"], ["--device", "absent"], "llm: rank 1: ", 1),
        (["--tensor-parallel"], ["--batch", 2], "rank 1: --batch differs from rank 0's", 1),
        (["--tensor-parallel"], ["--dtype", "f16"], "rank 1: the model's dtype differs", 1),
    ],
)
def test_a_refusal_comes_once(launch, folders, both, second, words, status):
    options = ["--model", folders["narrow"], "--device", "cpu", "--prompt", "abc", *both]
    assert_refused(launch(options, options + second), words, status=status)


def test_a_failure_of_rank_0_in_a_step_ends_the_job(split, folders, tmp_path):
    folder = damage(copy_checkpoint(folders["narrow"], tmp_path / "model"), "lm_head.weight")
    process = split(folder, MIX, "--prompt", "abc", "--logits", tmp_path / "logits")
    assert_refused(process, "llm: the logits are not finite")
    assert not (tmp_path / "logits").exists()


def test_only_the_flag_minds_another_launcher(devplug_llm, folders):
    server = Server(devplug_llm, folders["narrow"], "cpu", env={"PMI_RANK": 0})
    assert server.alone("abc")["tokens"]
    assert_refused(server.run("--prompt", "abc", "--tensor-parallel"), "use mpirun", status=2)
