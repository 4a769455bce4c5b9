"""The installed library and headers against tests/compat/frozen, and changes planted in them."""

import shutil

import pytest

import compat_binary as binary
from compat_pins import FROZEN, MODE, breaks, keep, read, refuse

planted = pytest.mark.skipif(MODE != "check", reason="the pinned files are being written")


@pytest.fixture(scope="module", autouse=True)
def tools(missing):
    for tool in ("cc", "abidw", "abidiff", "nm", "objcopy"):
        if not shutil.which(tool):
            missing(f"{tool} is not installed; Debian has it in gcc, binutils or abigail-tools")


@pytest.fixture(scope="module")
def descriptions(prefix, tmp_path_factory):
    twins = binary.build_twins(prefix / "include", tmp_path_factory.mktemp("twins"))
    return {name: binary.describe(path) for name, path in twins.items()}


@pytest.mark.parametrize("name", ["libdevplug", "plugin"])
def test_types(descriptions, name, tmp_path):
    pinned = FROZEN / f"{name}.abi"
    if MODE != "refreeze":
        refuse(binary.type_breaks(pinned, descriptions[name], tmp_path))
    if MODE != "check":
        pinned.write_text(descriptions[name])
    assert "/" not in "".join(line for line in pinned.open() if "path=" in line).replace("/>", "")


def test_library(prefix, tmp_path):
    library = prefix / "lib/libdevplug.so.1"
    refuse(binary.library_breaks(FROZEN / "libdevplug.abi", library, tmp_path))
    keep("symbols", binary.symbols(library))


def test_layouts(descriptions):
    keep("layouts", binary.layouts(descriptions["plugin"]))


def test_constants(prefix, tmp_path):
    keep("constants", binary.constants(prefix / "include", tmp_path))


@pytest.fixture
def plant(prefix, tmp_path):
    """plant((file, old, new), ...) changes a copy of the headers and of the version script."""
    shutil.copytree(prefix / "include/devplug", tmp_path / "devplug")
    shutil.copyfile(binary.VERSION_SCRIPT, tmp_path / "devplug/map")

    def change(*edits):
        for name, old, new in edits:
            path = tmp_path / "devplug" / name
            assert path.read_text().count(old) == 1, f"{name} does not have {old} once"
            path.write_text(path.read_text().replace(old, new))

    return change


def twins_of(folder):
    return binary.build_twins(folder, folder, folder / "devplug/map")


def type_breaks(twins, name, folder):
    return binary.type_breaks(FROZEN / f"{name}.abi", binary.describe(twins[name]), folder)


def appended(header, struct, member):
    return header, f"}} {struct};", f"{member};\n}} {struct};"


NEW_FUNCTION = "devplug.h", "/* Routes */", "DP_API dp_status dp_planted(dp_stream *stream);"


@planted
def test_additions_pass(plant, tmp_path):
    node = "DEVPLUG_1.99 { global: dp_planted; } DEVPLUG_1.0;\n"
    plant(
        NEW_FUNCTION,
        appended("plugin.h", "dp_plugin", "dp_status (*planted)(void *context)"),
        appended("plugin.h", "dp_kernel", "uint64_t planted"),
        appended("devplug.h", "dp_memory_stats", "uint64_t planted"),
        ("types.h", "DP_OK = 0,", "DP_OK = 0, DP_ERROR_PLANTED = 99,"),
        ("graph.h", "/* For vendors */", "typedef struct dp_planted_t {\nint a;\n} dp_planted_t;"),
    )
    with (tmp_path / "devplug/map").open("a") as script:
        script.write(node)
    twins = twins_of(tmp_path)
    assert "dp_planted" in binary.symbols(twins["libdevplug"])
    refuse(type_breaks(twins, "libdevplug", tmp_path) + type_breaks(twins, "plugin", tmp_path))
    refuse(binary.library_breaks(FROZEN / "libdevplug.abi", twins["libdevplug"], tmp_path))
    refuse(breaks(read("symbols"), binary.symbols(twins["libdevplug"])))
    refuse(breaks(read("layouts"), binary.layouts(binary.describe(twins["plugin"]))))
    refuse(breaks(read("constants"), binary.constants(tmp_path, tmp_path)))


TYPE_BREAKS = {
    "dp_memory_set_limit": (
        "libdevplug",
        ("devplug.h", "limit(dp_device *device, uint64_t", "limit(dp_device *device, uint32_t"),
    ),
    "dp_tensor": ("libdevplug", appended("types.h", "dp_tensor", "uint64_t planted")),
    "dp_kernel": ("plugin", appended("plugin.h", "dp_kernel", "uint32_t in_the_padding")),
    "dp_graph_calls": ("plugin", ("graph.h", "dp_status (*launch)(", "dp_status (*launch)(int, ")),
    "dp_plugin": (
        "plugin",
        ("plugin.h", "(*device_open)(int32_t", "(*device_open)(int64_t"),
        appended("plugin.h", "dp_plugin", "void *planted"),
    ),
}


@planted
@pytest.mark.parametrize("culprit", TYPE_BREAKS)
def test_a_changed_type_fails(plant, tmp_path, culprit):
    name, *edits = TYPE_BREAKS[culprit]
    plant(*edits)
    assert culprit in "".join(type_breaks(twins_of(tmp_path), name, tmp_path))


@planted
def test_changed_layouts_constants_and_symbols_fail(plant, tmp_path):
    plant(
        NEW_FUNCTION,
        ("map", "dp_version;", "dp_planted;"),
        ("modules.h", "uint32_t grid[3];      /*", "uint32_t planted, grid[3]; /*"),
        appended("types.h", "dp_value", "uint64_t planted"),
        ("types.h", "DP_ERROR_SYSTEM = 10", "DP_ERROR_SYSTEM = 12"),
        ("graph.h", '"dp.graph.1"', '"dp.graph.2"'),
    )
    twins = twins_of(tmp_path)
    found = binary.library_breaks(FROZEN / "libdevplug.abi", twins["libdevplug"], tmp_path)
    assert "dp_version" in "".join(found)
    found = breaks(read("symbols"), binary.symbols(twins["libdevplug"]))
    found += breaks(read("layouts"), binary.layouts(binary.describe(twins["plugin"])))
    found += breaks(read("constants"), binary.constants(tmp_path, tmp_path))
    culprits = {"dp_version", "dp_launch", "dp_value", "DP_ERROR_SYSTEM", "DP_GRAPH_EXTENSION"}
    assert culprits <= {problem.split()[0] for problem in found}


@planted
def test_a_released_version_node_gains_nothing(plant, tmp_path):
    plant(NEW_FUNCTION, ("map", "dp_version;", "dp_version; dp_planted;"))
    (problem,) = breaks(read("symbols"), binary.symbols(twins_of(tmp_path)["libdevplug"]))
    assert problem.startswith("DEVPLUG_1.0 had symbols=")


def test_missing_type_information_fails(prefix, tmp_path):
    twins = binary.build_twins(prefix / "include", tmp_path, debug="-g1")
    with pytest.raises(AssertionError, match="no type information"):
        binary.describe(twins["libdevplug"])
