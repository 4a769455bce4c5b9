"""The "devplug" back end of torch.distributed."""

import os
from datetime import timedelta
from typing import Any

import devplug
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend, _resolve_process_group
from torch.distributed.rendezvous import register_rendezvous_handler

from torch_devplug import _C, _job, _meeting
from torch_devplug._loading import NAME as _NAME

__all__ = ["library", "local_device"]


def local_device() -> torch.device:
    """The device for this process's local rank, under mpirun or torchrun. The ranks of a machine
    take turns at the devices of devplug:0's plugin."""
    _C.existing_index(0)  # says why, if there is none
    job = _job.find()
    local_rank = job.local_rank if job and job.ranks > 1 else int(os.environ.get("LOCAL_RANK", 0))
    plugins = [name.partition(":")[0].lower() for name in devplug.numbering()]
    indices = [index for index, plugin in enumerate(plugins) if plugin == plugins[0]]
    return torch.device(_NAME, indices[local_rank % len(indices)])


def library(group: dist.ProcessGroup | None = None) -> str | None:
    """What carries the group's data, such as "NCCL 2.28.3" or "gloo"; None before any call."""
    group = group or dist.distributed_c10d._get_default_group()
    return _C.library_of(group._get_backend(torch.device(_NAME)))


def _claim(name: Any) -> None:
    """Unless init_process_group is given our name alone, it makes a back end that the group lacks
    the main one, and DistributedDataParallel fails to find that."""
    _resolve_process_group(name)._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)


def _make_group(group: Any, _options: object) -> Backend:
    name, store, rank, ranks = group.group_id, group.store, group.group_rank, group.group_size
    members = group.global_ranks_in_group or list(range(ranks))
    world_size = dist.get_world_size() if group.global_ranks_in_group else ranks
    job = _job.find()
    if job and job.ranks == 1 and world_size > 1:  # as each child of mp.spawn looks
        job = None
    if job:
        _job.check_place(job, members[rank], world_size)
    if job and job.ranks > 1 and not group.global_ranks_in_group:
        _job.meet(group.timeout)

    def connect(index: int, timeout: timedelta) -> _C.Transport:
        _claim(name)
        if job:
            return _C.join_job(index, members, timeout)
        return _meeting.connect(store, rank, ranks, index, timeout)

    return _C.make_group(rank, ranks, group.timeout, connect)


def _register() -> None:
    dist.Backend.register_backend(_NAME, _make_group, extended_api=True, devices=[_NAME])
    register_rendezvous_handler("mpirun", _job.rendezvous)
