"""The tokenizer of devplug-llm against the `tokenizers` package."""

import json
import random
import unicodedata

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import pre_tokenizers as pre

from llm_support import GPT2, SMOL, assert_refused, edit_json, real_checkpoint, report_of

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

PIECES = [
    *["Hello", " world", "it's", "WE'LL", "'ſ", "don’t", "a", "aaaaaaa", "_x_", "...", "!?", "--"],
    *["1", "1234567", "3.14", "٣٤", "²", "½", "Ⅷ", "café", "e\u0301", "ÅßĠĊ", "Привет", "हिन्दी"],
    *[
        "日本語",
        "한국어",
        "ไทย",
        "🙂",
        "👨\u200d👩\u200d👧",
        "🇫🇷",
        "\ufeff",
        "\ufffd",
        "\U0010ffff",
    ],
    *[" ", "  ", "     ", "\t", "\n", "\r\n", "\n\n ", "\v", "\f", "\0", "\x04", "\x1c", "\x7f"],
    *["\x85", "\xa0", "\xad", "\u180e", "\u2003", "\u200b", "\u2028", "\u3000", '"', "\\"],
    *[
        "<|endoftext|>",
        "<|im_start|>",
        "<|begin|>",
        "<|begin",
        "<tag>",
        "<tag>s",
        "x<t",
        "unmerged",
    ],
]


def is_old_character(code):
    """Regex libraries know different releases of Unicode, and disagree on newer characters."""
    old = unicodedata.ucd_3_2_0.category(chr(code))
    return old not in ("Cn", "Cs") and old[0] == unicodedata.category(chr(code))[0]


def random_text(seed, count):
    generator = random.Random(seed)
    codes = (generator.randrange(generator.choice([0x80, 0x3400, 0x30000])) for _ in range(count))
    return "".join(
        generator.choice(PIECES) if generator.random() < 0.6 else chr(code)
        for code in codes
        if is_old_character(code)
    )


def train(pre_tokenizer, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizer, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1500, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([random_text(0, 20000).replace("unmerged", "")], trainer)
    return tokenizer


def llama3_style():
    split = pre.Split(Regex(LLAMA3_PATTERN), "isolated")
    bytes_only = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    description = json.loads(train(pre.Sequence([split, bytes_only]), ignore_merges=True).to_str())
    # A word that no merge leads to, so that only ignore_merges finds it.
    description["model"]["vocab"]["unmerged"] = len(description["model"]["vocab"])
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens(["<|begin|>"])
    template = processors.TemplateProcessing(
        single="<|begin|> $A", special_tokens=[("<|begin|>", tokenizer.token_to_id("<|begin|>"))]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def other_options():
    stages = [
        pre.Split(".", "isolated", invert=True),
        pre.Split(Regex(r"(?=W)|[\S]\n$"), "isolated"),
        pre.Digits(individual_digits=False),
        pre.ByteLevel(add_prefix_space=True),
    ]
    tokenizer = train(pre.Sequence(stages))
    early = [AddedToken(text, normalized=False) for text in ("<tag>", "<tag>s", "     ")]
    tokenizer.add_tokens([*early, "x<t", "日本語"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A end", special_tokens=[("end", 7)]
    )
    return tokenizer


@pytest.fixture(scope="module", params=[GPT2, SMOL, llama3_style, other_options])
def folder(request, missing, tmp_path_factory, device_name):
    if not callable(request.param):
        if not device_name.startswith("cpu"):
            pytest.skip("real checkpoints are compared on cpu")
        return real_checkpoint(request.param, missing, ["tokenizer.json"])
    path = tmp_path_factory.mktemp("tokenizer")
    request.param().save(str(path / "tokenizer.json"))
    return path


@pytest.fixture(scope="module")
def llama3_json():
    return llama3_style().to_str()


@pytest.fixture
def llama3(llama3_json, tmp_path):
    (tmp_path / "tokenizer.json").write_text(llama3_json, encoding="utf-8")
    return tmp_path


@pytest.fixture
def tokenize(devplug_llm, tmp_path):
    def run(folder, data):
        (tmp_path / "prompt").write_bytes(data)
        return devplug_llm(
            "--model", folder, "--prompt-file", tmp_path / "prompt", "--tokenize", "--json"
        )

    return run


def assert_agrees(tokenize, folder, texts):
    peer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in texts:
        report, expected = report_of(tokenize(folder, text.encode())), peer.encode(text).ids
        assert report["prompt_tokens"] == expected
        assert report["text"] == peer.decode(expected)


def test_varied_text(tokenize, folder):
    pairs = "".join(first + second for first in PIECES for second in PIECES)
    assert_agrees(tokenize, folder, ["", " ", "unmerged", "end  \n ", " ".join(PIECES), pairs])


def test_random_unicode(tokenize, folder):
    assert_agrees(tokenize, folder, [random_text(1, 60000)])


def test_runs_of_a_megabyte(tokenize, folder):
    """Quadratic work on any of these would outlast the fixture's time limit many times over."""
    assert_agrees(tokenize, folder, ["a" * 2**20, " " * 2**18 + "<" * 2**17 + "1" * 2**17])


def test_broken_characters_decode_as_replacements(devplug_llm, llama3):
    """The first 256 tokens are single bytes, so at random they are seldom valid UTF-8."""
    peer = Tokenizer.from_file(str(llama3 / "tokenizer.json"))
    ids = random.Random(2).choices(range(256), k=20000) + [peer.token_to_id("ð")]
    arguments = ["--prompt-ids", ",".join(map(str, ids)), "--tokenize", "--json"]
    assert report_of(devplug_llm("--model", llama3, *arguments))["text"] == peer.decode(ids)


@pytest.mark.parametrize(
    "data", [b"\xff", b"\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82 "]
)
def test_invalid_utf8_is_refused(tokenize, llama3, data):
    assert_refused(tokenize(llama3, b"abc" + data), "not valid UTF-8 at byte 3")


def test_prompt_beyond_the_limit_is_refused(tokenize, llama3):
    assert_refused(tokenize(llama3, b"a" * (2**24 + 1)), "limit of 16 MiB")


def split_by(pattern, behavior="Isolated"):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior}}


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({"normalizer": {"type": "NFC"}}, "NFC"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "Metaspace"),
        ({"pre_tokenizer": None}, "ByteLevel"),
        (split_by("a", "Removed"), "Removed"),
        (split_by("("), "invalid pattern"),
        (split_by(r"\h+"), r"\h"),
        ({"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
        ({"decoder": {"type": "WordPiece"}}, "WordPiece"),
        ({"model": {"type": "Unigram"}}, "Unigram"),
        ({"model": {"vocab": {}, "merges": [], "dropout": 0.1}}, "dropout"),
        ({"model": {"vocab": {}, "merges": [], "byte_fallback": True}}, "byte_fallback"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a b"]}}, "merge 0"),
        ({"model": {"vocab": {"a": 2**30}, "merges": []}}, "limit"),
        ({"added_tokens": [{"id": 1, "content": "x", "lstrip": True}]}, "lstrip"),
    ],
)
def test_refused_by_name(tokenize, llama3, changes, word):
    edit_json(llama3 / "tokenizer.json", **changes)
    assert_refused(tokenize(llama3, b"text"), "tokenizer.json", word)
