"""PyTorch's databases of operators and samples, and the tolerances that they give."""

import copy
import functools
import itertools
import operator
import random

import torch
from opinfo_dispatcher import overloads_by_operator
from torch.testing._comparison import default_tolerances
from torch.testing._internal import common_methods_invocations as databases
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride
from torch.testing._internal.common_dtype import floating_types_and
from torch.testing._internal.common_optimizers import optim_db
from torch.testing._internal.opinfo.core import DecorateInfo, ForeachFuncInfo, OpInfo, SampleInput

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INTEGERS = (torch.int64, torch.bool, torch.int32, torch.uint8, torch.int8, torch.int16)

# What they return holds whatever was in the memory.
UNINITIALISED = {
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
}

# They may give the index of any one of equal elements. The number is the position of `dim`.
CHOOSERS = {"kthvalue": 1, "median": 0, "nanmedian": 0, "topk": 1}

# PyTorch's tests of eager results. Its overrides for compilers and the like do not apply.
EAGER_TESTS = {
    None,
    "TestBinaryUfuncs",
    "TestCommon",
    "TestForeach",
    "TestReductions",
    "TestUnaryUfuncs",
}

# The wrapper restores the generator, which would hide that an operator drew from it.
databases.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)


def fused_optimizer(info):
    """An entry of the optimizers' database as an OpInfo: three fused steps for each sample."""

    def steps(parameters, gradients, **options):
        optimizer = info.optim_cls(parameters, fused=True, **options)
        for step in range(3):
            for parameter, gradient in zip(parameters, gradients[step], strict=True):
                parameter.grad = gradient
            optimizer.step()
        return parameters

    def inputs(_, device, dtype, requires_grad):
        def tensors():
            return [torch.randn(shape).to(dtype) for shape in ((2, 3), (), (17,))]

        for sample in info.optim_inputs_func(device=device):
            yield SampleInput(tensors(), [tensors() for _ in range(3)], **sample.kwargs)

    return OpInfo(
        f"_fused_{info.name.lower()}",
        op=steps,
        sample_inputs_func=inputs,
        dtypes=floating_types_and(torch.float16, torch.bfloat16),
        supports_autograd=False,
        supports_out=False,
        inplace_variant=None,
    )


def without_ties(choose, position):
    """In place of a chooser's indices: what they point at, and whether they differ."""

    def chosen(x, *args, **kwargs):
        results = choose(x, *args, **kwargs)
        if isinstance(results, torch.Tensor) or x.dim() == 0:
            return results
        dim = args[position] if position < len(args) else kwargs.get("dim", -1)
        values, indices = results[0], results[1].cpu()
        indices = indices if indices.dim() == x.dim() else indices.unsqueeze(dim)
        found = x.detach().cpu().gather(dim, indices)
        if not (args[3] if len(args) > 3 else kwargs.get("sorted", True)):
            values, found = values.sort(dim).values, found.sort(dim).values
        return values, found, indices.sort(dim).values.diff(dim=dim) != 0, indices.dtype

    return chosen


def stable_on_cpu(sort):
    """devplug's sort is always stable, and the CPU's only if asked."""

    def stable(x, *args, **kwargs):
        if not x.is_cpu:
            return sort(x, *args, **kwargs)
        named = dict(zip(("dim", "descending"), args, strict=False))
        return sort(x, **named | kwargs | {"stable": True})

    return stable


def msort(x, **kwargs):
    if x.is_cpu and not kwargs:
        return x.sort(dim=0, stable=True).values
    return torch.msort(x, **kwargs)


def tensor_split(x, places, *args, **kwargs):
    """On every device it wants the places on the CPU."""
    return torch.tensor_split(
        x, places.cpu() if torch.is_tensor(places) else places, *args, **kwargs
    )


# What is called in place of an OpInfo's own function.
STAND_INS = {
    **{name: without_ties(getattr(torch, name), place) for name, place in CHOOSERS.items()},
    "sort": stable_on_cpu(torch.sort),
    "argsort": stable_on_cpu(torch.argsort),
    "msort": msort,
    "tensor_split": tensor_split,
}


def aten_norm(x, ord=2, dim=None, keepdim=False, **options):
    dims = [dim] if isinstance(dim, int) else dim or []
    options |= {"dtype": x.dtype} if keepdim else {}  # for the overloads that take one
    return torch.ops.aten.norm(x, ord, dims, keepdim, **options)


def aliases():
    """Operators without an OpInfo, which take the samples of one that does the same."""
    models = {op.full_name: op for op in databases.op_db}
    for model, name, function, in_place in [
        ("bitwise_left_shift", "__lshift__", operator.lshift, operator.ilshift),
        ("bitwise_right_shift", "__rshift__", operator.rshift, operator.irshift),
        ("linalg.vector_norm", "aten.norm", aten_norm, None),
    ]:
        op = copy.copy(models[model])
        op.name, op.aten_name, op.op, op.inplace_variant = name, name, function, in_place
        op.supports_out, op.error_inputs_func = not in_place, None
        yield op


def is_registered(op):
    return not overloads_by_operator().keys().isdisjoint({op.aten_name, op.name.split(".")[-1]})


@functools.cache
def opinfos():
    """By name. Those that are not named like an operator of the bridge's may be made of some."""
    kinds = ("unary", "binary", "pointwise", "reduce", "other")
    others = [op for kind in kinds for op in getattr(databases, f"foreach_{kind}_op_db")]
    others += [fused_optimizer(info) for info in optim_db if "cpu" in info.supports_fused_on]
    every = [*databases.op_db, *aliases(), *filter(is_registered, others)]
    for op in every:
        op.op = STAND_INS.get(op.name, op.op)
    # The jiterator's entries claim to run on the CPU, and do not.
    return {op.full_name: op for op in every if dtypes(op) and not op.name.startswith("jiterator")}


def dtypes(op):
    """Those that the CPU and devplug both have. The first is the operator's main one."""
    return [dtype for dtype in FLOATS + INTEGERS if dtype in op.dtypes]


def is_differentiable(op, dtype):
    return op.supports_autograd and dtype in FLOATS and dtype in op.backward_dtypes


def is_dense(sample):
    """The bridge has no sparse tensors."""
    values = (sample.input, *sample.args, *sample.kwargs.values())
    return all(x.layout == torch.strided for x in values if isinstance(x, torch.Tensor))


def samples(op, dtype, requires_grad=False, most=None):
    """On the CPU, and the same in every run."""
    torch.manual_seed(0)
    random.seed(0)
    options = {"num_input_tensors": [5]} if isinstance(op, ForeachFuncInfo) else {}
    made = op.sample_inputs_func(op, "cpu", dtype, requires_grad, **options)
    return list(filter(is_dense, itertools.islice(made, most)))


def error_samples(op):
    torch.manual_seed(0)
    made = op.error_inputs_func(op, "cpu") if op.error_inputs_func else ()
    return list(filter(is_dense, (error.sample_input for error in made)))


def overrides(op, dtype):
    for entry in op.decorators:
        if not isinstance(entry, DecorateInfo):
            yield entry
        elif (
            entry.cls_name in EAGER_TESTS
            and entry.device_type in (None, "cpu", "cuda")
            and (entry.dtypes is None or dtype in entry.dtypes)
        ):
            yield from entry.decorators


@functools.cache
def tolerance(name, dtype):
    """rtol and atol: those of assert_close, unless the OpInfo has others."""
    rtol, atol = default_tolerances(dtype)
    for override in overrides(opinfos()[name], dtype):
        if isinstance(override, toleranceOverride) and dtype in override.d:
            rtol, atol = max(rtol, override.d[dtype].rtol), max(atol, override.d[dtype].atol)
        elif isinstance(override, precisionOverride) and dtype in override.d:
            atol = max(atol, override.d[dtype])
    return rtol, atol
