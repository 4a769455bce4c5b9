"""Manifests as people write and save them, and their limits."""

import json
import re
import shutil

import pytest

import peak_memory
from discovery_support import assert_error, named

pytest_plugins = ["discovery_fixtures"]

LIMIT = 1 << 20


@pytest.mark.parametrize(
    ("keys", "pattern"),
    [
        ({"format": None}, "format"),
        ({"name": None}, "name"),
        ({"abi": None}, "abi"),
        ({"library": None}, "library"),
        ({"format": 2}, "format"),
        ({"abi": "one"}, "abi"),
        ({"name": "two:words"}, "name"),
        ({"name": "-x"}, "read as an option"),
        ({"name": 'a"\n$(b)'}, "letters, digits"),
        ({"aliases": [1]}, "alias"),
        ({"priority": "high"}, "priority"),
        ({"library": 5}, "library"),
    ],
    ids=str,
)
def test_bad_key_is_named(add_plugin, listing, keys, pattern):
    manifest = add_plugin("acme", **keys)
    assert_error(named(listing("--no-probe"), "acme"), f"{re.escape(str(manifest))}.*{pattern}")


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\x00\x01", b'{"format": 1'], ids=repr)
def test_manifest_that_is_no_object(add_plugin, listing, content):
    manifest = add_plugin("acme")
    manifest.write_bytes(content)
    plugin = named(listing("--no-probe"), "acme")
    assert_error(plugin, "JSON|UTF-")
    assert plugin["manifest"] == str(manifest)


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: "\ufeff" + text, id="byte-order mark"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: text.replace('"1.0"', "1.0"), id="abi as a number"),
        pytest.param(lambda text: text.replace('"format": 1', '"format": 1.0'), id="format 1.0"),
        pytest.param(lambda text: text.replace("  ", "\t") + "\n\n", id="tabs and empty lines"),
    ],
)
def test_manifest_as_people_save_it(add_plugin, listing, save):
    manifest = add_plugin("acme")
    before = named(listing(), "acme")
    manifest.write_bytes(save(manifest.read_text()).encode())
    assert named(listing(), "acme") == before


def test_relative_library_is_beside_the_real_manifest(
    add_plugin, broken_library, listing, tmp_path
):
    real = add_plugin("acme", folder=tmp_path / "caf\u00e9 and spaces", library="libacme.so")
    shutil.copy(broken_library("NONE"), real.parent / "libacme.so")
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "acme.json").symlink_to(real)
    assert named(listing(), "acme")["status"] == "ready"


@pytest.mark.parametrize(
    ("save", "line", "cause"),
    [
        (lambda text: text.replace(b'"abi"', b'// ours\n"abi"'), 4, "no comments"),
        (lambda text: text.replace(b'"1.0",', b'"1.0", /* ours */'), 4, "no comments"),
        (lambda text: b"# ours\n" + text, 1, "no comments"),
        (lambda text: text + b"\n// ours", 8, "no comments"),
        (lambda text: text.replace(b"\n}", b",\n}"), 7, "no trailing comma"),
        (lambda text: text.replace(b'"abi"', b'"aliases": ["a",], "abi"'), 4, "no trailing comma"),
        (lambda text: text.replace(b'"abi"', b'"name"'), 4, "duplicate"),
        (lambda text: text.replace(b"2.3.4", b"caf\xe9"), 5, "as UTF-8"),
        (lambda text: text.decode().encode("utf-16"), 1, "UTF-16"),
        (lambda text: text.decode().encode("utf-16-le"), 1, "UTF-16"),
        (lambda text: text.decode().encode("utf-16-be"), 1, "UTF-16"),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_cause(add_plugin, listing, save, line, cause):
    manifest = add_plugin("acme")
    manifest.write_bytes(save(manifest.read_bytes()))
    pattern = f"^{re.escape(str(manifest))}: line {line}: .*{cause}"
    assert_error(named(listing("--no-probe"), "acme"), pattern)


def test_the_size_limit(add_plugin, listing):
    for name, size in (("full", LIMIT), ("over", LIMIT + 1)):
        manifest = add_plugin(name)
        manifest.write_text(manifest.read_text().ljust(size))
    with add_plugin("vast").open("r+b") as sparse:
        sparse.truncate(1 << 40)
    add_plugin("deep").write_text("[" * LIMIT)
    plugins = listing("--no-probe")
    assert named(plugins, "full")["status"] == "not-probed"
    for name in ("over", "vast"):
        assert_error(named(plugins, name), f"larger than {LIMIT} bytes")
    assert_error(named(plugins, "deep"), "depth")


def test_memory_is_linear_in_the_number_and_size_of_manifests(add_plugin, devctl):
    def peak(count, size):
        for number in range(count):
            add_plugin(f"p{number}", description="x" * size)
        text, most = peak_memory.run([devctl.path, "list", "--no-probe", "--json"])
        assert sum(p["version"] == "2.3.4" for p in json.loads(text)["plugins"]) == count
        return most

    least = peak(1, 1)
    for count, size in ((50, 100_000), (500, 10_000)):
        assert peak(count, size) - least < 4 * count * size
