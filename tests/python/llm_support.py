"""Checkpoints for the tests of devplug-llm, and ways to run it."""

import functools
import json
import random
import shutil
import string
from pathlib import Path

import huggingface_hub
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DISTILGPT2 = "distilbert/distilgpt2"
FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
VOCABULARY = 331

# With the usual 0.02, attention is so flat that a model without its rope gives the same tokens.
COMMON = {
    "vocab_size": VOCABULARY,
    "initializer_range": 0.2,
    "bos_token_id": None,
    "eos_token_id": None,
}


def llama_config(**changes):
    sizes = {
        "hidden_size": 128,
        "intermediate_size": 176,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        "tie_word_embeddings": False,
    }
    return transformers.LlamaConfig(**(COMMON | sizes | changes))


def gpt2_config(**changes):
    sizes = {"n_embd": 128, "n_layer": 2, "n_head": 2, "n_positions": 128}
    return transformers.GPT2Config(**(COMMON | sizes | changes))


def make_checkpoint(folder, config, dtype="f32", **save_options):
    """Saves a random model. Norms and biases are random too, so that each of them matters."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    model.to(DTYPES[dtype]).save_pretrained(folder, **save_options)
    return folder


def add_tokenizer(folder, reverse=False):
    """Gives the model a tokenizer with one token for each byte."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet(), reverse=reverse)
    words = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    words.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    words.decoder = tokenizers.decoders.ByteLevel()
    words.save(str(folder / "tokenizer.json"))
    return folder


def encode(folder, text):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def load_peer(folder, dtype="f32"):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=DTYPES[dtype]).eval()


def real_checkpoint(name, missing, files=FILES):
    """A folder of the Hugging Face cache, fetched if it is not there."""
    try:
        paths = [
            huggingface_hub.try_to_load_from_cache(name, file)
            or huggingface_hub.hf_hub_download(name, file)
            for file in files
        ]
    except OSError as error:
        missing(f"{name} cannot be fetched: {error}")
    return Path(paths[0]).parent


def copy_checkpoint(source, target, **changes):
    """A copy with changes to config.json, and without generation_config.json."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("generation_config.json"))
    edit_json(target / "config.json", **changes)
    return target


def edit_json(path, **changes):
    """Sets keys, and removes those given as `...`."""
    merged = json.loads(path.read_text(encoding="utf-8")) | changes
    path.write_text(json.dumps({key: value for key, value in merged.items() if value is not ...}))


def prompt_ids(count):
    return torch.randint(VOCABULARY, (count,), generator=torch.Generator().manual_seed(1)).tolist()


def letters(count, seed=0):
    """A text that is `count` tokens for the tokenizer of add_tokenizer."""
    return "".join(random.Random(f"{count} {seed}").choices(string.ascii_letters, k=count))


def joined(ids):
    return ",".join(map(str, ids))


def report_of(process):
    """The JSON of a run that must have succeeded in silence."""
    assert (process.returncode, process.stderr) == (0, ""), process.stderr
    return json.loads(process.stdout)


class Server:
    """Runs devplug-llm with a model and a device, and the prompts on its standard input."""

    def __init__(self, devplug_llm, folder, device, *options, env=None):
        self.folder = folder
        arguments = ["--model", folder, "--device", device, *options]
        self.run = functools.partial(devplug_llm, *arguments, env=env)

    def process(self, prompts, *options):
        return self.run("--prompts", "-", *options, input="\n".join(prompts))

    def batch(self, prompts, *options):
        return report_of(self.process(prompts, "--json", *options))

    def alone(self, prompt, *options):
        return report_of(self.run("--prompt", prompt, "--json", *options))


def results(reports):
    """What neither a batch nor a draft may change."""
    keys = ("prompt_tokens", "tokens", "text", "stop_reason")
    return [{key: report[key] for key in keys} for report in reports]


def damage(folder, name, index=...):
    """Puts NaN in a weight."""
    tensors = load_file(folder / "model.safetensors")
    tensors[name] = tensors[name].clone()
    tensors[name][index] = torch.nan
    save_file(tensors, folder / "damaged")
    (folder / "damaged").replace(folder / "model.safetensors")
    return folder


def assert_refused(process, *words, status=1, name="devplug-llm"):
    """One line on the standard error, with all of `words`, and nothing else."""
    assert (process.returncode, process.stdout) == (status, ""), process.stderr
    assert process.stderr.startswith(f"{name}: ") and process.stderr.count("\n") == 1
    assert all(word in process.stderr for word in words), process.stderr
