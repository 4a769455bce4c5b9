"""Runs a trial on a device and on the CPU, and compares."""

import devplug
import opinfo_catalog as catalog
import torch

# What can become of a trial, if it does not fail.
AGREES = "agree with the CPU"
AS_EXACT = "are as near to the f64 result as the CPU is"
SHAPES = "are random or uninitialised, and agree in shape and dtype"
REFUSED = "are refused, as on the CPU"
ON_HOST = "go to the CPU"
VOID = "do not run on the CPU"

ERRORS = (
    RuntimeError,
    ValueError,
    IndexError,
    TypeError,
    AssertionError,
    AttributeError,
    ArithmeticError,
)


class Mismatch(Exception):
    pass


def fetched(value):
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value


def comparable(value):
    """In a form that the CPU can compare."""
    if isinstance(value, torch.Tensor) and value.is_complex():
        return torch.view_as_real(value.resolve_conj())
    if isinstance(value, float):
        return torch.tensor(value, dtype=torch.float32)
    return value


class Judge:
    def __init__(self, device, spy):
        self.device, self.spy = torch.device(device), spy
        self.name = devplug.numbering()[self.device.index]
        self.handle = devplug.Device(self.name)

    def host_calls(self):
        return self.handle.route_counts()["host"]

    def run(self, trial):
        """The results or the exception, and the overloads reached: None if any went to the CPU."""
        before, reached = self.host_calls(), set()
        try:
            self.spy.take()
            results, memory = trial.prepare(self.device)()
            outcome = [fetched(value) for value in results + memory]
            reached = self.spy.take()
            torch.devplug.synchronize(self.device)
        except ERRORS as error:
            self.drain()
            if "DEVPLUG_FALLBACK" in str(error):
                return error, None
            outcome = error
        return outcome, reached if self.host_calls() == before else None

    def drain(self):
        """A fault that is still queued belongs to the trial that has just failed."""
        try:
            torch.devplug.synchronize(self.device)
        except ERRORS:
            torch.devplug.synchronize(self.device)

    def verdict(self, op, trial):
        """What became of the trial, and the overloads that it has shown to work."""
        state = torch.get_rng_state()
        try:
            results, memory = trial.prepare("cpu")()
        except ERRORS as error:
            if not trial.must_refuse or "not implemented for" in str(error):
                return VOID, ()
            return self.refusal(trial, error), ()
        drew = not torch.equal(state, torch.get_rng_state())
        actual, reached = self.run(trial)
        if isinstance(actual, Exception):
            if reached is None:
                return ON_HOST, ()
            raise Mismatch(f"it raises {actual!r}")
        expected = [fetched(value) for value in results + memory]
        check_shapes(actual, expected)
        if op.name in catalog.UNINITIALISED or (drew and differences(op, actual, expected)):
            verdict = SHAPES
        else:
            verdict = check_values(op, trial, actual, expected)
        return (ON_HOST, ()) if reached is None else (verdict, reached)

    def refusal(self, trial, error):
        actual, reached = self.run(trial)
        if reached is None:
            return ON_HOST
        if not isinstance(actual, Exception) or "INTERNAL ASSERT" in str(actual):
            raise Mismatch(f"it does not refuse, and the CPU raises {error!r}")
        return REFUSED


def check_shapes(actual, expected):
    def form(value):
        return (value.dtype, value.shape) if isinstance(value, torch.Tensor) else type(value)

    actual, expected = [form(value) for value in actual], [form(value) for value in expected]
    if actual != expected:
        raise Mismatch(f"it gives {actual}, and the CPU {expected}")


def close(op, actual, expected):
    rtol, atol = catalog.tolerance(op.full_name, actual.dtype)
    if not actual.is_floating_point():
        return actual == expected
    return torch.isclose(actual, expected, rtol, atol, equal_nan=True)


def differences(op, actual, expected):
    """The positions of the results that are not close."""

    def agree(a, b):
        if not isinstance(a, torch.Tensor):
            return a == b
        return torch.equal(a, b) or bool(close(op, a, b).all())

    pairs = zip(map(comparable, actual), map(comparable, expected), strict=True)
    return [position for position, pair in enumerate(pairs) if not agree(*pair)]


def is_as_exact(op, actual, expected, exact):
    """The CPU rounds too. Its largest error is allowed on top of the tolerance around `exact`."""
    if not isinstance(actual, torch.Tensor) or not actual.is_floating_point():
        return False
    rtol, atol = catalog.tolerance(op.full_name, actual.dtype)
    own_error = (expected.double() - exact).abs().nan_to_num(0, 0).max().item()
    near = torch.isclose(actual.double(), exact.double(), rtol, atol + own_error, equal_nan=True)
    return bool((near | close(op, actual, expected) | (actual == exact.to(actual.dtype))).all())


def check_values(op, trial, actual, expected):
    positions = differences(op, actual, expected)
    if not positions:
        return AGREES
    try:
        results, memory = trial.prepare("cpu", widen=True)()
        exact = [fetched(value) for value in results + memory]
    except ERRORS:
        exact = expected
    for position in positions:
        a, b, c = (comparable(values[position]) for values in (actual, expected, exact))
        if not is_as_exact(op, a, b, c):
            raise Mismatch(f"result {position} differs: {difference(op, a, b)}")
    return AS_EXACT


def difference(op, actual, expected):
    if not isinstance(actual, torch.Tensor):
        return f"{actual} for {expected}"
    wrong = ~close(op, actual, expected)
    some = f"{actual[wrong][:4].tolist()} for {expected[wrong][:4].tolist()}"
    return f"{int(wrong.sum())} of {wrong.numel()} elements, such as {some}"
