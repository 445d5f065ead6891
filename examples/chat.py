"""Streams a reply from SmolLM2-135M-Instruct, or from another model of Llama's design.

One compiled loop makes the whole reply, always choosing the likeliest token, and an outfeed brings
each token out as it is made. This runs on tilecpu unless JAX_PLATFORMS names another platform.
"""

import argparse
import contextlib
import functools
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import snapshot_download
from jax import Array, lax
from jinja2.sandbox import SandboxedEnvironment
from safetensors.numpy import load_file
from tokenizers import CompiledTokenizer, Tokenizer

import tilerun

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model*.safetensors", "tokenizer*.json", "chat_template.jinja"]
GROUP = 32  # So many int4 weights share a scale.
CHUNK = 64  # A prompt is read so many tokens at a time.
PAGE = 256  # The cache grows in such steps, so that most prompts share one compiled program.

Tree = Any
Send = Callable[[Array], None]
Cache = list[tuple[Array, Array]]  # Each layer's keys and values, as [head, position, feature].


class Config(NamedTuple):
    """The fields of config.json that are used here."""

    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    hidden_size: int
    max_position_embeddings: int
    rms_norm_eps: float
    rope_theta: float
    eos_token_id: tuple[int, ...]


def find(model: str) -> Path:
    """The folder of that name, or else the files of that model on Hugging Face."""
    is_folder = model.startswith(("/", ".")) or Path(model).is_dir()
    return Path(model if is_folder else snapshot_download(model, allow_patterns=FILES))


def load_config(folder: Path) -> Config:
    fields = json.loads((folder / "config.json").read_text())
    variants = ("rope_scaling", "attention_bias", "mlp_bias")
    if fields.get("model_type") != "llama" or any(map(fields.get, variants)):
        raise ValueError(f"its model_type must be llama, with none of {', '.join(variants)}")
    fields["eos_token_id"] = tuple(np.ravel(fields["eos_token_id"]).tolist())
    return Config(*(fields[name] for name in Config._fields))


@functools.partial(jax.jit, static_argnames="kind")
def quantize(matrix: Array, kind: str) -> Tree:
    """An int8 matrix has a scale for each row, and an int4 one for each group in a row."""
    if kind == "bf16":
        return {"values": matrix.astype(jnp.bfloat16)}
    limits = jnp.iinfo(kind)
    groups = matrix.astype(jnp.float32).reshape(len(matrix), -1, GROUP)
    if kind == "int8":
        groups = groups.reshape(len(matrix), 1, -1)
    # The largest weight becomes the lowest integer, as the integers reach further that way.
    low, high = groups.min(-1, keepdims=True), groups.max(-1, keepdims=True)
    scales = jnp.where(high > -low, high, low) / limits.min
    values = jnp.round(groups / jnp.where(scales == 0, 1, scales)).clip(limits.min, limits.max)
    return {"values": values.astype(kind).reshape(matrix.shape), "scales": scales}


def widen(matrix: Tree) -> Array:
    """Before a product this costs nothing: Tilerun reads the weights as they are stored."""
    values = matrix["values"].astype(jnp.float32)
    if "scales" not in matrix:
        return values
    return (values.reshape(*matrix["scales"].shape[:2], -1) * matrix["scales"]).reshape(
        values.shape
    )


def load_weights(folder: Path, kind: str) -> Tree:
    weights = {}
    for file in sorted(folder.glob("model*.safetensors")) or [folder / "model.safetensors"]:
        for name, array in load_file(file).items():
            # The vocabulary's matrices suffer most from rounding.
            stored = "int8" if kind == "int4" and ".layers." not in name else kind
            name = name.removeprefix("model.").removesuffix(".weight")
            weights[name] = quantize(array, stored) if array.ndim == 2 else jax.device_put(array)
    return weights


def encode(folder: Path, tokenizer: CompiledTokenizer, text: str, is_chat: bool) -> list[int]:
    """Puts the text in the model's chat template, if that is wanted and there is one."""
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    file = folder / "chat_template.jinja"
    template = file.read_text() if file.exists() else settings.get("chat_template")
    if not (is_chat and template):
        return list(tokenizer.encode(text).ids)
    renderer = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(template)
    messages = [{"role": "user", "content": text}]
    text = renderer.render(settings, messages=messages, add_generation_prompt=True)
    return list(tokenizer.encode(text, add_special_tokens=False).ids)


def empty_cache(config: Config, length: int) -> Cache:
    features = config.hidden_size // config.num_attention_heads
    shape = (config.num_key_value_heads, length + -length % PAGE, features)
    return [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(config.num_hidden_layers)]


@functools.partial(jax.jit, static_argnames="config", donate_argnames="cache")
def predict(
    config: Config, weights: Tree, cache: Cache, tokens: Array, start: Array, last: Array
) -> tuple[Array, Cache]:
    """Adds `tokens` to the cache at `start`, and gives the logits of what follows tokens[last]."""
    heads, slots, features = cache[0][0].shape
    positions = start + jnp.arange(len(tokens))
    angles = positions[:, None] * config.rope_theta ** (-np.arange(0, features, 2) / features)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    visible = jnp.arange(slots) <= positions[:, None]

    def linear(name: str, x: Array) -> Array:
        return x @ widen(weights[name]).T

    def normalize(name: str, x: Array) -> Array:
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + config.rms_norm_eps) * weights[name]

    def by_head(x: Array) -> Array:
        return x.reshape(len(x), -1, features).swapaxes(0, 1)

    def rotate(x: Array) -> Array:
        a, b = jnp.split(x, 2, axis=-1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)

    x = widen(jax.tree.map(lambda rows: rows[tokens], weights["embed_tokens"]))
    updated = []
    for index, (keys, values) in enumerate(cache):
        layer = f"layers.{index}"
        h = normalize(f"{layer}.input_layernorm", x)
        query, key, value = (by_head(linear(f"{layer}.self_attn.{n}_proj", h)) for n in "qkv")
        keys = lax.dynamic_update_slice_in_dim(keys, rotate(key), start, axis=1)
        values = lax.dynamic_update_slice_in_dim(values, value, start, axis=1)
        updated.append((keys, values))

        # Several heads of the query share each head of the cache.
        query = rotate(query).reshape(heads, -1, len(x), features)
        scores = jnp.einsum("hgqf,hkf->hgqk", query, keys) / features**0.5
        mixed = jnp.einsum("hgqk,hkf->qhgf", jax.nn.softmax(scores, where=visible), values)
        x += linear(f"{layer}.self_attn.o_proj", mixed.reshape(x.shape))

        h = normalize(f"{layer}.post_attention_layernorm", x)
        h = jax.nn.silu(linear(f"{layer}.mlp.gate_proj", h)) * linear(f"{layer}.mlp.up_proj", h)
        x += linear(f"{layer}.mlp.down_proj", h)
    head = "lm_head" if "lm_head" in weights else "embed_tokens"
    return linear(head, normalize("norm", x[last])), updated


def read(config: Config, weights: Tree, cache: Cache, prompt: list[int]) -> tuple[Array, Cache]:
    """Fills the cache. The reply will overwrite what the last chunk's padding leaves there."""
    chunks = np.pad(np.array(prompt, np.int32), (0, -len(prompt) % CHUNK)).reshape(-1, CHUNK)
    for index, chunk in enumerate(chunks):
        logits, cache = predict(
            config, weights, cache, chunk, index * CHUNK, (len(prompt) - 1) % CHUNK
        )
        logits.block_until_ready()  # So that Ctrl-C finds little work queued.
    return logits, cache


def generate(
    config: Config, send: Send, weights: Tree, cache: Cache, token: Array, start: Array, end: Array
) -> Cache:
    """Sends `token` and those after it, until position `end` or until the model stops."""

    def goes_on(state: Tree) -> Array:
        position, token, _ = state
        return (position < end) & ~jnp.isin(token, np.array(config.eos_token_id))

    def step(state: Tree) -> Tree:
        position, token, cache = state
        send(token)
        logits, cache = predict(config, weights, cache, token[None], position, 0)
        return position + 1, logits.argmax(), cache

    return lax.while_loop(goes_on, step, (start, token, cache))[2]


def reply(
    config: Config, weights: Tree, prompt: list[int], count: int, show: Callable[[int], None]
) -> None:
    """Calls `show` with each of up to `count` tokens that follow the prompt, as it is made."""
    end = min(len(prompt) + count, config.max_position_embeddings)
    logits, cache = read(config, weights, empty_cache(config, end), prompt)
    launch = jax.jit(generate, static_argnames=("config", "send"), donate_argnames="cache")
    state = weights, cache, logits.argmax(), len(prompt), end
    if not str(logits.device).lower().startswith("tile"):  # XLA has callbacks, but no feeds.
        send = functools.partial(jax.debug.callback, lambda token: show(int(token)), ordered=True)
        launch(config, send, *state)
        return jax.effects_barrier()

    with tilerun.Outfeed() as out:
        running = launch(config, out.enqueue, *state)  # Returns at once.
        try:
            for token in out:
                show(int(token))
        except BaseException:
            out.close()  # The loop fails at its next token. Ctrl-C alone would let it finish.
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                jax.block_until_ready(running)
            raise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?", help="- reads stdin")
    parser.add_argument("--weights", choices=("bf16", "int8", "int4"), default="int8")
    parser.add_argument("--tokens", type=int, default=192, help="the most to generate")
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--raw", action="store_true", help="continue the text, with no template")
    args = parser.parse_args()
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")
    data = sys.stdin.buffer.read() if args.prompt == "-" else os.fsencode(args.prompt)
    jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS") or "tilecpu")

    try:
        folder = find(args.model)
        config = load_config(folder)
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        prompt = encode(folder, tokenizer, data.decode(errors="replace"), is_chat=not args.raw)
        if not 0 < len(prompt) < config.max_position_embeddings:
            most = config.max_position_embeddings - 1
            parser.error(f"the prompt has {len(prompt)} tokens; give 1 to {most}")
        weights = load_weights(folder, args.weights)
    except Exception as error:  # Each library has errors of its own.
        sys.exit(f"cannot load {args.model}: {type(error).__name__}: {error}")

    text = tokenizer.decode_stream(prompt, skip_special_tokens=True)
    times = [time.perf_counter()]

    def show(token: int) -> None:
        times.append(time.perf_counter())
        print(text.step(token) or "", end="", flush=True)

    reply(config, weights, prompt, args.tokens, show)
    print(flush=True)
    figures = f"{len(prompt)} tokens in and {len(times) - 1} out"
    if len(times) > 2:
        rate = (len(times) - 2) / (times[-1] - times[1])
        figures += f", the first after {times[1] - times[0]:.1f} s, then {rate:.1f} tokens a second"
    print(f"{jax.devices()[0]}, {args.weights}: {figures}", file=sys.stderr)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly if the reader of stdout does.
    try:
        main()
    except KeyboardInterrupt:
        print()
        sys.exit(130)
