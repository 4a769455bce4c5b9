"""What a rank checks: every collective against NumPy in one process. Each rank can make all ranks'
data. `exact` data gives the same sums in any order and precision, as a vendor's library needs."""

import functools
import importlib
import math

import numpy as np

FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
FOLDS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
MIB = 1 << 20
GUARD = 3


def named(name):
    """ml_dtypes takes most of a second to import, so only the ranks that need it pay."""
    return getattr(np, name, None) or getattr(importlib.import_module("ml_dtypes"), name)


def is_float(dtype):
    return np.dtype(dtype).name in FLOATS


def fold(parts, reduction):
    """In rank order, with one rounding to 16 bits."""
    dtype = parts[0].dtype
    wide = np.float32 if dtype.name in ("float16", "bfloat16") else dtype
    with np.errstate(all="ignore"):
        result = functools.reduce(FOLDS.get(reduction, np.add), (x.astype(wide) for x in parts))
        return (result / len(parts) if reduction == "mean" else result).astype(dtype)


class Checks:
    """Queues calls without waiting for any. `finish` compares, and says how many there were."""

    def __init__(self, comm, stream, exact=False):
        self.comm, self.stream, self.exact = comm, stream, exact
        self.rank, self.ranks = comm.rank, comm.ranks
        self.random = np.random.default_rng(0)
        self.pending, self.count = [], 0

    def data(self, count, dtype):
        if is_float(dtype) and self.exact:
            return self.random.integers(-3, 4, count).astype(dtype)
        if is_float(dtype):
            return (self.random.random(count, np.float32) * 8 - 4).astype(dtype)
        bits = np.frombuffer(self.random.bytes(count * np.dtype(dtype).itemsize), np.uint8)
        return bits % 2 == 1 if dtype == np.bool_ else bits.view(dtype)

    def everyones(self, count, dtype):
        return [self.data(count, dtype) for _ in range(self.ranks)]

    def place(self, content, afterwards, name):
        """A buffer between guards, and a function that expects `afterwards` in it."""
        guard = np.ones(GUARD, content.dtype)
        whole = self.stream.upload(np.concatenate([guard, content, guard]))
        wanted = np.concatenate([guard, afterwards, guard])

        def expect():
            self.pending.append((name, self.stream.download(whole), wanted))

        return whole[GUARD:-GUARD], expect

    def apart(self, name, source, wanted, queue):
        sent, unchanged = self.place(source, source, f"the source of {name}")
        target, filled = self.place(np.zeros_like(wanted), wanted, name)
        queue(target, sent)
        unchanged(), filled()

    def in_place(self, name, content, wanted, queue):
        memory, changed = self.place(content, wanted, f"{name} in place")
        queue(memory)
        changed()

    def reductions(self, parts, reduction):
        comm, stream, own = self.comm, self.stream, parts[self.rank]
        name, wanted = f"{reduction} of {own.size} {own.dtype}", fold(parts, reduction)
        self.apart(name, own, wanted, lambda *both: comm.all_reduce(stream, *both, reduction))
        self.in_place(name, own, wanted, lambda x: comm.all_reduce(stream, x, x, reduction))

        count = own.size // self.ranks
        block, own = slice(self.rank * count, (self.rank + 1) * count), own[: count * self.ranks]
        name, after = f"scattered {name}", own.copy()
        after[block] = wanted[block]
        scatter = functools.partial(comm.reduce_scatter, stream, reduction=reduction)
        self.apart(name, own, wanted[block], scatter)
        self.in_place(name, own, after, lambda x: scatter(x[block], x))

    def gathers(self, count, dtype):
        parts, name = self.everyones(count, dtype), f"all_gather of {count} {dtype.__name__}"
        block, wanted = slice(self.rank * count, (self.rank + 1) * count), np.concatenate(parts)
        before = np.zeros_like(wanted)
        before[block] = parts[self.rank]
        gather = functools.partial(self.comm.all_gather, self.stream)
        self.apart(name, parts[self.rank], wanted, gather)
        self.in_place(name, before, wanted, lambda x: gather(x, x[block]))
        for root in range(self.ranks):
            broadcast = functools.partial(self.comm.broadcast, self.stream, root=root)
            self.in_place(f"broadcast of {count}", parts[self.rank], parts[root], broadcast)

    def all_to_all(self, most, dtype):
        counts = self.random.integers(0, most + 1, (self.ranks, self.ranks))
        counts[self.random.random(counts.shape) < 0.25] = 0
        blocks = [[self.data(count, dtype) for count in row] for row in counts]
        source = np.concatenate(blocks[self.rank])
        wanted = np.concatenate([row[self.rank] for row in blocks])

        def queue(target, sent):
            sides = target, counts[:, self.rank].tolist(), sent, counts[self.rank].tolist()
            self.comm.all_to_all(self.stream, *sides)

        name = f"all_to_all of {counts.tolist()}"
        self.apart(name, source, wanted, queue)
        before = np.concatenate([source, np.zeros(max(0, wanted.size - source.size), dtype)])
        self.in_place(
            name, before, np.concatenate([wanted, before[wanted.size :]]), lambda x: queue(x, x)
        )

    def pairs(self, count, dtype):
        comm, stream, rank = self.comm, self.stream, self.rank
        parts = self.everyones(count, dtype)
        left, right = (rank - 1) % self.ranks, (rank + 1) % self.ranks

        def ring(target, source):
            comm.send_receive(stream, target, left, source, right)

        self.apart(f"a ring of {count}", parts[rank], parts[left], ring)
        self.in_place(f"a ring of {count}", parts[rank], parts[left], lambda x: ring(x, x))

        def relay(memory):
            if rank > 0:
                comm.receive(stream, memory, left)
            if right > 0:
                comm.send(stream, memory, right)

        self.in_place(f"a relay of {count}", parts[rank], parts[0], relay)

    def moves(self, count, dtype):
        self.gathers(count, dtype)
        self.all_to_all(count, dtype)
        self.pairs(count, dtype)

    def finish(self):
        self.stream.synchronize()
        for name, got, wanted in self.pending:
            if is_float(wanted.dtype):
                with np.errstate(invalid="ignore"):
                    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
                same = np.array_equal(got, wanted, equal_nan=True)
            else:
                same = got.tobytes() == wanted.tobytes()
            assert same, f"rank {self.rank}: {name}: {got} is not {wanted}"
        self.count += len(self.pending)
        self.pending = []
        return self.count


def check_dtypes(checks, dtypes=FLOATS + INTEGERS):
    for dtype in map(named, dtypes):
        for reduction in [*FOLDS, "mean"] if is_float(dtype) else FOLDS:
            if not (checks.exact and reduction == "mean" and checks.ranks & (checks.ranks - 1)):
                checks.reductions(checks.everyones(1031, dtype), reduction)
        checks.moves(37, dtype)
    for reduction in ("min", "max"):
        checks.reductions(checks.everyones(67, np.bool_), reduction)
    checks.moves(5, named("float8_e4m3fn"))
    return checks.finish()


def check_sizes(checks, largest=2 * MIB):
    """Around each size at which the MPI module cuts a call another way."""
    window = MIB // checks.ranks // 4096 * 4096
    sizes = [0, 4, 8, 28, 4096, 4100, window, window + 4, window * checks.ranks + 4, largest + 12]
    for count in (size // 4 for size in sizes if size <= largest + 12):
        checks.reductions(checks.everyones(count, np.float32), "sum")
        checks.moves(min(count, window // 2 + 1), np.int32)
        checks.comm.barrier(checks.stream)
        checks.finish()
    return checks.count


def check_every_half(checks):
    """Each 16-bit number, with subnormals, infinities and NaNs, meets others at random."""
    for dtype in (np.float16, named("bfloat16")):
        numbers = np.arange(1 << 16, dtype=np.uint16).view(dtype)
        near = [np.roll(numbers, 700 * rank) for rank in range(checks.ranks)]
        far = [checks.random.permutation(numbers) for _ in range(checks.ranks)]
        for reduction in [*FOLDS, "mean"]:
            checks.reductions(list(map(np.concatenate, zip(near, far, strict=True))), reduction)
    for dtype in (np.float32, np.float64):
        odd = np.array([math.nan, math.inf, -math.inf, 1, -1] * 20, dtype)
        for reduction in FOLDS:
            parts = [checks.random.permutation(odd) for _ in range(checks.ranks)]
            checks.reductions(parts, reduction)
    return checks.finish()
