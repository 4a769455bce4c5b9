"""The job that mpirun started, and the `mpirun://` rendezvous."""

import os
import socket
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import parse_qsl, urlparse

import torch.distributed as dist
from torch._C._distributed_c10d import Store, TCPStore

from torch_devplug import _C

_LINE_BYTES = 320  # a host's name and a port


class Job(NamedTuple):
    rank: int
    ranks: int
    local_rank: int


def find() -> Job | None:
    """None under another launcher. A process that was started by itself is a job of one."""
    if dist.is_torchelastic_launched():  # perhaps by a torchrun that mpirun started
        return None
    info = _C.job_info()
    return Job(*info) if info else None


def check_place(job: Job, rank: int, ranks: int) -> None:
    if (rank, ranks) != (job.rank, job.ranks):
        raise ValueError(
            f"mpirun calls this process rank {job.rank} of {job.ranks}, and init_process_group "
            f'rank {rank} of {ranks}; give it init_method="mpirun://", and no rank or world_size'
        )


def _gather(line: str, timeout: timedelta) -> list[str]:
    lines = _C.gather_in_job(line.encode().ljust(_LINE_BYTES), timeout)
    starts = range(0, len(lines), _LINE_BYTES)
    return [lines[start : start + _LINE_BYTES].decode().rstrip() for start in starts]


def meet(timeout: timedelta) -> None:
    """Starts MPI, which needs every rank, as a subgroup's first call could not."""
    _gather("", timeout)


def _open_store(job: Job, timeout: timedelta) -> Store:
    """Rank 0 serves it on a free port, which other machines can reach only if they have ranks."""
    machines = _gather(socket.gethostname(), timeout)
    is_local = len(set(machines)) == 1
    host = "127.0.0.1" if is_local else os.environ.get("MASTER_ADDR") or machines[0]
    if job.rank > 0:
        return TCPStore(host, int(_gather("", timeout)[0]), timeout=timeout)
    both = not is_local and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    listener = socket.create_server(
        (host if is_local else "", 0), family=family, dualstack_ipv6=both
    )
    port = listener.getsockname()[1]
    store = TCPStore(
        host, port, is_master=True, timeout=timeout, master_listen_fd=listener.detach()
    )
    _gather(str(port), timeout)
    return store


def rendezvous(
    url: str, timeout: timedelta = dist.default_pg_timeout, **_: object
) -> Iterator[tuple[Store, int, int]]:
    job = find()
    if not job:
        raise ValueError('Another launcher started this job, so leave out init_method="mpirun://"')
    given = dict(parse_qsl(urlparse(url).query))
    check_place(job, int(given.get("rank", job.rank)), int(given.get("world_size", job.ranks)))
    yield _open_store(job, timeout), job.rank, job.ranks
