"""Random programs for graphs, with their exact results and the error that unfused calls may have.

A program works on buffers of one size. A few outlive it, and the others are temporaries. Several
lines of work are interleaved, and each mostly carries on from its own latest result, so that
patterns arise and get in each other's way.
"""

import math
import random
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F

SHAPE, SIZE = (2, 4, 4, 4), 256
DENSE = (64, 16, 4, 1)
F32 = 2.0**-24
LASTING = 6


@dataclass(frozen=True)
class View:
    buffer: int
    offset: int = 0
    shape: tuple = SHAPE
    strides: tuple = DENSE

    def of(self, flat):
        return flat.as_strided(self.shape, self.strides, self.offset)

    def meets(self, other):
        places = torch.arange(SIZE)
        return self.buffer == other.buffer and torch.isin(self.of(places), other.of(places)).any()


# Each rule takes (value, error) pairs and gives one, before the result is rounded to its dtype.


def smooth(function, slope):
    def rule(x, **attributes):
        value = function(x[0], **attributes)
        return value, slope * x[1] + 64 * F32 * (x[0].abs() + value.abs())

    return rule


def multiply(x, y):
    return x[0] * y[0], x[0].abs() * y[1] + y[0].abs() * x[1] + x[1] * y[1]


def bilinear(function, terms):
    def rule(x, y, **attributes):
        def apply(left, right):
            return function(left, right, **attributes)

        largest = apply(x[0].abs() + x[1], y[0].abs() + y[1])
        return apply(x[0], y[0]), largest * (1 + terms * F32) - apply(x[0].abs(), y[0].abs())

    return rule


def rms_norm(x, eps):
    def root(v):
        return (v.square().mean(-1, keepdim=True) + eps).sqrt()

    exact = 1 / root(x[0])
    low, high = 1 / root(x[0].abs() + x[1]), 1 / root((x[0].abs() - x[1]).clamp(min=0))
    return multiply(x, (exact, torch.maximum(high - exact, exact - low) + 16 * F32 * exact))


def swiglu(x):
    gate, value = ((x[0][..., part], x[1][..., part]) for part in (slice(4), slice(4, 8)))
    return multiply(smooth(F.silu, 1.1)(gate), value)


def row_sum(x, axes, keepdims):
    return x[0].sum(axes, keepdims), (x[1] + 4 * F32 * (x[0].abs() + x[1])).sum(axes, keepdims)


RULES = {
    "neg": smooth(torch.neg, 1),
    "abs": smooth(torch.abs, 1),
    "relu": smooth(F.relu, 1),
    "tanh": smooth(torch.tanh, 1),
    "sigmoid": smooth(torch.sigmoid, 0.25),
    "silu": smooth(F.silu, 1.1),
    "gelu": smooth(F.gelu, 1.13),
    "clip": smooth(torch.clamp, 1),
    "copy": lambda x: x,
    "add": lambda x, y: (x[0] + y[0], x[1] + y[1]),
    "subtract": lambda x, y: (x[0] - y[0], x[1] + y[1]),
    "maximum": lambda x, y: (torch.maximum(x[0], y[0]), torch.maximum(x[1], y[1])),
    "multiply": multiply,
    "conv2d": bilinear(lambda x, y, paddings: F.conv2d(x, y, padding=paddings), 36),
    "matmul": bilinear(torch.matmul, 4),
    "rms_norm": rms_norm,
    "swiglu": swiglu,
    "sum": row_sum,
}
ATTRIBUTES = {
    "clip": {"min": 0.0, "max": 6.0},
    "conv2d": {"paddings": (1, 1)},
    "rms_norm": {"eps": 0.25},
    "sum": {"axes": (-1,), "keepdims": True},
}
ACTIVATIONS = ["relu", "tanh", "sigmoid", "silu", "gelu", "clip"]
BINARY = ["add", "subtract", "maximum", "multiply"]
NOT_IN_PLACE = ["conv2d", "matmul", "swiglu", "sum"]
LIKELY_NEXT = {
    "conv2d": ["add"] * 12 + ACTIVATIONS,
    "matmul": ["add"] * 12 + ACTIVATIONS,
    "add": ["add", "rms_norm"] * 2 + ACTIVATIONS,
    "swiglu": ["multiply"],
}


@dataclass
class Program:
    """`steps` are ("alloc", buffer), ("free", buffer), ("bytes", source, target) and (operator,
    arguments). `values` and `errors` start as the lasting buffers', and follow each step."""

    dtype: torch.dtype
    rng: random.Random
    steps: list = field(default_factory=list)

    def __post_init__(self):
        generator = torch.Generator().manual_seed(self.rng.getrandbits(32))
        self.inputs = [torch.randn(SIZE, generator=generator) for _ in range(LASTING)]
        self.inputs[0] *= 0.15  # for weights
        self.inputs = [values.to(self.dtype) for values in self.inputs]
        self.values = {i: values.double() for i, values in enumerate(self.inputs)}
        self.errors = {i: torch.zeros(SIZE).double() for i in self.values}
        lines = [[self.any_input(), None] for _ in range(self.rng.randint(1, 3))]
        for _ in range(24):
            self.carry_on(self.rng.choice(lines), lines)
        for buffer in [b for b in self.values if b >= LASTING]:
            self.free(buffer)

    def any_view(self, buffer):
        offset, strides = self.rng.choice(
            [(0, DENSE)] * 5
            + [(128, DENSE), (64, DENSE), (0, (64, 1, 16, 4)), (0, (64, 16, 1, 4))]
            + [(0, (128, 32, 8, 2)), (1, (128, 32, 8, 2))]
        )
        return View(buffer, offset, SHAPE, strides)

    def is_filled(self, view):
        return view.buffer in self.values and not view.of(self.values[view.buffer]).isnan().any()

    def any_input(self):
        while not self.is_filled(view := self.any_view(self.rng.choice(list(self.values)))):
            pass
        return view

    def other_operand(self, x, before):
        buffer = self.rng.randrange(LASTING)
        channels = View(buffer, 4, (4, 1, 1), (1, 1, 1))
        columns = View(buffer, 8, (4,), (1,))
        rows = View(buffer, 0, (2, 4, 4, 1), (16, 4, 1, 1))
        fitting = {"conv2d": channels, "matmul": columns, "swiglu": rows}.get(before, columns)
        others = [self.any_input() for _ in range(4)]
        return self.rng.choice([fitting] * 4 + others + [channels, rows, x, 0.5])

    def operands(self, op, x, before):
        if op == "conv2d":
            return {"x": x, "weight": View(0, 0, (4, 4, 3, 3), (36, 9, 3, 1))}
        if op == "matmul":
            return {"a": x, "b": View(0, 160, (4, 4), (4, 1))}
        if op == "swiglu":
            return {"x": View(self.rng.randrange(LASTING), 0, (2, 4, 4, 8), (128, 32, 8, 1))}
        if op in BINARY:
            own, other = self.rng.sample("xy", 2)
            return {own: x, other: self.other_operand(x, before)}
        return {"x": x}

    def output(self, op, views):
        """A view that the schema allows, in a buffer that may be new."""
        kind = self.rng.choices(["new", "in place", "other"], [6, 2, 2])[0]
        out = self.rng.choice(views)
        if kind != "in place" or out.shape != SHAPE:
            new = LASTING + len(self.steps)
            out = self.any_view(new if kind == "new" else self.rng.choice(list(self.values)))
        if op == "sum":
            out = View(self.rng.randrange(1, LASTING), 32, (2, 4, 4, 1), (16, 4, 1, 1))
        clashes = [v for v in views if v.meets(out) and (v != out or op in NOT_IN_PLACE)]
        return None if clashes or out.buffer == 0 else out

    def read(self, operand):
        if isinstance(operand, View):
            return operand.of(self.values[operand.buffer]), operand.of(self.errors[operand.buffer])
        return torch.tensor(operand).double(), torch.tensor(0.0).double()

    def call(self, op, operands, out):
        """False, and nothing is added, if the result would be too large or too vague."""
        attributes = ATTRIBUTES.get(op, {})
        inputs = [self.read(operands[name]) for name in sorted(operands, key="xabyweight".index)]
        value, error = (part.clone() for part in RULES[op](*inputs, **attributes))
        info = torch.finfo(self.dtype)
        error += (value.abs() + error) * info.eps / 2 * 1.05 + info.tiny * info.eps
        if value.abs().max() > 50 or error.max() > 0.25:
            return False
        if out.buffer not in self.values:
            self.steps.append(("alloc", out.buffer))
            self.values[out.buffer] = torch.full((SIZE,), math.nan).double()
            self.errors[out.buffer] = torch.zeros(SIZE).double()
        out.of(self.values[out.buffer]).copy_(value)
        out.of(self.errors[out.buffer]).copy_(error)
        self.steps.append((op, operands | attributes | {"out": out}))
        return True

    def free(self, buffer):
        self.steps.append(("free", buffer))
        del self.values[buffer], self.errors[buffer]

    def copy_bytes(self, source):
        target = self.rng.randrange(1, LASTING)
        if target != source and self.is_filled(View(source)):
            self.steps.append(("bytes", source, target))
            for state in (self.values, self.errors):
                state[target][:128] = state[source][:128]

    def carry_on(self, line, lines):
        x, before = line
        if self.rng.random() < 0.1 or not self.is_filled(x):
            x, before = self.any_input(), None
        if self.rng.random() < 0.05:
            self.copy_bytes(x.buffer)
        likely = before in LIKELY_NEXT and self.rng.random() < 0.85
        op = self.rng.choice(LIKELY_NEXT[before] if likely else [*RULES, *NOT_IN_PLACE, *BINARY])
        operands = self.operands(op, x, before)
        out = self.output(op, [v for v in operands.values() if isinstance(v, View)])
        if not out or not self.call(op, operands, out):
            return
        line[:] = (self.any_input(), None) if op == "sum" else (out, op)
        unused = x.buffer >= LASTING and all(view.buffer != x.buffer for view, _ in lines)
        if unused and self.rng.random() < 0.7:
            self.free(x.buffer)
