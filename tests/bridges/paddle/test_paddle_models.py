"""Whole models against Paddle's CPU, with FLAGS_enable_api_kernel_fallback=0 and no host route."""

import functools

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle_compare import TOLERANCES, assert_close, integers, normal, only_on, to_numpy

VOCABULARY, WIDTH, HEADS = 31, 32, 4
TOKENS = integers(0, VOCABULARY, 4, 9)
IMAGES = np.random.default_rng(0).standard_normal([4, 3, 32, 32], "float32")
CLASSES = np.array([3, 0, 7, 3])


class Encoder(nn.Layer):
    """Predicts each token's successor, and hides the padding of the last sequence."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 64, dropout, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens):
        batch, length = tokens.shape
        visible = paddle.ones([batch, 1, length, length], "bool").tril()
        visible[-1, :, :, -2:] = False
        return self.head(self.encoder(self.tokens(tokens), visible))


class LlamaBlock(nn.Layer):
    def __init__(self):
        super().__init__()
        ones = nn.initializer.Constant(1.0)
        self.scales = self.create_parameter([2, WIDTH], default_initializer=ones)
        self.qkv = nn.Linear(WIDTH, 2 * WIDTH, bias_attr=False)
        self.mix = nn.Linear(WIDTH, WIDTH, bias_attr=False)
        self.up = nn.Linear(WIDTH, 96, bias_attr=False)
        self.down = nn.Linear(48, WIDTH, bias_attr=False)

    def forward(self, x, angles, cache):
        heads = self.qkv(rms_norm(x, self.scales[0])).reshape([0, 0, 2 * HEADS, -1])
        q, k, v = heads.split([HEADS, HEADS // 2, HEADS // 2], 2)
        q, k = rotate(q, angles), rotate(k, angles)
        if cache:
            k, v = paddle.concat([cache[0], k], 1), paddle.concat([cache[1], v], 1)
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=not cache, enable_gqa=True)
        cache[:] = k, v
        x = x + self.mix(seen.flatten(2))
        return x + self.down(F.swiglu(self.up(rms_norm(x, self.scales[1]))))


def rms_norm(x, weight):
    if x.place.is_custom_place():
        return F.rms_norm(x, [WIDTH], weight)[0]
    return x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * weight  # The CPU lacks it.


def rotate(x, angles):
    first, second = x.chunk(2, -1)
    cos, sin = (f(angles)[:, None].astype(x.dtype) for f in (paddle.cos, paddle.sin))
    return paddle.concat([first * cos - second * sin, second * cos + first * sin], -1)


class Llama(nn.Layer):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.LayerList([LlamaBlock(), LlamaBlock()])

    def forward(self, tokens, caches=None):
        caches = caches or [[] for _ in self.blocks]
        start = caches[0][0].shape[1] if caches[0] else 0
        places = paddle.arange(start, start + tokens.shape[1], dtype="float32")
        angles = places[:, None] * 100.0 ** -paddle.linspace(0, 1, WIDTH // HEADS // 2)
        x = self.tokens(tokens)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, angles, cache)
        return x.matmul(self.tokens.weight, transpose_y=True)


def resnet18():
    return paddle.vision.models.resnet18(num_classes=10)


def smooth_resnet18():
    model = resnet18()
    model.maxpool = nn.AvgPool2D(3, 2, 1)
    for layer in model.sublayers(include_self=True):
        if hasattr(layer, "relu"):
            layer.relu = nn.Silu()
    return model


def widest_gaps(x):
    """For each channel, the middle of the widest gap among the values that are nearest to 0."""
    values = np.moveaxis(x, 1, 0).reshape(x.shape[1], -1)
    nearest = np.sort(np.take_along_axis(values, np.abs(values).argsort(1)[:, :32], 1))
    gaps = np.diff(nearest)
    return np.take_along_axis(nearest[:, :-1] + gaps / 2, gaps.argmax(1)[:, None], 1)[:, 0]


def avoid_kinks(model):
    """Moves the norms' biases so that, in training on IMAGES, no input of a ReLU is near 0.

    One that is gets its sign from rounding, and that moves whole gradients by several per cent.
    """
    norms = []

    def shift(_, inputs):
        middles = paddle.to_tensor(widest_gaps(inputs[0].numpy()))
        norms[-1].bias.set_value(norms[-1].bias - middles)
        shifted = inputs[0] - middles[:, None, None]
        assert shifted.abs().min() > 1e-3
        return shifted

    def check_maxima(_, inputs):
        windows = F.unfold(inputs[0].flatten(0, 1)[:, None], 3, 2, 1)
        best, second = windows.topk(2, 1)[0].unbind(1)
        assert (best - second)[best > 0].min() > 1e-5

    model.maxpool.register_forward_pre_hook(check_maxima)
    for layer in model.sublayers():
        if isinstance(layer, nn.BatchNorm2D):
            layer.register_forward_pre_hook(lambda norm, _: norms.append(norm))
        elif isinstance(layer, nn.ReLU):
            layer.register_forward_pre_hook(shift)
    with paddle.no_grad():
        model(paddle.to_tensor(IMAGES))


def state_of(model):
    return {name: value.numpy() for name, value in model.state_dict().items()}


@functools.cache
def initial_state(make):
    paddle.seed(1)
    model = make()
    if make is resnet18:
        avoid_kinks(model)
    return state_of(model)


def with_state(make):
    model = make()
    model.set_state_dict(initial_state(make))
    return model


def next_token_loss(model):
    tokens = paddle.to_tensor(TOKENS)
    return F.cross_entropy(model(tokens[:, :-1]).astype("float32"), tokens[:, 1:])


def train(model, loss_of, optimizer, steps):
    losses = []
    for _ in range(steps):
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(float(loss))
    return np.array(losses)


def adamw(model, **options):
    clip = nn.ClipGradByGlobalNorm(1.0)
    return paddle.optimizer.AdamW(3e-3, parameters=model.parameters(), grad_clip=clip, **options)


on_the_cpu = functools.cache(lambda run, *arguments: run(*arguments))


def run_resnet(make, steps):
    """Logits at first, the state that Momentum leaves, and the loss of each state."""
    model = with_state(make)
    images, classes = paddle.to_tensor(IMAGES), paddle.to_tensor(CLASSES)
    model.eval()
    with paddle.no_grad():
        logits = model(images[:1]).numpy()
    model.train()
    optimizer = paddle.optimizer.Momentum(1e-4, parameters=model.parameters())
    losses = train(model, lambda m: F.cross_entropy(m(images), classes), optimizer, steps)
    with paddle.no_grad():
        last = float(F.cross_entropy(model(images), classes))
    return logits, state_of(model), [*losses, last]


def compare_resnets(make, steps, device):
    logits, state, losses = on_the_cpu(run_resnet, make, steps)
    with only_on(device):
        our_logits, our_state, our_losses = run_resnet(make, steps)
    assert_close(our_logits, logits, 1e-4)
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(our_losses, losses, rtol=1e-3)
    for name, start in initial_state(make).items():
        change = np.linalg.norm(state[name] - start)
        assert np.linalg.norm(our_state[name] - state[name]) < 5e-3 * change, name


@pytest.mark.filterwarnings("ignore:When training")
def test_resnet18_infers_and_trains_as_on_the_cpu(device):
    """One step, since only the first is sure to keep clear of the ReLUs' kinks."""
    compare_resnets(resnet18, 1, device)


@pytest.mark.filterwarnings("ignore:When training")
def test_a_resnet18_without_kinks_follows_the_cpu_for_several_steps():
    compare_resnets(smooth_resnet18, 3, "devplug:1")


def run_language_model(make):
    model = with_state(make)
    model.eval()
    logits = model(paddle.to_tensor(TOKENS)).numpy()
    model.train()
    return logits, train(model, next_token_loss, adamw(model), 10)


@pytest.mark.parametrize("make", [Encoder, Llama])
def test_a_transformer_infers_and_trains_as_on_the_cpu(make, device):
    logits, losses = on_the_cpu(run_language_model, make)
    with only_on(device):
        our_logits, our_losses = run_language_model(make)
    assert_close(our_logits, logits, 1e-5)
    assert losses[-1] < 0.8 * losses[0]
    np.testing.assert_allclose(our_losses, losses, rtol=1e-4)


def decode():
    model, caches = with_state(Llama), [[], []]
    tokens = fresh = paddle.to_tensor(TOKENS[:, :3])
    with paddle.no_grad():
        for _ in range(8):
            logits = model(fresh, caches)[:, -1].put_along_axis(tokens, -np.inf, 1)
            fresh = logits.argmax(-1, keepdim=True)
            tokens = paddle.concat([tokens, fresh], 1)
    return tokens.numpy()


def test_a_llama_decodes_the_tokens_of_the_cpu(device):
    expected = on_the_cpu(decode)
    with only_on(device):
        np.testing.assert_array_equal(decode(), expected)


def test_training_from_scratch_with_dropout_learns_and_repeats(device):
    def losses(seed):
        paddle.seed(seed)
        model = Encoder(dropout=0.1)
        assert all(weight.place.is_custom_place() for weight in model.parameters())
        return train(
            model, next_token_loss, paddle.optimizer.Adam(1e-2, parameters=model.parameters()), 6
        )

    with only_on(device):
        first, again, other = losses(1), losses(1), losses(2)
    assert first[-1] < 0.7 * first[0]
    np.testing.assert_allclose(again, first, rtol=1e-4)  # Sums may be made in any order.
    assert abs(other[0] - first[0]) > 1e-3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [Encoder, Llama])
@pytest.mark.parametrize(
    "dtype, level", [("bfloat16", "O1"), ("bfloat16", "O2"), ("float16", "O1")]
)
def test_mixed_precision_follows_the_losses_of_float32(make, dtype, level, device):
    expected = on_the_cpu(run_language_model, make)[1][:4]
    with only_on(device):
        model = with_state(make)
        model, optimizer = paddle.amp.decorate(model, adamw(model), level, dtype)
        scaler = paddle.amp.GradScaler(dtype == "float16", 1024)
        losses = []
        for _ in expected:
            with paddle.amp.auto_cast(level=level, dtype=dtype):
                assert (paddle.eye(2) @ paddle.eye(2)).dtype == getattr(paddle, dtype)
                loss = next_token_loss(model)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
            losses.append(float(loss))
    np.testing.assert_allclose(losses, expected, rtol=TOLERANCES[dtype])


@pytest.mark.filterwarnings("ignore:Tensor do not have")
def test_a_static_graph_trains_as_on_the_cpu(device):
    expected = on_the_cpu(run_language_model, Encoder)[1][:3]
    with only_on(device):
        model = paddle.jit.to_static(with_state(Encoder), full_graph=True, backend=None)
        losses = train(model, next_token_loss, adamw(model), 3)
    np.testing.assert_allclose(losses, expected, rtol=1e-4)


@pytest.mark.parametrize("weight_dtype", ["float32", "bfloat16"])
def test_layer_norm_in_bfloat16(weight_dtype, device):
    """Against NumPy in float64. The inputs are exact in bfloat16, so only results are rounded."""
    arrays = normal(3, 5, 64), normal(64), normal(64), normal(3, 5, 64)
    x, weight, bias, dout = (array.astype("float64") for array in arrays)
    scale = 1 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    n, g = (x - x.mean(-1, keepdims=True)) * scale, dout * weight
    dx = scale * (g - g.mean(-1, keepdims=True) - n * (g * n).mean(-1, keepdims=True))
    expected = n * weight + bias, dx, (dout * n).sum((0, 1)), dout.sum((0, 1))
    dtypes = ["bfloat16", weight_dtype, weight_dtype, "bfloat16"]
    with only_on(device):
        *inputs, gradient = (
            paddle.to_tensor(a).astype(t) for a, t in zip(arrays, dtypes, strict=True)
        )
        for tensor in inputs:
            tensor.stop_gradient = False
        out = F.layer_norm(inputs[0], 64, *inputs[1:])
        results = out, *paddle.grad(out, inputs, gradient)
    for result, wanted, dtype in zip(results, expected, ["bfloat16", *dtypes[:3]], strict=True):
        assert result.dtype == getattr(paddle, dtype)
        rounding = 2**-8 if dtype == "bfloat16" else 1e-5
        np.testing.assert_allclose(to_numpy(result), wanted, rtol=rounding, atol=1e-5)
