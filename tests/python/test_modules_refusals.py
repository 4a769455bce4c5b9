"""Bad signatures, arguments and launches."""

import ctypes

import pytest

import binding_abi as abi
from binding import Status
from binding_modules import Pointer
from module_support import check_shared_memory, echo, refused

pytest_plugins = ["module_fixtures"]


BAD_SIGNATURES = [
    *("int", "f16", "i", "i322", "I32", "ptr*", ",", "i32,", ",i32", "i32,,i32", "i32 i32"),
    *("{", "}", "{}", "{i32", "{i32,}", "{i32}}", "{i32 i32}", "{{i32}", "{i32, {}}"),
    *("i32[2]", "{i32}[2]", "{i32[]}", "{i32[0]}", "{i32[-1]}", "{i32[2}", "{i32[x]}", "{[2]}"),
    *("{u8[4097]}", "{u8[4096]}, u8", "u8, {u64[512]}", "{{u8[4096]}[4096]}"),
    *(f"{{u8[{2**32 + 1}]}}", f"{{u8[{2**64 + 1}]}}", ", ".join(["u8"] * 33), "{" * 100000),
]


@pytest.mark.parametrize("text", BAD_SIGNATURES, ids=lambda text: text[:30])
def test_a_bad_signature_is_refused(module, text):
    with refused("signature") as caught:
        module.function("nothing", text)
    assert "parameters, but" not in str(caught.value), "it got as far as the plugin"


def test_spaces_in_a_signature_are_free(module, stream):
    for text in ("ptr,u32", "  ptr ,\n\tu32 "):
        check_shared_memory(module.function("reverse", text), stream, 3)


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("one_i32", 1.0),
        ("one_i64", Pointer(8)),
        ("one_i32", bytes(4)),
        ("one_i32", abi.Value()),
        ("one_i32", abi.Value(kind=99)),
        ("one_f32", True),
        ("one_f64", Pointer(8)),
        ("one_ptr", 8),
        ("one_ptr", bytes(8)),
        ("one_ptr", abi.Value(kind=abi.Kind.TENSOR)),
        ("most_bytes", 1),
        ("most_bytes", Pointer(8)),
        ("most_bytes", bytes(4087)),
        ("most_bytes", bytes(4089)),
        ("most_bytes", abi.Value(kind=abi.Kind.BYTES, count=4088)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_an_argument_of_the_wrong_kind_is_refused(module, stream, name, argument):
    with refused(f"{name}.*argument 1:"):
        echo(module, stream, name, argument)


@pytest.mark.parametrize("arguments", [(), (1, 2)])
def test_a_wrong_number_of_arguments_is_refused(module, stream, arguments):
    with refused("2 arguments"):
        echo(module, stream, "one_i32", *arguments)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"block": (1, 0, 1)}, "block"),
        ({"grid": (2**31, 1, 1)}, "grid"),
        ({"grid": (2**31 - 1,) * 3}, "grid"),
        ({"shared_bytes": 2**32 - 1}, "shared memory"),
    ],
)
def test_a_bad_launch_is_refused_and_harms_nothing(module, stream, shape, message):
    with refused(message):
        module.function("nothing", "").launch(stream, **shape)
    stream.synchronize()


def test_a_stream_of_another_device_is_refused(library, module):
    with library.open("ref") as ref, ref.stream() as stream, refused("ref"):
        module.function("nothing", "").launch(stream)


def test_null_and_a_launch_without_its_size_are_refused(library, device, module, stream):
    c, out = library.c, ctypes.byref(ctypes.c_void_p())
    function = module.function("geometry", "ptr").handle
    launch = abi.Launch(ctypes.sizeof(abi.Launch), (0, 0, 0), (1, 1, 1))
    value = abi.Value(kind=abi.Kind.POINTER)
    calls = [
        (c.dp_module_load, [device.handle, b"x", 1, out]),
        (c.dp_module_load_file, [device.handle, b"x", out]),
        (c.dp_module_function, [module.handle, b"nothing", b"", out]),
        (c.dp_function_launch, [stream.handle, function, launch, value, 1]),
    ]
    for call, arguments in calls:
        for index in (i for i, argument in enumerate(arguments) if argument != 1):
            with refused("NULL"):
                library.check(call(*arguments[:index], None, *arguments[index + 1 :]))
    launch.size = 0
    with refused("size"):
        library.check(c.dp_function_launch(stream.handle, function, launch, value, 1))
    assert c.dp_module_destroy(None) == Status.OK
