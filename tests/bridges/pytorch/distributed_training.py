"""What every rank of a job checks of DistributedDataParallel, against PyTorch's CPU."""

import contextlib
import copy
import gc

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

ROWS = 8  # of each rank


class Net(nn.Module):
    def __init__(self, seed, norm):
        super().__init__()
        torch.manual_seed(seed)
        self.body = nn.Sequential(nn.Linear(6, 16), norm(16), nn.Tanh())
        self.heads = nn.ModuleList(nn.Linear(16, 3) for _ in range(4))

    def forward(self, x, heads):
        features = self.body(x)
        return sum(self.heads[head](features) for head in heads)


def batch(step, ranks):
    whole = [torch.randn(ROWS, 9, generator=torch.manual_seed(10 * step + rank)) for rank in ranks]
    return torch.cat(whole).split([6, 3], dim=1)


def train(model, ranks, heads):
    """Three updates, each of two batches. `heads` gives those that a step uses."""
    device = next(model.parameters()).device
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for step in range(6):
        x, y = (part.to(device) for part in batch(step, ranks))
        holds_back = step % 2 == 0 and isinstance(model, DistributedDataParallel)
        with model.no_sync() if holds_back else contextlib.nullcontext():
            nn.functional.mse_loss(model(x, heads(step)), y).backward()
        if step % 2:
            optimizer.step()
            optimizer.zero_grad()
    return getattr(model, "module", model).state_dict()


def check_training_equals_one_process_on_the_whole_batch(rank, ranks):
    expected = train(Net(0, nn.LayerNorm), range(ranks), lambda step: range(4))
    for options in [{}, {"gradient_as_bucket_view": True, "bucket_cap_mb": 2e-4}]:
        model = DistributedDataParallel(Net(rank, nn.LayerNorm).to("devplug"), **options)
        actual = train(model, [rank], lambda step: range(4))
        torch.testing.assert_close(actual, expected, check_device=False)


def check_buffers_and_unused_parameters_equal_gloo(rank, ranks):
    def heads(step):
        return [(rank + step // 2) % 3]  # the last is never used

    net, gloo = Net(rank, nn.BatchNorm1d), dist.new_group(backend="gloo")
    model = DistributedDataParallel(
        copy.deepcopy(net).to("devplug"),
        device_ids=[torch.devplug.current_device()],
        find_unused_parameters=True,
    )
    reference = DistributedDataParallel(net, process_group=gloo, find_unused_parameters=True)
    actual, expected = train(model, [rank], heads), train(reference, [rank], heads)
    torch.testing.assert_close(actual, expected, check_device=False)
    # Were its reducer the group's last owner, it would hold the GIL while it joins a thread of
    # gloo's that may need it.
    del reference
    gc.collect()
    dist.destroy_process_group(gloo)
