"""What every rank of a job checks of the collectives. Each knows the others' inputs, and computes
its expected values on the CPU."""

import itertools
import time

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
REDUCTIONS = {
    ReduceOp.SUM: lambda all: all.sum(0),
    ReduceOp.PRODUCT: lambda all: all.prod(0),
    ReduceOp.MIN: lambda all: all.amin(0),
    ReduceOp.MAX: lambda all: all.amax(0),
}


def data(seed, *shape, dtype=torch.float32):
    """Small whole numbers, whose sums and products are exact in every dtype."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(2 if dtype == torch.bool else 6, shape, generator=generator).to(dtype)


def packed(host):
    return host.to("devplug")


def gapped(host):
    """Transposed, and with gaps between its elements."""
    room = torch.empty(*host.shape[::-1], 2, dtype=host.dtype, device="devplug")
    return room[..., 1].permute(*reversed(range(host.dim()))).copy_(host)


def blank(place, like):
    return place(torch.full_like(like, 99))


def equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def each(make):
    return [make(rank) for rank in range(dist.get_world_size())]


def check_every_reduction_of_every_dtype(rank, ranks):
    for dtype in [*FLOATS, *INTEGERS, torch.bool]:
        inputs = torch.stack([data(peer, 37, dtype=dtype) for peer in range(ranks)])
        for op, reduce in REDUCTIONS.items():
            tensor = packed(inputs[rank])
            share = tensor.new_empty(12)
            dist.reduce_scatter_tensor(share, tensor[: 12 * ranks], op)
            dist.all_reduce(tensor, op)
            expected = reduce(inputs).to(dtype)
            equal([tensor.cpu(), share.cpu()], [expected, expected.split(12)[rank]])
    for dtype in FLOATS:
        tensor = packed(data(rank, 37, dtype=dtype) * ranks)
        dist.all_reduce(tensor, ReduceOp.AVG)
        equal(tensor.cpu(), sum(data(peer, 37, dtype=dtype) for peer in range(ranks)))


def check_reductions_of_odd_tensors(rank, ranks):
    for place, shape in itertools.product([packed, gapped], [(3, 5), (0, 2), (301, 1001)]):
        inputs = [data(peer, *shape) for peer in range(ranks)]
        everywhere, at_root = place(inputs[rank]), place(inputs[rank])
        dist.all_reduce(everywhere)
        dist.reduce(at_root, dst=1)
        equal(everywhere, sum(inputs))
        equal(at_root, sum(inputs) if rank == 1 else inputs[rank])
    inputs = each(lambda peer: torch.complex(data(peer, ranks), data(peer + 9, ranks)))
    share = torch.empty(1, dtype=torch.complex64, device="devplug")
    dist.reduce_scatter(share, list(packed(inputs[rank]).conj().split(1)))
    equal(share.cpu(), sum(inputs)[rank : rank + 1].conj())


def check_broadcast(rank, ranks):
    for dtype in [torch.float32, torch.bool, torch.int16, torch.uint16, torch.complex64]:
        for root in range(ranks):
            tensor = (gapped if rank % 2 else packed)(data(rank, 4, 3, dtype=dtype))
            dist.broadcast(tensor, root)
            equal(tensor.cpu(), data(root, 4, 3, dtype=dtype))


def check_all_gather_and_reduce_scatter(rank, ranks):
    for place, growth in itertools.product([packed, gapped], [0, 1]):
        rows = [2 * peer if growth else 2 for peer in range(ranks)]
        inputs = [data(peer, sum(rows), 3) for peer in range(ranks)]
        blocks, sums = inputs[0].split(rows), sum(inputs).split(rows)
        gathered, share = [blank(place, block) for block in blocks], blank(place, sums[rank])
        dist.all_gather(gathered, place(blocks[rank]))
        dist.reduce_scatter(share, [place(block) for block in inputs[rank].split(rows)])
        equal([*gathered, share], [*blocks, sums[rank]])
        if not growth:
            gathered, share = blank(place, inputs[0]), blank(place, sums[rank])
            dist.all_gather_into_tensor(gathered, place(blocks[rank]))
            dist.reduce_scatter_tensor(share, place(inputs[rank]))
            equal([gathered, share], [inputs[0], sums[rank]])


def check_calls_in_place(rank, ranks):
    whole = packed(data(rank, ranks, 5))
    dist.reduce_scatter_tensor(whole[rank : rank + 1], whole)
    dist.all_gather_into_tensor(whole, whole[rank : rank + 1])
    equal(whole, sum(each(lambda peer: data(peer, ranks, 5))))
    whole = packed(data(rank, ranks, 5))
    dist.all_to_all_single(whole, whole)
    equal(whole, torch.stack(each(lambda peer: data(peer, ranks, 5)[rank])))


def check_uneven_all_to_all(rank, ranks):
    def block(source, target):
        return data(10 * source + target, (2 * source + target) % 4, 3, dtype=torch.int16)

    sent, expected = each(lambda peer: block(rank, peer)), each(lambda peer: block(peer, rank))
    for place in [packed, gapped]:
        whole, parts = blank(place, torch.cat(expected)), [blank(place, part) for part in expected]
        splits = [[len(part) for part in side] for side in (expected, sent)]
        dist.all_to_all_single(whole, place(torch.cat(sent)), *splits)
        dist.all_to_all(parts, [place(part) for part in sent])
        equal([whole, *parts], [torch.cat(expected), *expected])


def check_gather_and_scatter(rank, ranks):
    blocks = each(lambda peer: data(peer, 2, 3))
    for place, root in [(packed, 0), (gapped, ranks - 1)]:
        gathered = [blank(place, block) for block in blocks] if rank == root else None
        share = blank(place, blocks[rank])
        dist.gather(place(blocks[rank]), gathered, root)
        dist.scatter(share, gathered and gathered[::-1], root)
        equal(share, blocks[::-1][rank])


def check_send_and_receive(rank, ranks):
    message = data(5, 300, 700)
    if rank == 0:
        dist.send(gapped(message), ranks - 1)
    elif rank == ranks - 1:
        landed = blank(gapped, message)
        assert dist.recv(landed, 0) == 0
        equal(landed, message)


def check_batches_whose_sends_all_come_first(rank, ranks):
    """The first message of each pair is too long for MPI to send before it is received."""

    def message(source, target, turn):
        return data(100 * source + 10 * target + turn, 2, 3 + source if turn else 100_000)

    def turns(source, target):
        return range(1 + (source + 2 * target) % 3)

    sent = [(rank, peer, turn) for peer in range(ranks) for turn in turns(rank, peer)]
    due = [(peer, rank, turn) for peer in reversed(range(ranks)) for turn in turns(peer, rank)]
    landed = [blank(gapped, message(*key)) for key in due]
    batch = [dist.P2POp(dist.isend, packed(message(*key)), key[1]) for key in sent]
    batch += [dist.P2POp(dist.irecv, room, key[0]) for room, key in zip(landed, due, strict=True)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    equal(landed, [message(*key) for key in due])


def check_objects(rank, ranks):
    objects = each(lambda peer: {"rank": peer, "text": "x" * 100 * peer})
    gathered, at_root, told, share = [None] * ranks, [None] * ranks, [objects[rank]], [None]
    dist.all_gather_object(gathered, objects[rank])
    dist.gather_object(objects[rank], at_root if rank == 0 else None)
    dist.broadcast_object_list(told, 1)
    dist.scatter_object_list(share, objects[::-1])
    assert (gathered, told, share) == (objects, [objects[1]], [objects[::-1][rank]])
    assert rank > 0 or at_root == objects


def check_subgroups(rank, ranks):
    for members in [[0, ranks - 1], [ranks - 2, ranks - 1], [1]]:
        group = dist.new_group(members)
        if rank in members:
            total, told = packed(data(rank, 9)), packed(data(rank, 9))
            dist.all_reduce(total, group=group)
            dist.broadcast(told, members[-1], group=group)
            equal([total, told], [sum(data(peer, 9) for peer in members), data(members[-1], 9)])
            dist.destroy_process_group(group)


def check_works_and_futures(rank, ranks):
    total = sum(each(lambda peer: data(peer, 50_000)))
    tensors = [packed(data(rank, 50_000)) for _ in range(3)]
    waited, polled, chained = (dist.all_reduce(tensor, async_op=True) for tensor in tensors)
    doubled = chained.get_future().then(lambda future: future.value()[0] * 2)
    assert waited.wait()
    while not polled.is_completed():
        time.sleep(0.001)
    equal([tensors[0], tensors[1], doubled.wait()], [total, total, 2 * total])


def check_functional_collectives(rank, ranks):
    ops, name = torch.ops._c10d_functional, dist.group.WORLD.group_name
    inputs = each(lambda peer: data(peer, ranks, 2))
    pair = [packed(inputs[rank]), packed(-inputs[rank])]
    results = ops.all_reduce_coalesced(pair, "sum", name)
    results += ops.all_gather_into_tensor_coalesced(pair, ranks, name)
    results += ops.reduce_scatter_tensor_coalesced(pair, "sum", ranks, name)
    expected = [sum(inputs), torch.cat(inputs), sum(inputs)[rank : rank + 1]]
    equal([*map(ops.wait_tensor, results)], [sign * x for x in expected for sign in (1, -1)])


def check_a_barrier_holds_the_host(rank, ranks):
    store = dist.distributed_c10d._get_default_store()
    time.sleep(0.3 * (rank == ranks - 1))
    store.add("arrived", 1)
    dist.barrier()
    assert store.add("arrived", 0) == ranks
