"""The stand-ins put work off and reject misuse, as seen by a program that calls them itself."""

import signal

import pytest

pytest_plugins = ["stand_in_fixtures"]

COMMON = """
from ctypes import *
def made(function, *arguments):
    out = c_void_p()
    assert function(*arguments, byref(out)) == 0
    return out
def words(stype, *rest):
    return (c_uint32 * 12)(stype, 0, 0, 0, *rest)
"""

HIP = """
hip = CDLL("libamdhip64.so.7")
stream, event, memory = c_void_p(), c_void_p(), c_void_p()
hip.hipStreamCreateWithPriority(byref(stream), 1, 0)
hip.hipEventCreateWithFlags(byref(event), 0)
hip.hipMalloc(byref(memory), 64)
host = create_string_buffer(128)
never = CDLL(None).pause
hip.hipLaunchHostFunc(stream, never, None)
hip.hipEventRecord(event, stream)
"""

XPU = """
ze = CDLL("libze_loader.so.1")
ze.zeInit(1)
driver, devices = made(ze.zeDriverGet, byref(c_uint32(1))), (c_void_p * 2)()
ze.zeDeviceGet(driver, byref(c_uint32(2)), devices)
device = c_void_p(devices[1])
context = made(ze.zeContextCreate, driver, words(0xD))
queue = made(ze.zeCommandListCreateImmediate, context, device, words(0xE, 1, 0, 0, 2))
pool = made(ze.zeEventPoolCreate, context, words(0x10, 1, 2), 0, None)
gate, done = (made(ze.zeEventCreate, pool, words(0x11, index, 4, 4)) for index in (0, 1))
memory = made(ze.zeMemAllocDevice, context, words(0x15), 64, 8, device)
host = create_string_buffer(128)
ze.zeCommandListAppendBarrier(queue, None, 1, byref(gate))
ze.zeCommandListAppendMemoryCopy(queue, memory, host, 64, None, 0, None)
"""
STARTS = {"hip": COMMON + HIP, "xpu": COMMON + XPU}


@pytest.mark.parametrize(
    ("plugin", "misuse", "complaint"),
    [
        ("hip", "hip.hipEventRecord(event, stream)", "recorded again while it is pending"),
        ("hip", "hip.hipEventDestroy(event); hip.hipEventQuery(event)", "no live event"),
        ("hip", "hip.hipSetDevice(1); hip.hipStreamSynchronize(stream)", "while 1 is current"),
        ("hip", "hip.hipMemcpyAsync(memory, host, 65, 1, stream)", "leave their allocation"),
        ("hip", "hip.hipMemcpyAsync(memory, host, 64, 2, stream)", "not where its direction"),
        ("xpu", "ze.zeEventHostReset(gate)", "reset while queued work names it"),
        ("xpu", "ze.zeEventDestroy(gate)", "destroyed while queued work names it"),
        ("xpu", "ze.zeMemFree(context, memory)", "freed while queued work uses it"),
        ("xpu", "ze.zeCommandListDestroy(queue)", "destroyed while it has work"),
        ("xpu", "made(ze.zeEventCreate, pool, words(0x11, 1, 4, 4))", "is not free"),
    ],
)
def test_misuse_ends_the_process(python_under, plugin, misuse, complaint):
    done = python_under(plugin, STARTS[plugin] + misuse)
    assert done.returncode == -signal.SIGABRT and complaint in done.stderr, done.stderr


def test_xpu_keeps_an_object_that_has_children(python_under):
    code = "print(hex(ze.zeEventPoolDestroy(pool)), hex(ze.zeContextDestroy(context)))"
    assert python_under("xpu", STARTS["xpu"] + code).stdout == "0x78000006 0x78000006\n"


def test_hip_puts_work_off(python_under):
    assert python_under("hip", STARTS["hip"] + "print(hip.hipEventQuery(event))").stdout == "600\n"


@pytest.mark.parametrize(("barrier", "result"), [(False, "b''"), (True, "b'sent'")])
def test_xpu_keeps_no_order_without_a_barrier(python_under, barrier, result):
    code = f"""
host.value, back = b"sent", create_string_buffer(64)
if {barrier}:
    ze.zeCommandListAppendBarrier(queue, None, 0, None)
ze.zeCommandListAppendMemoryCopy(queue, back, memory, 64, None, 0, None)
ze.zeCommandListAppendBarrier(queue, done, 0, None)
pending = ze.zeEventQueryStatus(done)
ze.zeEventHostSignal(gate)
ze.zeEventHostSynchronize(done, c_uint64(2**64 - 1))
print(pending, back.value)
"""
    assert python_under("xpu", STARTS["xpu"] + code).stdout == f"1 {result}\n"
