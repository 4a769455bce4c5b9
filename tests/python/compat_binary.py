"""Describes and compares the binary interface, with libabigail.

A library is seldom built with the types in its debugging information. So they come from a twin:
each function that the headers declare, with an empty body, under the library's soname and version
script. The compiler holds the library's own definitions to the same declarations.
"""

import collections
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

VERSION_SCRIPT = Path(__file__).parents[2] / "sdk" / "libdevplug.map"

# They hold inline code and what is made from the operators' schemas, which are pinned themselves.
UNSEEN_BY_THE_LIBRARY = {"numeric.h", "ops.h", "philox.h"}

DECLARATION = re.compile(r"^DP_API ([^;]*?\b(dp_\w+)\([^;]*\));", re.M)
STRUCT = re.compile(r"^typedef struct (dp_\w+) \{", re.M)

# Nothing of the machine, and ids that stay when a type is added.
ABIDW = ["abidw", "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-architecture"]
ABIDW += ["--no-elf-needed", "--no-parameter-names", "--short-locs", "--type-id-style", "hash"]


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, f"{command[0]} failed: {process.stderr}"
    return process.stdout


def headers_in(include):
    paths = sorted((include / "devplug").glob("*.h"))
    return [path for path in paths if path.name not in UNSEEN_BY_THE_LIBRARY]


def including(headers):
    return "".join(f"#include <devplug/{path.name}>\n" for path in headers)


def build_twins(include, folder, version_script=VERSION_SCRIPT, debug="-g"):
    """Gives the twin of libdevplug, and a plugin that exports a variable of each public struct."""
    headers = headers_in(include)
    text = "".join(path.read_text() for path in headers)
    bodies = {name: f"{head} {{ __builtin_trap(); }}\n" for head, name in DECLARATION.findall(text)}
    variables = [f"{name} a_{name};\n" for name in STRUCT.findall(text)]
    entry = bodies.pop("dp_plugin_entry")
    link = ["-Wl,-soname,libdevplug.so.1", f"-Wl,--version-script={version_script}"]
    twins = {"libdevplug": (bodies.values(), link), "plugin": ([entry, *variables], [])}
    for name, (lines, flags) in twins.items():
        (folder / f"{name}.c").write_text(including(headers) + "".join(lines))
        flags = [debug, "-shared", "-fPIC", "-nostdlib", f"-I{include}", *flags]
        run("cc", *flags, f"{name}.c", "-o", f"{name}.so", cwd=folder)
    return {name: folder / f"{name}.so" for name in twins}


def describe(library):
    text = run(*ABIDW, library)
    assert "dp_value" in structs(ElementTree.fromstring(text)), (
        f"{library.name} has no type information, so only its symbols could be compared"
    )
    return text


def structs(corpus):
    return {node.get("name"): node for node in corpus.iter("class-decl") if len(node)}


def members(struct):
    return {node[0].get("name"): int(node.get("layout-offset-in-bits")) // 8 for node in struct}


def is_sized(struct):
    return members(struct).get("size") == 0


def without_growth(pinned, found):
    """`found` without the members that sized structs gained beyond their pinned size.

    libabigail's own suppression for this would hide every other change to such a struct. A member
    in what was padding stays: an old caller's size covers it, and the caller has never set it.
    """
    old = structs(ElementTree.fromstring(pinned))
    corpus = ElementTree.fromstring(found)
    for name, struct in structs(corpus).items():
        if name not in old or not is_sized(old[name]):
            continue
        bits = int(old[name].get("size-in-bits"))
        gained = [node for node in struct if int(node.get("layout-offset-in-bits")) >= bits]
        for node in gained:
            struct.remove(node)
        if gained:
            struct.set("size-in-bits", str(bits))
            for symbol in corpus.iterfind(f".//elf-symbol[@name='a_{name}']"):
                symbol.set("size", str(bits // 8))
    return ElementTree.tostring(corpus, encoding="unicode").replace('"', "'").replace(" />", "/>")


def abidiff(pinned, found, *options):
    """Its report, or nothing if all that differs is added functions and variables."""
    command = ["abidiff", "--no-default-suppression", "--no-architecture", "--no-added-syms"]
    process = subprocess.run([*command, *options, pinned, found], capture_output=True, text=True)
    assert process.returncode & 3 == 0, f"abidiff failed: {process.stderr}"
    return [process.stdout] if process.returncode else []


def type_breaks(pinned, description, folder):
    found = folder / f"found-{pinned.name}"
    found.write_text(without_growth(pinned.read_text(), description))
    return abidiff(pinned, found, "--harmless", "--leaf-changes-only")


def library_breaks(pinned, library, folder):
    """What -g1 leaves would read as functions without parameters, so it is taken out."""
    run("objcopy", "--strip-debug", library, folder / "stripped.so")
    return abidiff(pinned, folder / "stripped.so")


def layouts(description):
    found = {}
    for name, struct in sorted(structs(ElementTree.fromstring(description)).items()):
        fixed = [] if is_sized(struct) else [f"sizeof={int(struct.get('size-in-bits')) // 8}"]
        found[name] = fixed + [f"{member}@{offset}" for member, offset in members(struct).items()]
    return found


def symbols(library):
    """A version node is pinned with its count, so that it gains nothing."""
    nodes = collections.defaultdict(list)
    for line in run("nm", "-D", "--defined-only", library).splitlines():
        _, kind, symbol = line.split()
        if kind != "A" and not symbol.startswith("__"):
            name, _, node = symbol.partition("@")
            nodes[node.lstrip("@")].append(name)
    counts = {node: [f"symbols={len(names)}"] for node, names in nodes.items()}
    return counts | {name: [node] for node, names in nodes.items() for name in names}


def constants(include, folder):
    """The enumerators, and the macros that are a number or a string."""
    headers = headers_in(include)
    text = "".join(path.read_text() for path in headers if path.name != "op_ids.h")
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    enums = "".join(re.findall(r"^enum \{.*?\};", text, flags=re.M | re.S))
    numbers = re.findall(r"[{,]\s*(DP_\w+)", enums) + re.findall(r"#define (DP_\w+) +\d", text)
    numbers.remove("DP_ABI_MINOR")
    prints = "".join(f'printf("{name} %lld\\n", (long long){name});\n' for name in numbers)
    source = f"{including(headers)}#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    run("cc", f"-I{include}", "-xc", "-", "-o", folder / "constants", input=source)
    pairs = [line.split() for line in run(folder / "constants").splitlines()]
    pairs += re.findall(r'#define (DP_\w+) +("[^"]*")', text)
    return {name: [value] for name, value in pairs}
