"""PyTorch's own samples, on the device against the CPU, for every overload of the bridge's.

OPINFO='add|nn.functional.conv.*' runs only the OpInfos whose whole names match.
"""

import collections
import os
import re
import sys

import opinfo_catalog as catalog
import opinfo_dispatcher as dispatcher
import opinfo_excuses as excuses
import opinfo_judge as judging
import opinfo_matrix as matrix
import pytest
import torch

CHOSEN = os.environ.get("OPINFO")
NAMES = [name for name in catalog.opinfos() if not CHOSEN or re.fullmatch(CHOSEN, name)]
EXTENTS = [pytest.param(False, id="usual"), pytest.param(True, id="full", marks=pytest.mark.full)]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def same_precision():
    """linear_cross_entropy chooses its precision by the device's name. Both take the CPU's."""
    with pytest.MonkeyPatch.context() as patch:
        if options := getattr(torch.nn, "LinearCrossEntropyOptions", None):
            adjust, cpu = options._adjust, torch.device("cpu")

            def as_on_cpu(self, num_batches, in_features, num_classes, dtype, device=None):
                return adjust(self, num_batches, in_features, num_classes, dtype, cpu)

            patch.setattr(options, "_adjust", as_on_cpu)
        yield


@pytest.fixture(scope="module")
def tally_of(tmp_path_factory):
    """Runs an OpInfo, once."""
    tallies = {}

    def tally(device, name, full):
        key = (str(device), name, full)
        if key not in tallies:
            judge = judging.Judge(device, spy)
            tallies[key] = matrix.Run(judge, catalog.opinfos()[name], full).everything()
        return tallies[key]

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with dispatcher.Spy(tmp_path_factory.mktemp("spy")) as spy:
        yield tally
    torch.set_num_threads(threads)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("full", EXTENTS)
def test_samples(tally_of, device, full, name):
    failures = tally_of(device, name, full).failures
    if failures:
        shown = "\n".join(failure[:600] for _, failure in matrix.spread(failures, 6))
        pytest.fail(f"{len(failures)} trials fail, among them:\n{shown}", pytrace=False)


def report(title, tallies, reached):
    counts = sum((tally.counts for tally in tallies.values()), collections.Counter())
    registered = dispatcher.registered()
    lines = [
        f"OpInfo of PyTorch {torch.__version__} on {title}:",
        f"{len(dispatcher.overloads_by_operator())} operators with {len(registered)} overloads, "
        f"of which {len(reached)} are reached and {len(excuses.overloads())} excluded",
        f"{sum(bool(each.reached) for each in tallies.values())} OpInfos, {counts.total()} trials",
    ]
    for verdict in sorted({verdict for _, verdict in counts}):
        parts = {variant: n for (variant, each), n in counts.items() if each == verdict}
        lines.append(f"{sum(parts.values())} {verdict}: {parts}")
    on_host = {
        name: tally.counts["plain", judging.ON_HOST]
        for name, tally in tallies.items()
        if tally.counts["plain", judging.ON_HOST]
    }
    lines.append(f"plain samples that go to the CPU: {on_host}")
    return "\n  ".join(lines)


@pytest.mark.parametrize("full", EXTENTS)
def test_every_overload_is_reached_and_every_exclusion_needed(tally_of, device, full, capsys):
    tallies = {name: tally_of(device, name, full) for name in NAMES}
    reached = dispatcher.registered() & set().union(*(each.reached for each in tallies.values()))
    plugin = judging.Judge(device, None).name.partition(":")[0]
    with capsys.disabled():
        print(f"\n{report(plugin, tallies, reached)}", file=sys.stderr)
    if CHOSEN:
        pytest.skip("OPINFO leaves some out")
    used = set().union(*(each.excuses for each in tallies.values()))
    due = [entry for entry in excuses.samples() if entry.is_due(plugin, full)]
    unreached = dispatcher.registered() - reached
    wrong = {
        "no sample reaches": sorted(unreached - excuses.overloads()),
        "needlessly excluded overloads": sorted(excuses.overloads() - unreached),
        "needlessly excluded samples": [entry.opinfos for entry in due if entry not in used],
    }
    if any(wrong.values()):
        pytest.fail("\n".join(f"{what}: {which}" for what, which in wrong.items()), pytrace=False)


def test_no_kernel_is_dangling():
    assert not dispatcher.dangling()
