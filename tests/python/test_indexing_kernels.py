"""Gathers, scatters and sparse products: what they become, and that their values stay."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax import lax
from jax.experimental import sparse

RNG = np.random.default_rng(0)
X = RNG.integers(-9, 9, (120, 100)).astype(np.float32)


@pytest.fixture(autouse=True)
def on_tilecpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def checked(fn, *args, **options):
    """Compiles `fn`, and compares it with the evaluator."""
    lowered = jax.jit(fn).lower(*args)
    compiled = lowered.compile(options)
    want = lowered.compile({"engine": "EVALUATOR"})(*args)
    np.testing.assert_allclose(compiled(*args), want, rtol=1e-5, atol=1e-6)
    return compiled


def in_a_loop(x):
    every = jnp.arange(len(x))
    return lax.fori_loop(0, 3, lambda _, x: x.at[every].set(x[every[::-1]] + 1), x)


EVEN_INDICES = {
    "rows": lambda x: x[jnp.arange(3, 90, 2)] * 2,
    "backwards": lambda x: x[:, 70 - jnp.arange(50)] * 2,
    "negative": lambda x: x[jnp.arange(40) - 40] * 2,
    "grid": lambda x: x[jnp.arange(5, 90)[None, :], jnp.arange(60)[:, None]] * 2,
    "shifted sums": lambda x: jnp.zeros_like(x).at[1:].add(x[:-1]).at[:, :-2].add(x[:, 2:]),
    "interior": lambda x: x.at[1:-1, 1:-1].set(x[2:, 2:] - x[:-2, :-2]),
    "complex": lambda x: (x * 1j).at[jnp.arange(1, 120)].add(x[:-1] + 1j),
    "in a loop": in_a_loop,
}


@pytest.mark.parametrize("name", EVEN_INDICES)
def test_indices_that_step_evenly_become_slices(name):
    assert not re.search(r" (gather|scatter)\(", checked(EVEN_INDICES[name], X).as_text())


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x[jnp.arange(100, 140)] * 2,
        lambda x: x[jnp.arange(-5, 5)] * 2,
        lambda x: x[jnp.arange(100), jnp.arange(100)] * 2,
        lambda x: x.at[jnp.arange(100, 140)].add(x[:40]),
        lambda x: x.at[jnp.zeros(120, int)].add(x),
        lambda x: x.at[30 - jnp.arange(20), 5].multiply(x[:20, 0]),
        lambda x: x.at[1:].subtract(x[:-1]),
    ],
)
def test_indices_that_only_resemble_a_slice_keep_their_meaning(fn):
    checked(fn, X, engine="JIT")


@pytest.mark.parametrize("count", [100, 10_000, 100_000])
def test_work_that_feeds_a_scatter_runs_in_vectors(count, tmp_path):
    places = RNG.permutation(count).astype(np.int32)
    x = RNG.normal(size=count).astype(np.float32)
    options = {"dump_directory": str(tmp_path), "engine": "JIT"}
    checked(lambda x, i: jnp.zeros_like(x).at[i].add(jnp.exp(x)), x, places, **options)
    nests = next(tmp_path.glob("*/*loops.txt")).read_text()
    assert "lanes" in re.findall(r"for i\d+ .*", nests.split("exponential")[0])[-1]


def test_a_scatter_along_the_last_axis_is_shared_among_threads(tmp_path):
    x = np.tile(X, (20, 5))
    places = RNG.integers(-600, 600, 500, dtype=np.int32)
    checked(lambda x, i: (x * 2).at[:, i].add(x), x, places, dump_directory=str(tmp_path))
    kernels = next(tmp_path.glob("*/*loops.txt")).read_text().split("kernel_")
    (scatter,) = (kernel for kernel in kernels if " if v" in kernel)
    assert "tasks: 1," not in scatter


def test_many_complex_factors_leave_the_other_elements_alone():
    x = np.array([1, 2, np.inf], np.complex64)
    places = np.arange(100_000, dtype=np.int32) % 2
    got = jnp.asarray(x).at[places].multiply(np.full(len(places), 1j, np.complex64))
    np.testing.assert_array_equal(np.asarray(got).view(np.float32), x.view(np.float32))


def test_a_list_of_entries_times_a_vector_stores_nothing_for_each_entry():
    entries = RNG.normal(size=50_000).astype(np.float32), RNG.integers(0, 999, (50_000, 2), "i4")
    x = RNG.normal(size=999).astype(np.float32)
    product = jax.jit(lambda a, x: sparse.BCOO(a, shape=(999, 999)) @ x)
    want = scipy.sparse.coo_array((entries[0], entries[1].T), shape=(999, 999)) @ x
    np.testing.assert_allclose(product(entries, x), want, atol=1e-4)
    assert (
        product.lower(entries, x).compile().memory_analysis().temp_size_in_bytes
        < 0.1 * entries[0].nbytes
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128, np.int32])
@pytest.mark.parametrize("columns", [(), (1,), (3,), (87,)])
def test_compressed_rows_times_a_dense_array(dtype, columns):
    def whole_numbers(*shape):
        re, im = RNG.integers(-4, 5, (2, *shape))
        return (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)

    matrix = whole_numbers(700, 90) * (RNG.random((700, 90)) < 0.05)
    x = whole_numbers(90, *columns)
    with jax.enable_x64(np.dtype(dtype) in (np.float64, np.complex128)):
        # The spare entries are padding, with columns beyond the last.
        a = sparse.BCSR.fromdense(matrix, nse=np.count_nonzero(matrix) + 5)
        np.testing.assert_array_equal(jax.jit(lambda a, x: a @ x)(a, x), matrix @ x)


def test_compressed_rows_skip_entries_beyond_the_matrix():
    parts = np.float32([1, 2, 3, 4]), np.int32([0, 2**30, -7, 1]), np.int32([0, 2, 9000])
    product = jax.ffi.ffi_call("cpu_csr_sparse_dense_ffi", jax.ShapeDtypeStruct((2,), np.float32))
    got = product(parts[0], parts[2], parts[1], np.float32([10, 100]))
    np.testing.assert_array_equal(got, [10, 400])
