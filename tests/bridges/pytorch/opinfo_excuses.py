"""Reads opinfo_exclusions/*.toml, where each entry has a `reason`.

[[samples]] lets trials fail:
    opinfos    their names
    match      a regular expression that the line which reports the failure must contain
    variants   optional: plain, noncontiguous, in_place, out, gradient, direct, error
    dtypes     optional, such as "bfloat16"
    plugins    optional, such as "discrete"
    full       true if only the full matrix meets it
    sometimes  true if it depends on how the machine rounds, and so may excuse nothing
[[overloads]] lets registered overloads go unreached:
    names      such as "add.out"
Either may have `torch`, such as ">=2.13". An entry that excuses nothing fails the tests.
"""

import dataclasses
import functools
import pathlib
import re

import tomllib
import torch
from packaging.specifiers import SpecifierSet


@dataclasses.dataclass(eq=False)
class Samples:
    reason: str
    opinfos: list
    match: str
    variants: list = ()
    dtypes: list = ()
    plugins: list = ()
    full: bool = False
    sometimes: bool = False

    def is_due(self, plugin, full):
        return self.concerns(plugin) and (full or not self.full) and not self.sometimes

    def concerns(self, plugin):
        return not self.plugins or plugin in self.plugins

    def excuses(self, plugin, name, dtype, variant, failure):
        return (
            self.concerns(plugin)
            and name in self.opinfos
            and (not self.dtypes or dtype in [getattr(torch, each) for each in self.dtypes])
            and (not self.variants or variant in self.variants)
            and re.search(self.match, failure)
        )


@dataclasses.dataclass
class Overloads:
    reason: str
    names: list


def entries(kind):
    version = torch.__version__.partition("+")[0]
    for path in sorted(pathlib.Path(__file__).with_name("opinfo_exclusions").glob("*.toml")):
        for entry in tomllib.loads(path.read_text()).get(kind, ()):
            if SpecifierSet(entry.pop("torch", "")).contains(version, prereleases=True):
                yield entry


@functools.cache
def samples():
    return [Samples(**entry) for entry in entries("samples")]


@functools.cache
def overloads():
    return {name for entry in entries("overloads") for name in Overloads(**entry).names}
