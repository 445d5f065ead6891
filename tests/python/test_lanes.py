"""Narrow elements and odd lengths in vectors: the code that they get, and their values."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

RNG = np.random.default_rng(0)


def run(fn, *args, folder):
    """Returns the result, and a function that reads one of the dumped files."""
    options = {"dump_directory": str(folder), "engine": "JIT"}
    args = jax.device_put(args, jax.devices("tilecpu")[0])
    result = jax.jit(fn, compiler_options=options)(*args)
    return np.asarray(result), lambda name: next(folder.glob(f"*/*{name}")).read_text()


def longest_loop(assembly):
    """The instructions of the longest block that jumps back to its own start."""
    loops = re.findall(r"^(\.LBB\w+):((?:(?!\n\.LBB).)*?)\tj\w+\t\1\n", assembly, re.M | re.S)
    return max((body for _, body in loops), key=len, default="")


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize(
    ("fn", "shape"),
    [
        (lambda x: x[:, ::2], (300, 500)),
        (lambda x: x[:, 1::3], (300, 501)),
        (lambda x: x + x[0], (30_000, 3)),
        (lambda x: (x > 98).any(1), (300, 1500)),
        (lambda x: (x > 0).all(1), (300, 150)),
    ],
)
def test_narrow_elements_are_not_moved_one_by_one(fn, shape, dtype, tmp_path):
    x = RNG.integers(0, 100, shape).astype(dtype)
    result, dumped = run(fn, x, folder=tmp_path)
    np.testing.assert_array_equal(result, fn(x))
    assert longest_loop(dumped("code.s")).count("pinsr") < 8


@pytest.mark.parametrize("width", [5, 9, 15, 31, 33, 63])
def test_rows_of_bytes_of_any_length_are_joined(width, tmp_path):
    x, y = RNG.integers(0, 256, (2, 700, width), np.uint8)
    result, _ = run(lambda x, y: jnp.concatenate([x, y], 1), x, y, folder=tmp_path)
    np.testing.assert_array_equal(result, np.concatenate([x, y], 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_short_integers_divide_exactly(dtype, tmp_path):
    limits = np.iinfo(dtype)
    x = np.arange(limits.min + 1, limits.max + 1).astype(dtype)[:, None]
    y = np.array([1, 2, 3, 7, 49, 127, limits.max - 1, limits.max, limits.min or 5], dtype)
    result, _ = run(lambda x, y: x // y, x, y, folder=tmp_path)
    np.testing.assert_array_equal(result, x // y)


def test_blocks_of_rows_leave_a_gather_its_lanes(tmp_path):
    x = RNG.integers(-99, 99, (7943, 33), np.int8)
    places = RNG.integers(-33, 33, x.shape, np.int32)
    result, dumped = run(lambda x, i: jnp.take_along_axis(x, i, 1), x, places, folder=tmp_path)
    np.testing.assert_array_equal(result, np.take_along_axis(x, places, 1))
    assert not re.search(r"< 33, in steps", dumped("loops.txt"))


def test_a_large_operand_is_read_in_the_order_of_memory(tmp_path):
    query = RNG.integers(-3, 3, (3, 64)).astype(np.float32)
    keys = RNG.integers(-3, 3, (500, 3, 64)).astype(np.float32)
    result, dumped = run(lambda q, k: (q * k).sum(-1).T, query, keys, folder=tmp_path)
    np.testing.assert_array_equal(result, (query * keys).sum(-1).T)
    assert re.findall(r"for i\d+ < (\d+)", dumped("loops.txt")) == ["500", "3", "64"]


@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "divide", "maximum", "minimum", "sqrt"]
)
def test_every_bf16_rounds_as_in_the_evaluator(name, tmp_path):
    x = np.arange(2**16, dtype=np.uint16).view(jnp.bfloat16)[:, None]
    x = x[~(np.abs(x[:, 0].astype("f4")) < 2**-126)]  # Subnormals may or may not be flushed.
    y = np.array([0, -0.0, 1, -3.3, 3e38, np.inf, -np.inf, np.nan], jnp.bfloat16)
    args = (x,) if name == "sqrt" else (x, y)
    result, _ = run(getattr(jnp, name), *args, folder=tmp_path)
    expected = jax.jit(getattr(jnp, name), compiler_options={"engine": "EVALUATOR"})(*args)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result.astype("f4"), np.asarray(expected).astype("f4"))


def test_a_program_of_scalars_spends_little_in_the_evaluator(tmp_path):
    def fill(x):
        out = jnp.zeros((20, 20))
        for i in range(19):
            y = jnp.sin(x[i] + x[i + 1])
            out = out.at[i, i + 1].set(y).at[i + 1, i].set(y)
        return out

    x = jax.device_put(np.arange(20, dtype=np.float32), jax.devices("tilecpu")[0])
    result = jax.jit(fill, compiler_options={"dump_directory": str(tmp_path)})(x)
    np.testing.assert_allclose(np.diag(result, -1), np.sin(np.arange(1, 39, 2)), atol=1e-6)
    assert next(tmp_path.glob("*/*thunks.textproto")).read_text().count("evaluate {") <= 3
