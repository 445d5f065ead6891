"""Long scans and large scatters are shared among threads, and no result depends on their number."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def on_tilecpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def run_shared(fn, args, marker, folder):
    """Also shows that a kernel with `marker` in its loop nest has several tasks."""
    result = jax.jit(fn, compiler_options={"dump_directory": str(folder)})(*args)
    kernels = next(folder.glob("*/*loops.txt")).read_text().split("kernel_")
    tasks = [int(re.search(r"tasks: (\d+)", kernel)[1]) for kernel in kernels if marker in kernel]
    assert max(tasks) > 1
    return np.asarray(result)


SCANS = {
    "sum": (lax.cumsum, np.add, lambda x: np.round(3 * x)),
    "integer sum": (lax.cumsum, np.add, lambda x: (x * 1e8).astype(np.int32)),
    "maximum": (lax.cummax, np.maximum, lambda x: np.where(x > 4.4, np.nan, x)),
    "minimum": (lax.cummin, np.minimum, lambda x: x),
    "complex product": (lax.cumprod, np.multiply, lambda x: np.where(x > 0, 1j, -1).astype("c8")),
    "logsumexp": (lax.cumlogsumexp, np.logaddexp, lambda x: x),
}


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize(
    ("shape", "axis", "reverse"),
    [((300_000,), 0, False), ((300_007,), 0, True), ((2, 50_021, 3), 1, False)],
)
def test_a_long_scan(name, shape, axis, reverse, tmp_path):
    scan, op, prepare = SCANS[name]
    x = prepare(RNG.standard_normal(shape, np.float32))
    got = run_shared(lambda x: scan(x, axis, reverse), [x], "running fold", tmp_path)
    turn = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    want = turn(op.accumulate(turn(x), axis, np.float64 if x.dtype.kind == "f" else x.dtype))
    tolerance = 1e-5 if name == "logsumexp" else 0
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


# Arrays, and how many rows of updates they take.
SPARSE = [((400_000,), 150_000), ((40_000, 5), 30_000), ((7, 40), 20_001), ((1000, 100), 1500)]
CROWDED = [((50,), 300_007), ((30, 3), 50_000)]


@pytest.mark.parametrize(
    ("op", "array", "count"),
    [("set", *case) for case in SPARSE]
    + [(op, *case) for op in ("add", "max") for case in SPARSE + CROWDED],
)
def test_a_large_scatter(op, array, count, tmp_path):
    x = RNG.integers(-9, 9, array).astype(np.float32)
    updates = RNG.integers(-9, 9, (count, *array[1:])).astype(np.float32)
    rows = RNG.integers(-len(x) - 2, len(x) + 2, count, np.int32)
    fn = lambda x, rows, updates: getattr(x.at[rows], op)(updates)  # noqa: E731
    got = run_shared(fn, [x, rows, updates], " if v", tmp_path)
    kept = (rows >= -len(x)) & (rows < len(x))
    if op == "set":
        x[rows[kept]] = updates[kept]  # The last one stays.
    else:
        {"add": np.add, "max": np.maximum}[op].at(x, rows[kept], updates[kept])
    np.testing.assert_array_equal(got, x)


def test_a_few_histograms_of_complex_weights_in_two_dimensions(tmp_path):
    places = RNG.integers(0, 12, (2, 3, 40, 2000), np.int32)
    weights = (places[0] - 1j * places[1]).astype(np.complex64)
    histogram = lambda i, j, w: jnp.zeros((12, 12), w.dtype).at[i, j].add(w)  # noqa: E731
    got = run_shared(jax.vmap(histogram), [*places, weights], " if v", tmp_path)
    want = np.zeros((3, 12, 12), np.complex64)
    np.add.at(want, (np.arange(3)[:, None, None], *places), weights)
    np.testing.assert_array_equal(got, want)


def test_results_do_not_depend_on_the_number_of_threads(python):
    code = """
        import hashlib
        import jax, jax.numpy as jnp, numpy as np

        def everything(x, a):
            rows = (jnp.abs(x) * 300).astype(int)
            return (
                jnp.cumsum(x),
                jnp.zeros(999).at[rows].add(x),
                jnp.zeros((999, 100)).at[rows[:3000]].add(x.reshape(3000, 100)),
                jnp.lexsort([x, rows]),
                jnp.fft.rfft(x[:99_991]),
                jax.lax.linalg.lu(a),
                jnp.linalg.cholesky(a @ a.T + jnp.eye(400)),
                jnp.linalg.solve(a, a.T),
                jnp.linalg.qr(x.reshape(-1, 30)),
                jnp.linalg.eigh(a),
                jnp.linalg.svd(a),
            )

        x = np.random.default_rng(0).standard_normal(300_000, np.float32)
        for result in jax.tree.leaves(jax.jit(everything)(x, x[:160_000].reshape(400, 400))):
            print(hashlib.sha256(np.asarray(result).data).hexdigest())
    """
    one, many = (
        python(code, JAX_PLATFORMS="tilecpu", TILERUN_OPTIONS=f"threads: {count}").stdout
        for count in (1, 7)
    )
    assert one == many != ""
