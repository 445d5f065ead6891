"""Whole models at their published sizes, with seeded random weights.

``WORKLOADS`` has the form that standard.py describes. Weights are arguments, laid out as Flax lays
them out. The peers have models of their own on the same arguments, so change those in step.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tilerun_bench.workloads import Case, Tree, Workloads

Rng = np.random.Generator

WORKLOADS = Workloads()


def _noise(rng: Rng, *shape: int, std: float = 1.0) -> np.ndarray:
    """Uniform, because drawing 10^8 normals would take longer than the benchmark."""
    values = rng.random(shape, dtype=np.float32)
    values -= 0.5
    values *= std * 12**0.5
    return values


def _weight(rng: Rng, *shape: int) -> np.ndarray:
    return _noise(rng, *shape, std=float(np.prod(shape[:-1])) ** -0.5)


def _ints(rng: Rng, high: int, *shape: int) -> np.ndarray:
    return rng.integers(0, high, shape, dtype=np.int32)


def _dense_params(rng: Rng, inputs: int, outputs: int) -> Tree:
    return {"w": _weight(rng, inputs, outputs), "b": _noise(rng, outputs, std=0.02)}


def _norm_params(rng: Rng, width: int) -> Tree:
    return {"gain": 1 + _noise(rng, width, std=0.05), "bias": _noise(rng, width, std=0.05)}


def _dense(p: Tree, x: Array) -> Array:
    return x @ p["w"] + p["b"]


def _layer_norm(p: Tree, x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * p["gain"] + p["bias"]


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], axis=-1).mean()


# Encoders.

HEADS = 12  # In BERT-base, MiniLM-L6 and ViT-base alike.


def _block_params(rng: Rng, width: int) -> Tree:
    block = {name: _dense_params(rng, width, width) for name in "qkvo"}
    block["up"] = _dense_params(rng, width, 4 * width)
    block["down"] = _dense_params(rng, 4 * width, width)
    return block | {"norm1": _norm_params(rng, width), "norm2": _norm_params(rng, width)}


def _self_attention(p: Tree, x: Array, heads: int = HEADS, causal: bool = False) -> Array:
    q, k, v = (_dense(p[name], x).reshape(*x.shape[:2], heads, -1) for name in "qkv")
    mixed = jax.nn.dot_product_attention(q, k, v, is_causal=causal)
    return _dense(p["o"], mixed.reshape(x.shape))


def _feed_forward(p: Tree, x: Array) -> Array:
    return _dense(p["down"], jax.nn.gelu(_dense(p["up"], x), approximate=False))


def _pre_norm_block(p: Tree, x: Array, heads: int = HEADS, causal: bool = False) -> Array:
    x = x + _self_attention(p, _layer_norm(p["norm1"], x), heads, causal)
    return x + _feed_forward(p, _layer_norm(p["norm2"], x))


def bert(layers: int, width: int, batch: int, length: int = 128) -> Case:
    rng = np.random.default_rng(1)
    params = {
        "words": _noise(rng, 30522, width),
        "positions": _noise(rng, length, width),
        "norm": _norm_params(rng, width),
        "blocks": [_block_params(rng, width) for _ in range(layers)],
    }

    def fn(params: Tree, tokens: Array) -> Array:
        x = _layer_norm(params["norm"], params["words"][tokens] + params["positions"])
        for p in params["blocks"]:
            x = _layer_norm(p["norm1"], x + _self_attention(p, x))
            x = _layer_norm(p["norm2"], x + _feed_forward(p, x))
        return x

    return fn, (params, _ints(rng, 30522, batch, length)), 1e-4


@WORKLOADS.add("encoder")
def minilm_b1() -> Case:
    """Embed one text of 128 tokens with MiniLM-L6."""
    return bert(layers=6, width=384, batch=1)


@WORKLOADS.add("encoder")
def minilm_b8() -> Case:
    """Embed eight texts of 128 tokens with MiniLM-L6."""
    return bert(layers=6, width=384, batch=8)


@WORKLOADS.add("encoder")
def bert_base_b1() -> Case:
    """Encode one text of 128 tokens with BERT-base."""
    return bert(layers=12, width=768, batch=1)


@WORKLOADS.add("encoder")
def vit_base_b1() -> Case:
    """Classify one 224 x 224 image with ViT-B/16: 197 tokens, a prime number."""
    rng = np.random.default_rng(2)
    params = {
        "patches": _weight(rng, 16, 16, 3, 768),
        "first": _noise(rng, 1, 1, 768),
        "positions": _noise(rng, 197, 768),
        "blocks": [_block_params(rng, 768) for _ in range(12)],
        "norm": _norm_params(rng, 768),
        "head": _dense_params(rng, 768, 1000),
    }

    def fn(params: Tree, images: Array) -> Array:
        x = _conv(images, params["patches"], stride=16, pad=0).reshape(1, 196, 768)
        x = jnp.concatenate([params["first"], x], axis=1) + params["positions"]
        for p in params["blocks"]:
            x = _pre_norm_block(p, x)
        return _dense(params["head"], _layer_norm(params["norm"], x)[:, 0])

    return fn, (params, _noise(rng, 1, 224, 224, 3)), 1e-4


# Convolutional networks, in NHWC.

RESNET50_STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # Width, blocks.
# Expansion, channels, blocks, stride.
MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
RESNET50_STRIDES = [
    2 if i == 0 and width > 64 else 1 for width, blocks in RESNET50_STAGES for i in range(blocks)
]
MOBILENET_STRIDES = [s if i == 0 else 1 for *_, n, s in MOBILENET_STAGES for i in range(n)]


def _conv(x: Array, w: Array, stride: int = 1, pad: int | None = None) -> Array:
    pad = w.shape[0] // 2 if pad is None else pad
    return lax.conv_general_dilated(
        x,
        w,
        (stride, stride),
        [(pad, pad)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // w.shape[2],
    )


def _unit_params(rng: Rng, side: int, inputs: int, outputs: int) -> Tree:
    """A convolution, and the batch norm that follows it."""
    stats = {"mean": _noise(rng, outputs, std=0.05), "var": 1 + _noise(rng, outputs, std=0.05)}
    return {"w": _weight(rng, side, side, inputs, outputs)} | _norm_params(rng, outputs) | stats


def _unit(p: Tree, x: Array, stride: int = 1) -> Array:
    scale = p["gain"] * lax.rsqrt(p["var"] + 1e-5)
    return (_conv(x, p["w"], stride) - p["mean"]) * scale + p["bias"]


def _max_pool(x: Array) -> Array:
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)


def resnet50(batch: int) -> Case:
    rng = np.random.default_rng(3)
    params, channels = {"stem": _unit_params(rng, 7, 3, 64), "blocks": []}, 64
    for width, blocks in RESNET50_STAGES:
        for i in range(blocks):
            block = {
                "a": _unit_params(rng, 1, channels, width),
                "b": _unit_params(rng, 3, width, width),
                "c": _unit_params(rng, 1, width, 4 * width),
            }
            if i == 0:
                block["skip"] = _unit_params(rng, 1, channels, 4 * width)
            params["blocks"].append(block)
            channels = 4 * width
    params["head"] = _dense_params(rng, channels, 1000)

    def fn(params: Tree, images: Array) -> Array:
        x = _max_pool(jax.nn.relu(_unit(params["stem"], images, 2)))
        for p, stride in zip(params["blocks"], RESNET50_STRIDES, strict=True):
            y = jax.nn.relu(_unit(p["b"], jax.nn.relu(_unit(p["a"], x)), stride))
            x = jax.nn.relu(_unit(p["c"], y) + (_unit(p["skip"], x, stride) if "skip" in p else x))
        return _dense(params["head"], x.mean((1, 2)))

    return fn, (params, _noise(rng, batch, 224, 224, 3)), 1e-4


def mobilenet_v2(batch: int) -> Case:
    rng = np.random.default_rng(4)
    params, channels = {"stem": _unit_params(rng, 3, 3, 32), "blocks": []}, 32
    for expansion, outputs, blocks, _ in MOBILENET_STAGES:
        for _ in range(blocks):
            wide = expansion * channels
            block = {"depthwise": _unit_params(rng, 3, 1, wide)}
            block["project"] = _unit_params(rng, 1, wide, outputs)
            if expansion > 1:
                block["expand"] = _unit_params(rng, 1, channels, wide)
            params["blocks"].append(block)
            channels = outputs
    params["last"] = _unit_params(rng, 1, channels, 1280)
    params["head"] = _dense_params(rng, 1280, 1000)

    def fn(params: Tree, images: Array) -> Array:
        x = jax.nn.relu6(_unit(params["stem"], images, 2))
        for p, stride in zip(params["blocks"], MOBILENET_STRIDES, strict=True):
            y = jax.nn.relu6(_unit(p["expand"], x)) if "expand" in p else x
            y = _unit(p["project"], jax.nn.relu6(_unit(p["depthwise"], y, stride)))
            x = x + y if x.shape == y.shape else y
        return _dense(params["head"], jax.nn.relu6(_unit(params["last"], x)).mean((1, 2)))

    return fn, (params, _noise(rng, batch, 224, 224, 3)), 1e-4


@WORKLOADS.add("vision")
def resnet50_b1() -> Case:
    """Classify one 224 x 224 image with ResNet-50."""
    return resnet50(1)


@WORKLOADS.add("vision")
def resnet50_b8() -> Case:
    """Classify eight 224 x 224 images with ResNet-50."""
    return resnet50(8)


@WORKLOADS.add("vision")
def mobilenet_v2_b1() -> Case:
    """Classify one 224 x 224 image with MobileNetV2."""
    return mobilenet_v2(1)


@WORKLOADS.add("vision")
def mobilenet_v2_b8() -> Case:
    """Classify eight 224 x 224 images with MobileNetV2."""
    return mobilenet_v2(8)


# A Llama-style decoder with the shapes of SmolLM2-135M.

LAYERS, WIDTH, HIDDEN, VOCABULARY = 30, 576, 1536, 49152
QUERY_HEADS, KEY_HEADS, HEAD_WIDTH = 9, 3, 64
SLOTS, ROPE_BASE, GROUP = 320, 1e5, 32
MATRICES = {
    "q": (WIDTH, WIDTH),
    "k": (WIDTH, KEY_HEADS * HEAD_WIDTH),
    "v": (WIDTH, KEY_HEADS * HEAD_WIDTH),
    "o": (WIDTH, WIDTH),
    "gate": (WIDTH, HIDDEN),
    "up": (WIDTH, HIDDEN),
    "down": (HIDDEN, WIDTH),
}


def _stored(rng: Rng, kind: str, inputs: int, outputs: int) -> Tree:
    """A matrix in f32, in bf16, in int8 with a scale for each column, or in int4 in groups."""
    if kind in ("f32", "bf16"):
        w = _weight(rng, inputs, outputs)
        return {"w": w if kind == "f32" else w.astype(jnp.bfloat16)}
    most, groups = (127, 1) if kind == "int8" else (7, inputs // GROUP)
    w = rng.integers(-most, most + 1, (inputs, outputs), dtype=np.int8)
    scale = (1 + _noise(rng, groups, outputs, std=0.1)) * ((3 / inputs) ** 0.5 / most)
    return {"w": w if kind == "int8" else w.astype(jnp.int4), "scale": scale}


def _project(p: Tree, x: Array) -> Array:
    w = p["w"].astype(x.dtype)
    if "scale" not in p:
        return x @ w
    if len(p["scale"]) == 1:
        return x @ w * p["scale"]
    return x @ (w.reshape(-1, GROUP, w.shape[1]) * p["scale"][:, None]).reshape(w.shape)


def _rms_norm(gain: Array, x: Array) -> Array:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain


def _rotate(x: Array, positions: Array) -> Array:
    angles = positions[:, None, None] * ROPE_BASE ** (-jnp.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    cos, sin, (a, b) = jnp.cos(angles), jnp.sin(angles), jnp.split(x, 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def _llama_layer(p: Tree, x: Array, cache: Tree, start: Array) -> tuple[Array, Tree]:
    positions = start + jnp.arange(x.shape[1])
    h = _rms_norm(p["norm1"], x)
    q, k, v = (_project(p[name], h).reshape(*x.shape[:2], -1, HEAD_WIDTH) for name in "qkv")
    keys = lax.dynamic_update_slice_in_dim(cache[0], _rotate(k, positions), start, axis=1)
    values = lax.dynamic_update_slice_in_dim(cache[1], v, start, axis=1)
    visible = (jnp.arange(keys.shape[1]) <= positions[:, None])[None, None]
    mixed = jax.nn.dot_product_attention(_rotate(q, positions), keys, values, mask=visible)
    x = x + _project(p["o"], mixed.reshape(x.shape))
    h = _rms_norm(p["norm2"], x)
    gated = jax.nn.silu(_project(p["gate"], h)) * _project(p["up"], h)
    return x + _project(p["down"], gated), (keys, values)


def llama(kind: str, batch: int = 1, length: int = 1, start: int = 256, scan: bool = False) -> Case:
    """`fn(params, cache, tokens, start)` gives the last token's logits and the new cache.

    A server would donate the cache. With `scan`, the layers are stacked and run by `lax.scan`.
    """
    rng = np.random.default_rng(5)
    layers = [
        {name: _stored(rng, kind, *shape) for name, shape in MATRICES.items()}
        | {name: 1 + _noise(rng, WIDTH, std=0.05) for name in ("norm1", "norm2")}
        for _ in range(LAYERS)
    ]
    shape = (batch, SLOTS, KEY_HEADS, HEAD_WIDTH)
    cache = [(_noise(rng, *shape), _noise(rng, *shape)) for _ in range(LAYERS)]
    if scan:
        layers, cache = (jax.tree.map(lambda *xs: np.stack(xs), *each) for each in (layers, cache))
    params = {
        "words": _noise(rng, VOCABULARY, WIDTH).astype(np.float16),
        "layers": layers,
        "norm": 1 + _noise(rng, WIDTH, std=0.05),
        "head": _stored(rng, kind, WIDTH, VOCABULARY),
    }

    def fn(params: Tree, cache: Tree, tokens: Array, start: Array) -> Tree:
        x = params["words"][tokens].astype(jnp.float32)
        if scan:
            stacked = (params["layers"], cache)
            x, cache = lax.scan(lambda x, one: _llama_layer(one[0], x, one[1], start), x, stacked)
        else:
            cache = list(cache)
            for i, p in enumerate(params["layers"]):
                x, cache[i] = _llama_layer(p, x, cache[i], start)
        return _project(params["head"], _rms_norm(params["norm"], x[:, -1])), cache

    return fn, (params, cache, _ints(rng, VOCABULARY, batch, length), np.int32(start)), 2e-4


@WORKLOADS.add("llm")
def llama_prefill_256() -> Case:
    """Read a prompt of 256 tokens, with f32 weights."""
    return llama("f32", length=256, start=0)


@WORKLOADS.add("llm")
def llama_decode_f32() -> Case:
    """Decode token 257 with f32 weights."""
    return llama("f32")


@WORKLOADS.add("llm")
def llama_decode_bf16() -> Case:
    """Decode token 257 with bf16 weights and f32 activations."""
    return llama("bf16")


@WORKLOADS.add("llm")
def llama_decode_int8() -> Case:
    """Decode token 257 with int8 weights, scaled by column."""
    return llama("int8")


@WORKLOADS.add("llm")
def llama_decode_int4() -> Case:
    """Decode token 257 with `jnp.int4` weights, scaled in groups of 32."""
    return llama("int4")


@WORKLOADS.add("llm")
def llama_decode_int8_b8() -> Case:
    """Decode token 257 of eight requests at once, with int8 weights."""
    return llama("int8", batch=8)


@WORKLOADS.add("llm")
def attention_4096() -> Case:
    """Attend causally over 4096 tokens with eight heads: 8 MB in, 512 MB of scores."""
    rng = np.random.default_rng(6)

    def fn(q: Array, k: Array, v: Array) -> Array:
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    return fn, tuple(_noise(rng, 1, 4096, 8, 64) for _ in range(3)), 1e-4


@WORKLOADS.add("llm")
def moe_ragged_dot() -> Case:
    """Send 512 tokens to two of 16 experts each, through `lax.ragged_dot`."""
    rng = np.random.default_rng(7)
    tokens, width, hidden, experts = 512, 512, 1024, 16
    up = _noise(rng, experts, width, hidden, std=width**-0.5)
    down = _noise(rng, experts, hidden, width, std=hidden**-0.5)

    def fn(up: Array, down: Array, x: Array, routing: Array) -> Array:
        scores, chosen = lax.top_k(routing, 2)
        order = jnp.argsort(chosen.ravel())
        sizes = jnp.bincount(chosen.ravel(), length=experts)
        y = lax.ragged_dot(jax.nn.silu(lax.ragged_dot(x[order // 2], up, sizes)), down, sizes)
        y = y[jnp.argsort(order)].reshape(tokens, 2, width)
        return (y * jax.nn.softmax(scores)[..., None]).sum(1)

    return fn, (up, down, _noise(rng, tokens, width), _noise(rng, tokens, experts)), 1e-4


# Training steps. Each returns what an optimiser would carry on with.


@WORKLOADS.add("training")
def gpt_train_adam() -> Case:
    """Take one Adam step of a 17M-parameter decoder, on four texts of 128 tokens."""
    rng = np.random.default_rng(8)
    params = {
        "words": _noise(rng, 16384, 384, std=0.05),
        "positions": _noise(rng, 128, 384, std=0.05),
        "blocks": [_block_params(rng, 384) for _ in range(6)],
        "norm": _norm_params(rng, 384),
    }

    def loss_fn(params: Tree, tokens: Array) -> Array:
        x = params["words"][tokens[:, :-1]] + params["positions"]
        for p in params["blocks"]:
            x = _pre_norm_block(p, x, heads=6, causal=True)
        return _cross_entropy(_layer_norm(params["norm"], x) @ params["words"].T, tokens[:, 1:])

    def step(params: Tree, first: Tree, second: Tree, tokens: Array) -> Tree:
        loss, grads = jax.value_and_grad(loss_fn)(params, tokens)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, grads)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, grads)
        params = jax.tree.map(
            lambda p, m, v: p - 1e-3 * m / (jnp.sqrt(v) + 1e-8), params, first, second
        )
        return loss, params, first, second

    # Moments from mid-training: from zeros, Adam would magnify the rounding of vanishing gradients.
    first = jax.tree.map(lambda p: _noise(rng, *p.shape, std=1e-4), params)
    second = jax.tree.map(lambda p: np.full_like(p, 1e-6), params)
    return step, (params, first, second, _ints(rng, 16384, 4, 129)), 1e-3


@WORKLOADS.add("training")
def resnet18_train() -> Case:
    """Take one SGD step of ResNet-18, with batch norm, on four 224 x 224 images."""
    rng = np.random.default_rng(9)

    def unit_params(side: int, inputs: int, outputs: int) -> Tree:
        return {"w": _weight(rng, side, side, inputs, outputs)} | _norm_params(rng, outputs)

    params, channels = {"stem": unit_params(7, 3, 64), "blocks": []}, 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        block = {"a": unit_params(3, channels, width), "b": unit_params(3, width, width)}
        if width != channels:
            block["skip"] = unit_params(1, channels, width)
        params["blocks"].append(block)
        channels = width
    params["head"] = _dense_params(rng, 512, 1000)

    def loss_fn(params: Tree, images: Array, labels: Array) -> Tree:
        statistics = []

        def unit(p: Tree, x: Array, stride: int = 1) -> Array:
            y = _conv(x, p["w"], stride)
            mean, var = y.mean((0, 1, 2)), y.var((0, 1, 2))
            statistics.append((mean, var))
            return (y - mean) * (p["gain"] * lax.rsqrt(var + 1e-5)) + p["bias"]

        x = _max_pool(jax.nn.relu(unit(params["stem"], images, 2)))
        for p in params["blocks"]:
            y = unit(p["b"], jax.nn.relu(unit(p["a"], x, 2 if "skip" in p else 1)))
            x = jax.nn.relu(y + (unit(p["skip"], x, 2) if "skip" in p else x))
        return _cross_entropy(_dense(params["head"], x.mean((1, 2))), labels), statistics

    def step(params: Tree, momentum: Tree, images: Array, labels: Array) -> Tree:
        (loss, statistics), grads = jax.value_and_grad(loss_fn, has_aux=True)(
            params, images, labels
        )
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, grads)
        return loss, jax.tree.map(lambda p, m: p - 0.01 * m, params, momentum), momentum, statistics

    # A rounding that flips one ReLU moves a gradient by far more than a rounding.
    momentum = jax.tree.map(np.zeros_like, params)
    return step, (params, momentum, _noise(rng, 4, 224, 224, 3), _ints(rng, 1000, 4)), 1e-1
