"""How ranks that mpirun did not start agree, through the group's store, on a transport."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from datetime import timedelta

from torch._C._distributed_c10d import PrefixStore, ProcessGroupGloo, Store
from torch.distributed import DistBackendError

from torch_devplug import _C

_libraries: dict[int, str] = {}
_has_warned = False


def _library(index: int, timeout: timedelta) -> str:
    """The name of the device's own library, which only a communicator tells."""
    if index not in _libraries:
        alone = _C.join_by_id(index, _C.make_id(index), 0, 1, timeout)
        _libraries[index] = alone.library()
        alone.close()
    return _libraries[index]


@contextlib.contextmanager
def _waiting() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DistBackendError(f"devplug: not every rank came to the group: {error}") from error


class _Unsuited(Exception):
    """The vendor's library cannot be used. Every rank raises it, with the same reason."""


class _Meeting:
    def __init__(self, store: Store, rank: int, ranks: int, timeout: timedelta) -> None:
        # A store may outlast its group, and hold the keys of an earlier one of the same name.
        visit = store.add(f"visits/{rank}", 1)
        self.store = PrefixStore(f"visit {visit}", store)
        self.rank, self.ranks, self.timeout = rank, ranks, timeout

    def share(self, step: str, take: Callable[[], bytes]) -> list[bytes]:
        """Every rank takes a step. Gives their results, unless one has failed."""
        try:
            own = b"+" + take()
        except RuntimeError as error:
            own = f"-{error}".encode()
        keys = [f"{step}/{rank}" for rank in range(self.ranks)]
        self.store.set(keys[self.rank], own.hex())
        with _waiting():
            self.store.wait(keys, self.timeout)
        reports = [bytes.fromhex(report.decode()) for report in self.store.multi_get(keys)]
        for rank, report in enumerate(reports):
            if report.startswith(b"-"):
                raise _Unsuited(f"on rank {rank}, {report[1:].decode()}")
        return [report[1:] for report in reports]

    def join_natively(self, index: int) -> _C.Transport:
        libraries = self.share("library", lambda: _library(index, self.timeout).encode())
        if len(set(libraries)) > 1:
            raise _Unsuited(f"the ranks have {b' and '.join(sorted(set(libraries))).decode()}")
        comm_id = self.share("id", lambda: _C.make_id(index) if self.rank == 0 else b"")[0]
        joined = []

        def join() -> bytes:
            joined.append(_C.join_by_id(index, comm_id, self.rank, self.ranks, self.timeout))
            return b""

        self.share("join", join)  # which fails if two ranks have one GPU
        return joined[0]


def _accept_gloo(reason: _Unsuited, rank: int) -> None:
    global _has_warned
    if os.environ.get("DEVPLUG_COMM_TRANSPORT", "").lower() == "native":
        raise RuntimeError(f"devplug: the native transport was asked for, but {reason}") from None
    if rank == 0 and not _has_warned:
        message = f"devplug: collectives go through the host and PyTorch's gloo: {reason}"
        warnings.warn(message, stacklevel=1)
    _has_warned = True


def connect(store: Store, rank: int, ranks: int, index: int, timeout: timedelta) -> _C.Transport:
    meeting = _Meeting(store, rank, ranks, timeout)
    try:
        return meeting.join_natively(index)
    except _Unsuited as reason:
        _accept_gloo(reason, rank)
    with _waiting():
        return _C.stage_through(ProcessGroupGloo(meeting.store, rank, ranks, timeout))
