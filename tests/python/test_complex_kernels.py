"""Complex numbers are ordinary elements of generated kernels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

RNG = np.random.default_rng(0)
Z, W = (RNG.normal(size=(2, 300, 200)) + 1j * RNG.normal(size=(2, 300, 200))).astype(np.complex64)
PLACES = RNG.integers(0, 200, (300, 200), dtype=np.int32)


@pytest.fixture(autouse=True)
def on_tilecpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def added_at(xp, z, places, w):
    if xp is jnp:
        return z.at[places].add(w)
    np.add.at(z := z.copy(), places, w)
    return z


CASES = {
    "inner product": lambda xp, z, w, i: xp.vdot(z, w),
    "matrix times vector": lambda xp, z, w, i: z @ w[0],
    "vector times matrix": lambda xp, z, w, i: w[:, 0] @ z,
    "real times complex": lambda xp, z, w, i: w.real[:2, :7] @ z[:7],
    "small products": lambda xp, z, w, i: z.reshape(-1, 2, 2) @ w.reshape(-1, 2, 2),
    "gather, product and sum": lambda xp, z, w, i: (z[0][i] * w).sum(1),
    "scatter": lambda xp, z, w, i: added_at(xp, z[0], i[0], w[0]),
    "product": lambda xp, z, w, i: (1 + z / 50).prod(1),
    "running product": lambda xp, z, w, i: xp.cumprod(1 + z / 50, 1),
    "running sum": lambda xp, z, w, i: xp.cumsum(z, 0),
    "maximum": lambda xp, z, w, i: z.max(0),
    "shifts": lambda xp, z, w, i: xp.roll(z, 1, 0) * xp.pad(w[1:, 2:], ((1, 0), (0, 2))),
    "power": lambda xp, z, w, i: z**0.8,
    "quotient by a real": lambda xp, z, w, i: z / w.real,
}


@pytest.mark.parametrize("name", CASES)
def test_it_runs_in_generated_code_without_arrays_in_between(name, tmp_path):
    fn = jax.jit(lambda *args: CASES[name](jnp, *args))
    compiled = fn.lower(Z, W, PLACES).compile({"dump_directory": str(tmp_path)})
    want = CASES[name](np, Z.astype(complex), W.astype(complex), PLACES)
    np.testing.assert_allclose(compiled(Z, W, PLACES), want, atol=2e-5 * np.abs(want).max())
    thunks = next(tmp_path.glob("*/*thunks*")).read_text()
    assert "kernel {" in thunks
    assert "library {" not in thunks
    # The evaluator may add up a few partial sums.
    assert "evaluate {" not in thunks or name == "inner product"
    assert compiled.memory_analysis().temp_size_in_bytes < Z.nbytes / 20


def test_a_real_factor_keeps_the_side_of_a_branch_cut():
    z = np.full(10_000, 4, np.complex64)
    roots = jax.jit(lambda x, z: jnp.sqrt(lax.complex(x, jnp.zeros_like(x)) * z))(
        -np.ones(10_000, np.float32), z
    )
    np.testing.assert_array_equal(roots, 2j)


def test_a_product_counts_its_initial_value_once():
    product = jax.jit(lambda z: lax.reduce(z, np.complex64(2 + 1j), lax.mul, [1]))
    np.testing.assert_array_equal(product(np.full((100, 400), 1j, np.complex64)), 2 + 1j)


def test_a_long_sum_stays_accurate():
    z = np.full(4_000_000, 0.1 + 0.3j, np.complex64)
    np.testing.assert_allclose(jax.jit(jnp.sum)(z), z.astype(complex).sum(), rtol=5e-7)


def test_a_loop_changes_its_complex_carry_in_place():
    fn = jax.jit(lambda z: lax.fori_loop(0, 2, lambda _, z: z * z + 1j, z), donate_argnums=0)
    assert fn.lower(Z).compile().memory_analysis().temp_size_in_bytes < Z.nbytes / 20
    np.testing.assert_allclose(fn(Z), (Z * Z + 1j) ** 2 + 1j, rtol=1e-4, atol=1e-4)


def test_a_part_that_nothing_reads_still_stores_what_it_shares():
    def fn(x, y):
        shared = jnp.sin(x)
        return lax.complex(shared.sum(1), y[:, 0])[::-1].imag, shared.T * 2

    _, doubled = jax.jit(fn)(Z.real, W.real)
    np.testing.assert_allclose(doubled, np.sin(Z.real).T * 2, atol=1e-6)
