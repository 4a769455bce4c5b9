"""Tensors: making, viewing and copying them, and the order of work on them."""

import devplug
import ml_dtypes
import numpy as np
import pytest
from devplug import ops

DTYPES = {
    "bool": np.bool_,
    "u8": np.uint8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_goes_there_and_back(device, name):
    numbers = [[0.3, -1.7], [0, 100.1]] if "f" in name else [[0, 1], [1, 0]]
    expected = np.array(numbers).astype(DTYPES[name])
    for data in (numbers, expected):
        made = devplug.tensor(data, DTYPES[name], device)
        assert (made.dtype, made.shape, made.nbytes) == (name, (2, 2), expected.nbytes)
        assert made.tolist() == expected.tolist()
        assert made.numpy().dtype == expected.dtype
        assert made.numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (True, "bool", ()),
        ([2**62 + 1, True], "i64", (2,)),
        ([[1, 2.5]], "f32", (1, 2)),
        ([[], []], "f32", (2, 0)),
        (np.int32(7), "i32", ()),
        (np.float64(0.1), "f64", ()),
    ],
)
def test_numbers_choose_a_dtype(device, data, dtype, shape):
    made = devplug.tensor(data, device=device)
    assert (made.dtype, made.shape, made.tolist()) == (dtype, shape, data)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: devplug.tensor([[1], [2, 3]]), ValueError, "unequal"),
        (lambda: devplug.tensor([[1], 2]), ValueError, "unequal"),
        (lambda: devplug.tensor([300], "u8"), OverflowError, "u8 cannot hold 300"),
        (lambda: devplug.tensor([1.5], "i32"), TypeError, "float"),
        (lambda: devplug.tensor(["1"]), TypeError, "str"),
        (lambda: devplug.tensor([np.array(2**24 + 1)]), TypeError, "not of ndarray"),
        (lambda: devplug.empty((2, True)), TypeError, "not a bool"),
        (lambda: devplug.empty(1, device=True), TypeError, "its number, not True"),
        (lambda: devplug.empty(1, device=0.0), TypeError, "its number, not 0.0"),
        (lambda: list(devplug.tensor(1.0)), TypeError, "rank 0"),
        (lambda: devplug.tensor(np.ones(2, np.complex64)), TypeError, "complex64"),
        (lambda: devplug.tensor(np.ones(2, ">f4")), TypeError, ">f4"),
        (lambda: devplug.tensor(np.ones(2, "u1,f4")["f1"]), ValueError, "aligned"),
        (lambda: devplug.tensor(np.ma.masked_all(2)), TypeError, "mask"),
        (lambda: devplug.from_dlpack(np.ones((1,) * 9)), ValueError, "rank"),
        (lambda: devplug.empty((2, -1)), ValueError, "negative"),
        (lambda: devplug.empty((1 << 40, 1 << 40)), ValueError, "overflows"),
        (lambda: devplug.empty((1,) * 9), ValueError, "rank is 9"),
        (lambda: devplug.empty(6).reshape((4, -1)), ValueError, "reshape"),
        (lambda: devplug.empty(6).reshape((-2, -3)), ValueError, "negative"),
        (lambda: devplug.empty((2, 3)).permute((0, 0)), ValueError, "order"),
        (lambda: devplug.empty(2)[2], IndexError, "outside"),
        (lambda: devplug.empty(2)[0, 0], IndexError, "too many"),
        (lambda: devplug.empty(2)[[0]], TypeError, "list"),
        (lambda: devplug.empty(2).item(), ValueError, "one number"),
        (lambda: devplug.empty(2).copy_from(np.ones(3, "f4")), ValueError, r"f32\[3\]"),
    ],
)
def test_bad_input_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    "key",
    [1, (-1, 2, 3), np.s_[:, ::-1], np.s_[..., 1::2], np.s_[None, 0, ..., None], np.s_[:, 3:]],
)
def test_views_are_those_of_numpy(device, key):
    view = devplug.tensor(CUBE, device=device)[key]
    np.testing.assert_array_equal(np.asarray(view), CUBE[key], strict=True)
    assert view.is_contiguous == CUBE[key].flags.c_contiguous


def test_numpys_integers_serve_as_lengths_and_device_numbers(card):
    made = devplug.empty(np.array(3), device=np.int64(2))
    assert (made.shape, made.device, [row.shape for row in made]) == ((3,), card, [()] * 3)


def test_numpy_is_refused_in_a_graph_that_would_only_record_the_copy():
    x = devplug.tensor([1.0], device="cpu")
    with pytest.raises(devplug.UnsupportedError, match="after the capture"), devplug.Graph("cpu"):
        x.numpy()


def test_views_share_memory_and_copies_do_not(device):
    source = CUBE.copy()
    cube = devplug.tensor(source, device=device)
    source[:] = -1
    copy, turned = cube.copy(), cube.permute((2, 0, -2))
    assert cube.reshape((-1, 4)).address == cube.address and cube.to(device) is cube
    assert turned.reshape(24).tolist() == CUBE.transpose(2, 0, 1).ravel().tolist()
    turned[1].copy_from(np.zeros((2, 3), np.float32))
    expected = CUBE.copy()
    expected[..., 1] = 0
    assert (cube.tolist(), copy.tolist()) == (expected.tolist(), CUBE.tolist())


def test_a_strided_tensor_moves_between_devices(device, card):
    moved = devplug.tensor(CUBE[:, ::-1], "bf16", device)[1].permute((1, 0)).to(card)
    assert (moved.device, moved.dtype) == (card, "bf16")
    assert moved.tolist() == CUBE[1, ::-1].T.tolist()


def test_a_read_on_another_stream_follows_the_write(card, stalled):
    x = devplug.tensor([1.0], device=card)
    with devplug.Stream(card) as writer, stalled(writer):
        ops.add(x, 1.0, out=x)
        with devplug.Stream(card) as reader:
            y = ops.multiply(x, 10.0)
        assert not reader.record().query()
    assert y.tolist() == [20]


def test_a_write_follows_the_reads_and_reads_run_side_by_side(card, stalled):
    x = devplug.tensor([1.0], device=card)
    with devplug.Stream(card) as slow, stalled(slow):
        y = ops.multiply(x, 10.0)
        with devplug.Stream(card) as quick:
            assert ops.add(x, 2.0).tolist() == [3]
            ops.add(x, 1.0, out=x)
        assert not quick.record().query()
    assert (x.tolist(), y.tolist()) == ([2], [10])


def test_memory_is_not_reused_while_another_stream_reads_it(card, stalled):
    x = devplug.tensor([1.0], device=card)
    slow = devplug.Stream(card)
    with stalled(slow):
        with slow:
            y = ops.multiply(x, 10.0)
        del x
        later = [ops.full(value=7, shape=1, dtype="f32", device=card) for _ in range(8)]
        card.default_stream.synchronize()
    assert (y.tolist(), later[0].tolist()) == ([10], [7])


def test_a_block_that_ends_takes_away_its_own_stream(card):
    def inside(stream):
        with stream:
            yield

    first, second = devplug.Stream(card), devplug.Stream(card)
    one, other = inside(first), inside(second)
    next(one), next(other)
    one.close()
    assert card.current_stream is second
    other.close()
    assert card.current_stream is card.default_stream
