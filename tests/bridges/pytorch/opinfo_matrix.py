"""Which trials are run for an OpInfo, and what became of them."""

import collections
import dataclasses
import functools
import itertools
import re
import zlib

import opinfo_catalog as catalog
import opinfo_excuses as excuses
import opinfo_judge as judging
import opinfo_variants as variants
import torch
from opinfo_dispatcher import Recorder, operator_of, overloads_by_operator

EXCLUDED = "are excluded"
FAILED = "fail"
ON_HOST_IN_F64 = "go to the CPU in f64"

# The usual run has every sample in the main dtype, and this many for each of the other trials.
GRADIENTS = 24
OTHERS = 6
# It picks those from this many, since making samples costs as much as running them.
POOL = 150
# These have many samples and no kernel: PyTorch makes them of operators that have OpInfos too. The
# usual run takes only a few.
DERIVED = re.compile(
    r"masked\..*|.*quantile|logspace.*|linalg\.(matrix_)?norm.*|nn\.functional\.(max_pool1d|"
    r".*_nll_loss|linear_cross_entropy.*|max_unpool.*|multi_head_attention_forward)"
)


@dataclasses.dataclass
class Tally:
    """Counts are by (variant, verdict)."""

    counts: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    reached: set = dataclasses.field(default_factory=set)
    excuses: set = dataclasses.field(default_factory=set)
    failures: list = dataclasses.field(default_factory=list)


def spread(items, most):
    """At most that many, from the first to the last, with their numbers."""
    if most is None or len(items) <= most:
        return list(enumerate(items))
    numbers = [step * (len(items) - 1) // (most - 1) for step in range(most)]
    return [(number, items[number]) for number in numbers]


def usual_dtypes(op):
    """The main one, a 16-bit float and one of the rest. The name decides, so each gets its turn."""
    main, *others = catalog.dtypes(op)
    halves = [dtype for dtype in others if dtype in (torch.bfloat16, torch.float16)]
    rest = [dtype for dtype in others if dtype not in halves]
    turn = zlib.crc32(op.full_name.encode())
    return [main, *(group[turn // 2 % len(group)] for group in (halves, rest) if group)]


# Cached for the next device. Trials run on copies, so a sample never changes.
usual_samples = functools.cache(lambda name, *how: catalog.samples(catalog.opinfos()[name], *how))


class Run:
    """One OpInfo on one device."""

    def __init__(self, judge, op, full):
        self.judge, self.op, self.full = judge, op, full
        self.tally = Tally()

    def samples(self, dtype, requires_grad=False, pool=POOL):
        if self.full:
            return catalog.samples(self.op, dtype, requires_grad)
        return usual_samples(self.op.full_name, dtype, requires_grad, pool)

    def everything(self):
        dtypes = catalog.dtypes(self.op) if self.full else usual_dtypes(self.op)
        if not self.full and DERIVED.fullmatch(self.op.full_name):
            self.trials(variants.plain, dtypes[0], self.samples(dtypes[0]), 2 * OTHERS)
            return self.tally
        main = self.samples(dtypes[0], pool=None)
        if not catalog.is_registered(self.op) and self.is_foreign(main):
            return self.tally
        self.trials(variants.plain, dtypes[0], main, None)
        self.variations(dtypes[0], main, GRADIENTS)
        for dtype in dtypes[1:]:
            samples = self.samples(dtype)
            self.trials(variants.plain, dtype, samples, 2 * OTHERS)
            if self.full:
                self.variations(dtype, samples, None)
        self.trials(variants.error, dtypes[0], catalog.error_samples(self.op), None)
        self.other_overloads(dtypes[0], main)
        return self.tally

    def is_foreign(self, samples):
        """Whether it needs an operator that the bridge does not have."""
        trials = (variants.plain(self.op, sample, 0) for _, sample in spread(samples, OTHERS))
        return not any(self.judge.run(trial)[1] for trial in trials)

    def variations(self, dtype, samples, gradients):
        for variant in (variants.noncontiguous, variants.in_place, variants.out):
            self.trials(variant, dtype, samples, OTHERS)
        if catalog.is_differentiable(self.op, dtype):
            self.trials(variants.gradient, dtype, self.samples(dtype, True), gradients)

    def trials(self, variant, dtype, samples, most):
        for turn, (number, sample) in enumerate(spread(samples, None if self.full else most)):
            trial = variant(self.op, sample, turn)
            self.attempt(trial, dtype, variant.__name__, f"sample {number}")

    def other_overloads(self, dtype, samples):
        """Repeats the calls that samples lead to, on the overloads that none has reached."""
        operators = filter(self.is_home_of, set(map(operator_of, self.tally.reached)))
        due = {
            overload: OTHERS
            for operator in operators
            for overload in overloads_by_operator().get(operator, ())
            if overload not in self.tally.reached
        }
        if not due:
            return
        trials = [variants.plain(self.op, x, 0) for _, x in spread(samples, GRADIENTS)]
        if catalog.is_differentiable(self.op, dtype):
            some = spread(self.samples(dtype, True), GRADIENTS)
            trials += [variants.gradient(self.op, x, 0) for _, x in some]
        for operator, *call in itertools.chain.from_iterable(map(recorded_calls, trials)):
            for overload in filter(due.get, overloads_by_operator()[operator]):
                trial = variants.direct(overload, *call, due[overload])
                due[overload] -= self.attempt(trial, dtype, "direct", overload)

    def is_home_of(self, operator):
        """An operator with an OpInfo of its own is left to that."""
        return operator in names_of(self.op) or operator not in operators_with_opinfo()

    def attempt(self, trial, dtype, variant, label):
        """Whether it was judged on the device."""
        if not trial:
            return False
        try:
            verdict, reached = self.judge.verdict(self.op, trial)
            self.tally.reached.update(reached)
        except judging.Mismatch as mismatch:
            call = variants.mapped(described, [*trial.args, trial.kwargs])
            verdict = self.fail(dtype, variant, f"{variant} {label} {call}: {mismatch}")
        if verdict != judging.VOID:
            in_f64 = verdict == judging.ON_HOST and dtype == torch.float64
            self.tally.counts[variant, ON_HOST_IN_F64 if in_f64 else verdict] += 1
        return verdict not in (judging.VOID, judging.ON_HOST)

    def fail(self, dtype, variant, failure):
        name, plugin = self.op.full_name, self.judge.name.partition(":")[0]
        for entry in excuses.samples():
            if entry.excuses(plugin, name, dtype, variant, failure):
                self.tally.excuses.add(entry)
                return EXCLUDED
        self.tally.failures.append(f"{name} {dtype} {failure}")
        return FAILED


def names_of(op):
    return {op.aten_name, op.name.split(".")[-1]}


@functools.cache
def operators_with_opinfo():
    return set().union(*map(names_of, catalog.opinfos().values()))


def recorded_calls(trial):
    run = trial.prepare("cpu")
    try:
        with Recorder() as recorder:
            run()
    except judging.ERRORS:
        return []
    return recorder.calls


def described(value):
    if not isinstance(value, torch.Tensor):
        return value
    strides = "" if value.is_contiguous() else f" strides {value.stride()}"
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{strides}"
