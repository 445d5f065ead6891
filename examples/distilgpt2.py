"""Continues a text with distilgpt2, greedily, from its weights on Hugging Face.

This is ordinary JAX: nothing here imports Tilerun. Choose a platform with JAX_PLATFORMS.
"""

import argparse
import functools
import json
import time
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import snapshot_download
from jax import Array, lax
from safetensors.numpy import load_file
from tokenizers import CompiledTokenizer, Tokenizer

MODEL = "distilbert/distilgpt2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]

Weights = dict[str, Array]
# For each layer, the keys and the values of all positions, as [head, position, feature].
Cache = list[tuple[Array, Array]]


class Config(NamedTuple):
    """The fields of config.json that are used here."""

    n_layer: int
    n_head: int
    n_embd: int
    n_positions: int
    layer_norm_epsilon: float


def load(model: str) -> tuple[Config, Weights, CompiledTokenizer]:
    """Reads a GPT-2 model from a folder, or from Hugging Face by name, onto the default device."""
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=FILES))
    fields = json.loads((folder / "config.json").read_text())
    weights = {
        name.removeprefix("transformer."): jnp.asarray(array)
        for name, array in load_file(folder / "model.safetensors").items()
        if not name.endswith(".attn.bias")  # A stored causal mask.
    }
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    return Config(*(fields[name] for name in Config._fields)), weights, tokenizer


def predict(
    config: Config, weights: Weights, cache: Cache, tokens: Array, start: Array | int
) -> tuple[Array, Cache]:
    """Adds `tokens` to the cache at position `start`, and returns the likeliest next token."""

    def linear(name: str, x: Array) -> Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normalize(name: str, x: Array) -> Array:
        x = jax.nn.standardize(x, epsilon=config.layer_norm_epsilon)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    positions = start + jnp.arange(len(tokens))
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    updated = []
    for index, (keys, values) in enumerate(cache):
        layer = f"h.{index}"
        projected = linear(f"{layer}.attn.c_attn", normalize(f"{layer}.ln_1", x))
        query, key, value = projected.reshape(len(x), 3, config.n_head, -1).transpose(1, 2, 0, 3)
        keys = lax.dynamic_update_slice_in_dim(keys, key, start, axis=1)
        values = lax.dynamic_update_slice_in_dim(values, value, start, axis=1)
        updated.append((keys, values))

        scores = query @ keys.mT / query.shape[-1] ** 0.5
        visible = jnp.arange(keys.shape[1]) <= positions[:, None]
        attended = jax.nn.softmax(scores, where=visible) @ values
        x += linear(f"{layer}.attn.c_proj", attended.swapaxes(0, 1).reshape(x.shape))

        hidden = jax.nn.gelu(linear(f"{layer}.mlp.c_fc", normalize(f"{layer}.ln_2", x)))
        x += linear(f"{layer}.mlp.c_proj", hidden)
    logits = weights["wte.weight"] @ normalize("ln_f", x[-1])
    return jnp.argmax(logits), updated


@functools.partial(jax.jit, static_argnames=("config", "count"))
def generate(config: Config, weights: Weights, prompt: Array, count: int) -> Array:
    """Returns the `count` tokens that follow `prompt`."""
    length = len(prompt) + count - 1
    empty = jnp.zeros((config.n_head, length, config.n_embd // config.n_head))
    first, cache = predict(config, weights, [(empty, empty)] * config.n_layer, prompt, 0)

    def step(state: tuple[Array, Cache], position: Array) -> tuple[tuple[Array, Cache], Array]:
        token, cache = predict(config, weights, state[1], state[0][None], position)
        return (token, cache), token

    _, rest = lax.scan(step, (first, cache), jnp.arange(len(prompt), length))
    return jnp.append(first, rest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--model", default=MODEL, help="a GPT-2 model's name, or its folder")
    args = parser.parse_args()

    config, weights, tokenizer = load(args.model)
    prompt = np.array(tokenizer.encode(args.prompt).ids, np.int32)
    if len(prompt) == 0 or not 0 < args.tokens <= config.n_positions - len(prompt):
        parser.error(f"give a prompt and at least 1 token, and at most {config.n_positions} in all")

    start = time.perf_counter()
    compiled = generate.lower(config, weights, prompt, args.tokens).compile()
    ready = time.perf_counter()
    tokens = compiled(weights, prompt).tolist()
    rate = args.tokens / (time.perf_counter() - ready)
    print(args.prompt + tokenizer.decode(tokens))
    print(f"\n{jax.devices()[0]}: compiled in {ready - start:.2f} s, {rate:.1f} tokens a second")


if __name__ == "__main__":
    main()
