"""The node tests of the onnx package, for every operator that has a counterpart there."""

import warnings

import pytest
import torch

import binding

try:
    import onnx
    from onnx.backend.test.loader import load_model_tests

    import onnx_vision_nodes  # noqa: F401 (it adds to ADAPTERS)
    from onnx_nodes import ADAPTERS, NoCounterpart, require, to_torch

    with warnings.catch_warnings(action="ignore"):
        CASES = {
            case.name.removeprefix("test_"): case
            for case in load_model_tests(kind="node")
            if not case.name.endswith("_expanded")
            if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in ADAPTERS
        }
except ImportError:
    CASES = {}

# Where our rules differ from ONNX's on purpose. docs/conformance.md lists them too.
DIFFERENCES = {
    f"{op}_{form.format(source)}": reason
    for op in ("cast", "castlike")
    for source in ("FLOAT", "FLOAT16")
    for form, reason in {
        "{}_to_FLOAT8E5M2": "f8e5m2 overflows to infinity",
        "no_saturate_{}_to_FLOAT8E4M3FN": "f8e4m3 always saturates",
    }.items()
}
DIFFERENCES["constant_pad_negative_pads"] = "cropping more than an axis has is an error"
DIFFERENCES["div_int32_trunc"] = "integer quotients are rounded down"
for name in ("reduce_max_empty_set", "reduce_max_empty_set_bool", "reduce_min_empty_set"):
    DIFFERENCES[name] = "an empty maximum is an error"


def attributes(node):
    values = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    return {k: v.decode() if isinstance(v, bytes) else v for k, v in values.items()}


def compare(stream, case):
    def run(op, /, **arguments):
        dtypes = stream.library.operator(op).dtypes
        first = arguments.get("scale" if op == "dequantize_linear" else "x")
        require(not torch.is_tensor(first) or first.dtype in dtypes, f"{op} in that dtype")
        results = tuple(stream.run(op, **arguments).values())
        return results[0] if len(results) == 1 else results

    (node,) = case.model.graph.node
    for inputs, outputs in case.data_sets:
        given = map(to_torch, inputs)
        arguments = [next(given) if name else None for name in node.input]
        results = ADAPTERS[node.op_type](run, *arguments, **attributes(node))
        results = results if isinstance(results, tuple) else (results,)
        named = [result for result, name in zip(results, node.output, strict=False) if name]
        for result, expected in zip(named, map(to_torch, outputs), strict=True):
            if result is None:
                continue
            assert result.dtype == expected.dtype
            tolerance = {"rtol": 0, "atol": 0}
            if result.is_floating_point():
                # As in onnx's own runner: a case's tolerance is finer than bf16 can show.
                rtol = max(case.rtol, 2**-6 if result.dtype == torch.bfloat16 else 0)
                result, expected = result.double(), expected.double()
                tolerance = {"rtol": rtol, "atol": case.atol}
            torch.testing.assert_close(result, expected, equal_nan=True, **tolerance)


@pytest.fixture(scope="module")
def ref_stream(library):
    with library.open("ref") as device, device.stream() as stream:
        yield stream


def test_onnx_has_cases_for_every_adapter(missing):
    if not CASES or not onnx.defs.has("Expm1"):
        missing("the onnx of tests/requirements.txt is needed")
    assert {case.model.graph.node[0].op_type for case in CASES.values()} == set(ADAPTERS)
    assert set(DIFFERENCES) <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_the_reference_passes(ref_stream, name):
    if name in DIFFERENCES:
        with pytest.raises((AssertionError, binding.Error)):
            compare(ref_stream, CASES[name])
        pytest.xfail(DIFFERENCES[name])
    try:
        compare(ref_stream, CASES[name])
    except NoCounterpart as lack:
        pytest.skip(f"devplug has no counterpart of {lack}")
