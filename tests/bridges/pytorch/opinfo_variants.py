"""The ways to run a sample. Each makes a Trial, which can run on the CPU or on a device."""

import dataclasses
import operator
from collections.abc import Callable

import torch
from opinfo_catalog import CHOOSERS
from opinfo_dispatcher import function_of
from torch.testing._internal.common_utils import noncontiguous_like

JUNK = 3


def mapped(function, value):
    """`value` with `function` applied to whatever in it is no list, tuple or dictionary."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        return (list if isinstance(value, list) else tuple)(mapped(function, x) for x in value)
    return function(value)


def leaves(value):
    found = []
    mapped(found.append, value)
    return found


def tensors(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


class Mover:
    """Copies whole storages, so that tensors keep their strides, offsets and aliases."""

    def __init__(self, device, widen):
        self.device, self.widen = device, widen
        self.storages, self.moved = {}, {}

    def __call__(self, value):
        if isinstance(value, torch.dtype) and self.widen and value.is_floating_point:
            return torch.float64
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self.moved:
            view = self.storage(value).as_strided(
                value.shape, value.stride(), value.storage_offset()
            )
            self.moved[id(value)] = view.detach().requires_grad_(value.requires_grad)
        return self.moved[id(value)]

    def storage(self, tensor):
        storage = tensor.untyped_storage()
        key = (storage._cdata, tensor.dtype)
        if key not in self.storages:
            whole = torch.empty(0, dtype=tensor.dtype).set_(storage)
            self.storages[key] = whole.to(
                self.device, self(tensor.dtype), non_blocking=True, copy=True
            )
        return self.storages[key]


@dataclasses.dataclass
class Trial:
    function: Callable
    args: tuple
    kwargs: dict
    # Whether a device must refuse the call if the CPU does. Otherwise it then proves nothing.
    must_refuse: bool = False
    # Whether all memory of the arguments counts as a result.
    watches_arguments: bool = True
    # What the CPU runs, if not `function`.
    on_cpu: Callable | None = None

    def prepare(self, device, widen=False):
        """A function that runs it on fresh copies, and gives results and watched memory."""
        move = Mover(device, widen)
        args, kwargs = mapped(move, (self.args, self.kwargs))
        if kwargs.get("device") is not None:
            kwargs["device"] = device
        memory = list(move.storages.values()) if self.watches_arguments else []
        function = self.on_cpu if self.on_cpu and device == "cpu" else self.function
        return lambda: (leaves(function(*args, **kwargs)), memory)


def arguments(sample):
    return (sample.input, *sample.args), sample.kwargs


def plain(op, sample, _):
    return Trial(op.op, *arguments(sample))


def error(op, sample, _):
    return Trial(op.op, *arguments(sample), must_refuse=True)


def noncontiguous(op, sample, _):
    if "as_strided" in op.name:  # its samples describe their own storage
        return None
    return Trial(op.op, *arguments(sample.noncontiguous()), watches_arguments=False)


def in_place(op, sample, _):
    if not op.inplace_variant:
        return None
    return Trial(op.inplace_variant, *arguments(sample), must_refuse=True)


def room_for(results, number):
    """By turns, tensors that must be resized and ones that have gaps."""

    def room(result):
        if number % 2:
            return torch.empty(0, dtype=result.dtype)
        return noncontiguous_like(torch.full(result.shape, JUNK).to(result.dtype))

    return mapped(room, results)


def by_dense_outputs(function, names, results):
    """Many of the CPU's kernels ignore or change the strides of `out`, so they get dense ones."""

    def call(*args, **kwargs):
        given = [kwargs[name] for name in names]
        shapes = iter(results)
        dense = mapped(lambda x: x.new_full(next(shapes).shape, JUNK), given)
        returned = function(*args, **kwargs | dict(zip(names, dense, strict=True)))
        for target, source in zip(leaves(given), leaves(dense), strict=True):
            (target if target.shape == source.shape else target.resize_(source.shape)).copy_(source)
        return returned

    return call


def out(op, sample, number):
    if not op.supports_out:
        return None
    try:
        function = getattr(torch, op.name) if op.name in CHOOSERS else op.op
        results, _ = Trial(function, *arguments(sample)).prepare("cpu")()
    except (RuntimeError, ValueError, TypeError):
        return None
    if len(tensors(results)) != len(results):
        return None
    room = room_for(results, number)
    args, kwargs = arguments(sample)
    kwargs = {**kwargs, "out": room[0] if len(room) == 1 else tuple(room)}
    on_cpu = by_dense_outputs(op.op, ["out"], results)
    return Trial(op.op, args, kwargs, watches_arguments=op.name not in CHOOSERS, on_cpu=on_cpu)


def weights_like(result):
    """The same on every device, and exact in every dtype."""
    steps = torch.arange(result.numel()) * 7 % 17 - 8.5
    return (steps / 8).reshape(result.shape).to(result.dtype).to(result.device)


def gradient(op, sample, _):
    def differentiate(*args, **kwargs):
        inputs = [x for x in tensors((args, kwargs)) if x.requires_grad]
        results = sample.output_process_fn_grad(op.op(*args, **kwargs))
        results = [x for x in tensors(results) if x.requires_grad]
        weights = [weights_like(x) for x in results]
        return torch.autograd.grad(results, inputs, weights, allow_unused=True)

    return Trial(differentiate, *arguments(sample), watches_arguments=False)


def fitted(value, argument):
    """Where a number is wanted, a tensor's first element stands in for it."""
    if "number" in str(argument.type) and isinstance(value, torch.Tensor) and value.numel():
        return value.flatten()[0].item()
    return value


def direct(overload, args, kwargs, results, number):
    """A call that a sample led to, made to another overload of that operator: Python's functions
    never call most of those with a Scalar, nor a gradient's with `out`."""
    function = function_of(overload)
    schema = function._schema.arguments
    names = [argument.name for argument in schema if argument.is_out]
    results = results if isinstance(results, tuple) else (results,)
    if len(args) > len(schema):
        return None
    if names and (len(names) != len(results) or len(tensors(results)) != len(leaves(results))):
        return None
    given, args = args, tuple(map(fitted, args, schema))
    if any(map(operator.is_not, args, given)):  # the results may now have other shapes
        results = mapped(lambda x: x.new_empty(0) if torch.is_tensor(x) else x, results)
        number = 1
    room = dict(zip(names, room_for(results, number), strict=True)) if names else {}
    on_cpu = by_dense_outputs(function, names, leaves(results))
    return Trial(function, args, kwargs | room, on_cpu=on_cpu)
