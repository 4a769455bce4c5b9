"""Each kernel against Paddle's CPU, forward and backward, with nothing left to the host."""

import contextlib
import ctypes
import itertools
from functools import partial

import _paddle_devplug_start
import numpy as np
import paddle
import paddle.nn.functional as F
import paddle_elementwise_cases  # noqa: F401
import paddle_layer_cases  # noqa: F401
import paddle_training_cases  # noqa: F401
import pytest
from paddle_cases import CASES
from paddle_compare import (
    assert_close,
    case,
    compare,
    flags_set,
    integers,
    normal,
    only_on,
    to_numpy,
)
from paddle_index_cases import VIEWS
from paddle_random_cases import COUNT, DISTRIBUTIONS, attention_with_dropout
from paddle_runtime_support import host_calls

pytestmark = pytest.mark.filterwarnings("ignore:Accumulating with FP16")


@pytest.mark.parametrize("name", CASES)
def test_kernel(name, device):
    for dtype in ["float32", "bfloat16", "float16"] if CASES[name].narrow else ["float32"]:
        compare(CASES[name], device, dtype)


@pytest.mark.parametrize("name", VIEWS)
def test_kernel_without_views(name, device):
    with flags_set(use_stride_kernel=False):
        compare(VIEWS[name], device)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_random_tensors_have_their_distribution_and_follow_the_seed(name, dtype, device):
    draw, mean, spread, least, most = DISTRIBUTIONS[name]
    with only_on(device):
        paddle.seed(3)
        first, second = (to_numpy(draw(dtype)).astype("float64") for _ in range(2))
        paddle.seed(3)
        again = to_numpy(draw(dtype))
    assert abs(first.mean() - mean) < 4 * spread / np.sqrt(COUNT)
    assert abs(first.std() / spread - 1) < 0.08
    assert least <= first.min() and first.max() <= most
    assert (first == again).all() and (first != second).any()


@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
def test_the_gradient_of_dropout_drops_the_same_elements(mode, device):
    with only_on(device):
        x = paddle.ones([99], requires_grad=True)
        y = F.dropout(x, 0.25, mode=mode)
        y.sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), y.numpy())


def test_the_gradient_of_attention_drops_the_same_weights(device):
    """With the identity as values the result is the weights, which shows what was dropped."""
    q, k, v = normal(1, 6, 1, 8), normal(1, 8, 1, 8), np.eye(8, dtype="float32")[None, :, None]
    with only_on(device):
        out, _, _, drawn = attention_with_dropout(*map(paddle.to_tensor, (q, k, v)))
    kept, drawn = out.numpy()[0, :, 0] != 0, drawn.numpy()
    assert 0.25 < kept.mean() < 0.75

    def plain(q, k, v, _):
        weights = F.softmax(q[0, :, 0] @ k[0, :, 0].T / 8**0.5)
        return (weights * paddle.to_tensor(kept * 2.0, "float32") @ v[0, :, 0])[None, :, None]

    compare(
        case(lambda *xs: attention_with_dropout(*xs)[0], q, k, v, drawn, reference=plain), device
    )


def test_a_master_weight_keeps_steps_that_bfloat16_loses(device):
    with only_on(device):
        for make in (
            paddle.optimizer.SGD,
            partial(paddle.optimizer.Momentum, momentum=0.0),
            partial(paddle.optimizer.AdamW, weight_decay=0.0),
        ):
            weight = paddle.create_parameter(
                [2], "bfloat16", default_initializer=paddle.nn.initializer.Constant(1.0)
            )
            optimizer = make(2**-10, parameters=[weight], multi_precision=True)
            for _ in range(8):
                weight.sum().backward()
                optimizer.step()
                optimizer.clear_grad()
            np.testing.assert_array_equal(to_numpy(weight), [1 - 2**-7] * 2)


def test_top_p_sampling_gives_the_scores_of_its_tokens(device):
    with only_on(device):
        x = F.softmax(paddle.to_tensor(normal(5, 9) * 3))
        made = paddle.tensor.top_p_sampling(x, paddle.zeros([5]), k=2, return_top=True)
    order = np.argsort(-x.numpy(), 1, kind="stable")
    for (scores, ids), k in [(made[:2], 1), (made[2:], 2)]:
        np.testing.assert_array_equal(ids.numpy(), order[:, :k])
        assert_close(scores.numpy(), np.take_along_axis(x.numpy(), order[:, :k], 1), 0)


@pytest.mark.parametrize("name", ["threshold", "topp_seed", "mode"])
def test_top_p_sampling_names_the_argument_that_it_lacks(name, device):
    paddle.set_device(device)
    values = {
        "threshold": paddle.zeros([2]),
        "topp_seed": paddle.to_tensor([1, 2]),
        "mode": "non-truncated",
    }
    with pytest.raises(RuntimeError, match=f"top_p_sampling.* {name} .*has no kernel"):
        paddle.tensor.top_p_sampling(paddle.eye(2), paddle.ones([2]), **{name: values[name]})


@pytest.mark.parametrize("batch", [0, 1])
def test_batch_norm_of_one_element_or_none_is_as_on_the_cpu(batch, device):
    def norm(x, weight, bias):
        mean, variance = paddle.zeros([3]), paddle.ones([3])
        return F.batch_norm(x, mean, variance, weight, bias, training=True), mean, variance

    compare(case(norm, normal(batch, 3, 1, 1), normal(3), normal(3)), device)


STRIDED = {
    "whole": lambda x: x,
    "sliced": lambda x: x[:, 1:4],
    "stepped": lambda x: x[1:, :, ::2],
    "permuted": lambda x: x.transpose((2, 0, 1)),
}


@pytest.mark.parametrize("name", STRIDED)
def test_indices_write_through_a_strided_view(name, device):
    """Against NumPy, since Paddle's CPU writes elsewhere."""

    def write(make):
        x, i = make(np.arange(60.0).reshape(3, 4, 5)), make(np.array([1, 0]))
        view = STRIDED[name](x)
        view[i, i] = -1
        view[1, i] = view[0, :2] * 2
        view[:, i, 1] = make(np.array([-2.0, -3.0]))
        view[make(np.arange(len(view)) % 2 == 0), 1, 1:] = -4
        view[1:, make(np.arange(view.shape[1]) == 1), 0] = -5
        return np.array(x)

    with only_on(device):
        np.testing.assert_array_equal(write(paddle.to_tensor), write(np.array))


def test_a_number_under_a_mask_stops_the_gradient(device):
    def write(x, mask):
        x = x * 1
        x[1:, mask] = 2
        return x

    def filled(x, mask):
        return paddle.concat([x[:1], x[1:].masked_fill(mask, 2)])

    compare(case(write, normal(3, 4), np.arange(4) % 2 == 0, reference=filled), device)


def kernels_that_have_not_run():
    kernel_at = ctypes.CDLL(str(_paddle_devplug_start.LIBRARY)).paddle_devplug_kernel_at
    kernel_at.restype = ctypes.c_char_p
    has_run, idle = ctypes.c_bool(), []
    for index in itertools.count():
        name = kernel_at(ctypes.c_size_t(index), ctypes.byref(has_run))
        if name is None:
            assert index > 0
            return idle
        if not has_run.value:
            idle.append(name.decode())


def test_these_tests_reach_every_kernel():
    """It runs them again only if some were left out, and fails unless they are enough."""
    device = "devplug:1"
    if kernels_that_have_not_run():
        for name in CASES:
            compare(CASES[name], device)
        for name in VIEWS:
            test_kernel_without_views(name, device)
        for name in DISTRIBUTIONS:
            test_random_tensors_have_their_distribution_and_follow_the_seed(name, "float32", device)
    idle = kernels_that_have_not_run()
    assert not idle, f"no test reaches {idle}"


IMAGE = normal(1, 2, 4, 4)
HANDED_OVER = {
    "align_mode": case(partial(F.interpolate, size=[7, 5], mode="bilinear", align_mode=1), IMAGE),
    "ceil_mode": case(
        partial(F.avg_pool2d, kernel_size=2, stride=3, padding=1, ceil_mode=True, exclusive=False),
        IMAGE,
    ),
    "reduction": case(
        lambda x, i: x.put_along_axis(i, 2.0, 1, "mul"),
        normal(2, 3),
        integers(0, 3, 2, 1),
        gradients=False,
    ),
    "nine-axes": case(lambda x: x.exp(), normal(*[1] * 8, 2)),
    "complex": case(lambda x: x.astype("complex64").real(), normal(3), gradients=False),
    "float64-product": case(lambda x: x @ x, normal(3, 3).astype("float64")),
    "overlapping-view": case(lambda x: x.as_strided([2, 2], [1, 1]) * 2, normal(4)),
    "one-place": case(partial(F.interpolate, size=[1, 3], mode="bilinear"), IMAGE),
    "circular-crop": case(partial(F.pad, pad=[-1, 2, 0, -1], mode="circular"), IMAGE),
    "no-indices": case(paddle.gather_nd, normal(3, 4), integers(0, 1, 2, 0)),
    "einsum-diagonal": case(partial(paddle.einsum, "i->ii"), normal(3)),
}


@contextlib.contextmanager
def partly_on_the_host(device):
    before = host_calls(device)
    paddle.set_device(device)
    yield
    assert host_calls(device) > before


@pytest.mark.parametrize("name", HANDED_OVER)
def test_what_devplug_defines_otherwise_goes_to_the_cpu(name, device):
    compare(HANDED_OVER[name], device, guard=partly_on_the_host)


BAD_INDICES = {
    "embedding": lambda x, i: F.embedding(i, x),
    "gather": lambda x, i: x.gather(i * 9),
    "gather_nd": lambda x, i: x.gather_nd(i.abs()[None] * 3),
    "subscript": lambda x, i: x[i * 0, i * 3 + 6],
    "one_hot": lambda x, i: F.one_hot(i, 3),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:2], i),
}


@pytest.mark.parametrize("name", BAD_INDICES)
def test_a_bad_index_raises(name, device):
    with only_on(device), pytest.raises(IndexError):
        BAD_INDICES[name](paddle.ones([4, 3]), paddle.to_tensor([0, -1])).numpy()


def test_an_operand_on_another_device_is_copied(device):
    x = normal(3)
    with only_on(device):
        for place in ["devplug:2", "cpu"]:
            result = paddle.to_tensor(x) + paddle.to_tensor(x, place=place)
            np.testing.assert_array_equal(result.numpy(), x + x)
