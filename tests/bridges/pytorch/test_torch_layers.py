"""What PyTorch's samples do not show of the layers: fusion, second derivatives and optimizers."""

import pytest
import torch
import torch.nn.functional as F
from layer_support import assert_like_cpu, on_cpu, operators_in, placed, tangents_of_gradients
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.usefixtures("no_fallback")

TARGET = torch.tensor([1, -100, 0, 5])


def cross_entropy(x):
    weight = torch.linspace(1, 2, 6).to(x)
    return F.cross_entropy(x, TARGET.to(x.device), weight, label_smoothing=0.1)


# Each is a function and the shapes of its inputs.
FUSED = {
    "linear": (F.linear, (2, 3, 6), (4, 6), (4,)),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (3, 6), w, b), (2, 3, 6), (3, 6), (3, 6)),
    "rms_norm": (lambda x, w: F.rms_norm(x, (3, 6), w, 0.5), (2, 3, 6), (3, 6)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1), (2, 3, 6, 5)),
    "cross_entropy_loss": (cross_entropy, (4, 6)),
}
LAYERS = FUSED | {
    "rms_norm of itself": (lambda x: F.rms_norm(x, (6,), x), (6,)),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (4, 3, 5), (3,), (3,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), (2, 4, 5), (4,), (4,)),
    "softmax": (lambda x: x.softmax(0) + x.log_softmax(1), (4, 6)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, 2, 1), (2, 3, 6, 5), (4, 3, 3, 3), (4,)),
    "conv_transpose1d": (lambda x, w: F.conv_transpose1d(x, w, stride=2), (2, 3, 6), (3, 2, 3)),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 2) + F.adaptive_avg_pool2d(x, 3), (2, 3, 6, 7)),
    "adaptive_max_pool2d": (lambda x: F.adaptive_max_pool2d(x, (4, 3)), (2, 3, 6, 7)),
    "interpolate": (lambda x: F.interpolate(x, (7, 4), mode="bilinear"), (2, 3, 3, 5)),
    "mse_loss": (lambda x, y: F.mse_loss(x, y) + F.smooth_l1_loss(x, y), (4, 6), (4, 6)),
}


def case(name):
    function, *shapes = LAYERS[name]
    torch.manual_seed(0)
    return function, [torch.randn(shape) for shape in shapes]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", LAYERS)
def test_derivatives(device, name, order):
    function, inputs = case(name)
    assert_like_cpu(device, lambda *x: function(*x).sin(), *inputs, order=order, tolerance=2e-4)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", FUSED)
def test_inference_takes_one_call(device, name, mode):
    function, inputs = case(name)
    moved = [placed(x, device) for x in inputs]
    with mode():
        assert f"devplug::_{name}" in operators_in(lambda: function(*moved))
        actual = function(*moved)
    assert not actual.requires_grad
    torch.testing.assert_close(actual.cpu(), function(*inputs))


@pytest.mark.parametrize("name", ["rms_norm", "cross_entropy_loss"])
def test_the_gradient_is_fused(device, name):
    function, inputs = case(name)
    loss = function(*(placed(x, device) for x in inputs)).sum()
    assert f"devplug::_{name}_backward" in operators_in(loss.backward)


def forward_derivative(function, *inputs):
    with torch.no_grad(), forward_ad.dual_level():
        duals = [forward_ad.make_dual(x, x.cos()) for x in inputs]
        return forward_ad.unpack_dual(function(*duals)).tangent


def gradient_for_each_sample(function, first, *rest):
    gradient = torch.func.grad(lambda x: function(x, *rest).sin().sum())
    return torch.func.vmap(gradient)(torch.stack([first, first.cos()]))


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:.*torch.jit.script")
@pytest.mark.parametrize("transform", [forward_derivative, gradient_for_each_sample])
@pytest.mark.parametrize("name", FUSED)
def test_transforms_see_the_decomposition(device, name, transform):
    function, inputs = case(name)
    assert_like_cpu(device, lambda *x: transform(function, *x), *inputs, order=0)


def hessian_times_vector(function, *inputs):
    gradient = torch.func.grad(lambda x: function(*x).sin().sum())
    return torch.func.jvp(gradient, (inputs,), (tuple(x.cos() for x in inputs),))[1]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "name, transform",
    [(name, hessian_times_vector) for name in LAYERS]
    + [(name, tangents_of_gradients) for name in FUSED],
)
def test_forward_mode_over_the_gradient(device, name, transform):
    function, inputs = case(name)
    assert_like_cpu(device, lambda *x: transform(function, *x), *inputs, order=0, tolerance=2e-4)


def test_a_norm_trains_on_what_inference_mode_made(device):
    def normalise(x, weight):
        with torch.inference_mode():
            features = x.cos()
        return F.rms_norm(features, (6,), weight)

    assert_like_cpu(device, normalise, torch.randn(4, 6), torch.randn(6))


RECURRENT = {
    "LSTM": (lambda: torch.nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2), (3, 2, 3)),
    "GRU": (lambda: torch.nn.GRU(3, 4, 2, bidirectional=True), (3, 2, 3)),
    "LSTMCell": (lambda: torch.nn.LSTMCell(3, 4, bias=False), (2, 3)),
    "GRUCell": (lambda: torch.nn.GRUCell(3, 4, bias=False), (3,)),
}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers(device, name):
    torch.manual_seed(0)
    make, shape = RECURRENT[name]
    layer, x = make(), torch.randn(shape)
    assert_like_cpu(device, lambda layer, x: layer(x), layer, x, order=2, tolerance=2e-4)
    moved = placed(layer, device, torch.bfloat16)
    with torch.inference_mode():
        actual = on_cpu(moved(x.to(device, torch.bfloat16)))
        torch.testing.assert_close(actual, layer(x), rtol=0, atol=2**-6, check_dtype=False)


def test_a_dispatch_mode_sees_the_decomposition(device):
    function, inputs = case("linear")
    with FlopCounterMode(display=False) as counter:
        function(*(x.to(device) for x in inputs))
    assert counter.get_flop_counts()["Global"] == {torch.ops.aten.addmm: 2 * 6 * 6 * 4}


def test_cross_entropy_passes_over_a_class_that_is_masked_out(device):
    logits = torch.randn(4, 6).index_fill(1, torch.tensor([3]), -torch.inf)
    assert_like_cpu(device, F.cross_entropy, logits, TARGET)


@pytest.mark.parametrize(
    "loss, target",
    [(F.cross_entropy, [0, 3]), (F.nll_loss, [0, 3]), (F.nll_loss, [0, -1])]
    + [(F.binary_cross_entropy, [[0.0, 1, 0], [1, 1.5, 0]])],
)
def test_a_target_out_of_range_is_an_error(device, loss, target):
    with pytest.raises((RuntimeError, IndexError), match="index"):
        loss(torch.full((2, 3), 0.5, device=device), torch.tensor(target, device=device)).item()
    torch.devplug.synchronize(device)


@pytest.mark.parametrize("op", [torch._softmax, torch._log_softmax])
def test_half_to_float(device, op):
    x = torch.randn(3, 7).half()
    torch.testing.assert_close(op(x.to(device), 1, True).cpu(), op(x.float(), 1, False))


def unsampled_calls():
    """Operators, or their `out` overloads, that no OpInfo reaches."""
    torch.manual_seed(0)
    image, weight = torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3)
    product = torch.randn(5), torch.randn(3, 4), torch.randn(4, 5)
    return [
        ("_addmm_activation", product, {}),
        ("_addmm_activation", product, {"use_gelu": True}),
        ("_addmm_activation", product, {"alpha": 2}),
        ("_addmm_activation", product, {"beta": 0.5, "use_gelu": True}),
        ("_int_mm", [(40 * x).to(torch.int8) for x in product[1:]], {}),
        ("_convolution", (image, weight, None, [2], [1], [1], False, [0], 1, *[False] * 4), {}),
        ("adaptive_avg_pool2d", (image, [4, 2]), {}),
    ]


def test_overloads_without_samples(device):
    for name, arguments, options in unsampled_calls():
        op = getattr(torch.ops.aten, name)
        expected = op(*arguments, **options)
        moved = [x.to(device) if isinstance(x, torch.Tensor) else x for x in arguments]
        torch.testing.assert_close(op(*moved, **options).cpu(), expected)
        out = torch.zeros_like(expected, device=device)
        op(*moved, **options, out=out)
        torch.testing.assert_close(out.cpu(), expected)


def test_a_channels_last_model_stays_so(device):
    layers = torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.MaxPool2d(2)
    model = torch.nn.Sequential(*layers, torch.nn.Upsample(scale_factor=2), torch.nn.AvgPool2d(2))

    def run(model, x):
        out = model.to(memory_format=torch.channels_last)(x)
        assert out.is_contiguous(memory_format=torch.channels_last)
        return out, model[1].running_mean, model[1].running_var

    assert_like_cpu(device, run, model, torch.randn(2, 3, 8, 8))


def test_moving_a_model_keeps_its_parameters_and_their_ties(device):
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5, bias=False))
    weight = model[1].weight = model[0].weight
    for place in (device, torch.device("cpu"), device):
        model.to(place)(torch.arange(2, device=place)).sum().backward()
        assert model[0].weight is weight and model[1].weight is weight
        assert weight.device == weight.grad.device == place
    assert model.to("meta")[0].weight.is_meta


def train(optimizer_of, device, gradients, scaler=None):
    """The parameters after each step, and the scales."""
    parameters = [placed(torch.linspace(-1, 1, n), device) for n in (5, 12)]
    optimizer = optimizer_of(parameters)
    scaler = torch.amp.GradScaler(torch.device(device).type, **(scaler or {"enabled": False}))
    history = []
    for factor in gradients:
        optimizer.zero_grad()
        scaler.scale(sum((factor * x.sin()).sum() for x in parameters)).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((on_cpu([x.clone() for x in parameters]), scaler.get_scale()))
    return history


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.Adam])
@pytest.mark.parametrize("options", [{}, {"maximize": True}, {"lr": torch.tensor(0.05)}])
def test_a_fused_optimizer_follows_the_plain_one(device, kind, options):
    def run(place, fused):
        settings = {"lr": 0.1, "weight_decay": 0.2, "betas": (0.8, 0.9), "fused": fused} | options
        return train(lambda x: kind(x, **settings), place, [1, -2, 0.5])

    torch.testing.assert_close(run(device, True), run("cpu", False))


@pytest.mark.parametrize("fused", [False, True])
def test_the_scaler_skips_overflows_and_grows(device, fused):
    def run(place, fused):
        gradients = [1, torch.inf, 2, 1, torch.nan, 1, 1, 1]
        scaler = {"init_scale": 64, "growth_interval": 2}
        return train(
            lambda x: torch.optim.AdamW(x, 0.1, eps=1, fused=fused), place, gradients, scaler
        )

    actual = run(device, fused)
    assert [scale for _, scale in actual] == [64, 32, 32, 64, 32, 32, 64, 64]
    torch.testing.assert_close(actual, run("cpu", False))
