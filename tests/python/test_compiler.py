"""What the compiler promises beyond right values: little memory, and work in place."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

ROWS = np.arange(1 << 18, dtype=np.float32).reshape(512, 512) % 7


@pytest.fixture
def tilecpu():
    """JAX's default, for tests of memory: tilesim reports that of its tile plan."""
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def temporary_bytes(fn, *args, **jit_options):
    compiled = jax.jit(fn, **jit_options).lower(*args).compile()
    return compiled.memory_analysis().temp_size_in_bytes


@pytest.fixture
def dumps(tmp_path):
    """Compiles a function, and returns the last text that each stage dumped."""

    def compile_and_read(fn, *args):
        jax.jit(fn, compiler_options={"dump_directory": str(tmp_path)}).lower(*args).compile()
        paths = sorted(tmp_path.glob("*/*"))
        return {
            path.stem.split("-", 1)[1]: path.read_text() for path in paths if path.suffix != ".s"
        }

    return compile_and_read


def test_elementwise_chains_and_their_reductions_need_no_arrays(tilecpu):
    assert temporary_bytes(lambda x: jnp.tanh(x.T * 2 + x[::-1]).sum(1), ROWS) == 0


def test_temporaries_that_are_never_alive_together_share_memory(tilecpu):
    def chain(x):
        for _ in range(8):
            x = x @ x
        return x.sum()

    assert temporary_bytes(chain, ROWS) < 2.1 * ROWS.nbytes


def swap_rows(i, x):
    first, second = x[i], x[i + 1]
    return x.at[i].set(second).at[i + 1].set(first)


def read_after_update(i, x):
    updated = x.at[i].add(1)
    return updated.at[0].add(x[i])


def update_in_branch(i, x):
    return lax.cond(i % 2 == 0, lambda: x.at[i].mul(2), lambda: x)


def update_in_inner_loop(i, x):
    return lax.fori_loop(0, 3, lambda j, x: x.at[i, j].set(x[j, i]), x)


@pytest.mark.beside_xla
@pytest.mark.parametrize(
    "body", [swap_rows, read_after_update, update_in_branch, update_in_inner_loop]
)
def test_an_update_in_a_loop_never_copies_the_array(tilecpu, body):
    def loop(x):
        return lax.fori_loop(0, 9, body, x)

    assert temporary_bytes(loop, ROWS) < ROWS.nbytes / 16
    expected = jax.jit(loop)(jax.device_put(ROWS, jax.devices("cpu")[0]))
    np.testing.assert_array_equal(jax.jit(loop)(ROWS), expected)


def test_cumsum_does_linear_work(device):
    x = np.ones(1 << 20, np.int32)
    compiled = jax.jit(jnp.cumsum).lower(x).compile()
    assert compiled.cost_analysis()["flops"] <= 2.01 * x.size  # Totals of blocks, and the scan.
    np.testing.assert_array_equal(compiled(x), np.arange(1, x.size + 1))


@pytest.mark.parametrize("shape", [(1 << 23,), (1 << 20, 3), (1_000_003,)])
def test_long_sums_stay_accurate(device, shape):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(jax.jit(lambda x: x.sum(0))(x), 0.1 * shape[0], rtol=2e-5)


@pytest.mark.parametrize("length", [100, 100_000])
def test_argmax_and_argmin_find_the_first_nan(device, length):
    x = np.zeros((200_000 // length, length), np.float32)
    x[:, [7, 32, 64, length - 3]] = np.nan
    np.testing.assert_array_equal(jax.jit(lambda x: (x.argmax(1), x.argmin(1)))(x), 7)


def test_argmax_finds_the_first_nan_in_a_program_that_grows_as_it_is_compiled(device):
    x = np.zeros(300, np.float32)
    x[[3, 8]] = np.nan
    assert jax.jit(lambda x, w: (x.argmax(), w + w, w * w))(x, np.ones(7, jnp.int4))[0] == 3


def test_a_reduction_counts_its_init_once(device):
    x = np.ones(100_000, np.float32)
    assert jax.jit(lambda x: lax.reduce(x, np.float32(5), lax.add, (0,)))(x) == 100_005


def test_results_do_not_depend_on_the_number_of_threads(python):
    code = """
        import hashlib, os
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(os.environ["CPUS"])])
        import jax, numpy as np
        x = np.random.default_rng(0).standard_normal((700, 600), np.float32)
        parts = jax.jit(lambda x: (x.sum(), x.sum(0), x.T @ x, jax.nn.softmax(x)))(x)
        print(hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest())
    """
    one, many = (python(code, JAX_PLATFORMS="tilecpu", CPUS=n).stdout for n in ("1", "64"))
    assert one == many


@pytest.mark.parametrize("engine", ["JIT", "EVALUATOR"])
def test_a_window_skips_its_padding(device, engine):
    def sums(x):
        return lax.reduce_window(x, np.float32(10), lax.add, (2,), (1,), [(1, 1)])

    result = jax.jit(sums, compiler_options={"engine": engine})(np.float32([1, 2]))
    np.testing.assert_array_equal(result, [11, 13, 12])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("fn", [lax.exp, lax.tanh, lax.abs, lambda z: z * z.conj() - z.T, jnp.sum])
def test_generated_complex_arithmetic_agrees_with_the_evaluator(device, fn, dtype):
    parts = [0.0, -0.0, 1.5, -2, 88.9, 3e30, np.inf, -np.inf, np.nan]
    if fn not in (lax.exp, lax.tanh, lax.abs):
        parts = parts[:4]
    z = np.array([[complex(re, im) for re in parts] for im in parts], dtype)
    with jax.enable_x64():
        got, expected = (
            np.asarray(jax.jit(fn, compiler_options={"engine": engine})(z))
            for engine in ("JIT", "EVALUATOR")
        )
    np.testing.assert_allclose(got.real, expected.real, rtol=1e-5)
    np.testing.assert_allclose(got.imag, expected.imag, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_division_keeps_its_limits(device, dtype):
    parts = [0.0, -0.0, 1.5, -2, 3e30, np.inf, -np.inf, np.nan]
    z = np.array([complex(re, im) for re in parts for im in parts], dtype)
    x, y = np.meshgrid(z, z)
    with jax.enable_x64():
        got, expected = (
            np.asarray(jax.jit(lax.div, compiler_options={"engine": engine})(x, y))
            for engine in ("JIT", "EVALUATOR")
        )
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(got), part(expected), rtol=1e-6, atol=1e-35)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32])
def test_integers_are_divided_exactly_in_vectors(device, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = np.array([least, least + 1, -1, 0, 1, 2, 3, most // 3, most - 1, most]).astype(dtype)
    drawn = np.random.default_rng(0).integers(least, most, 54, dtype)
    x, y = np.meshgrid(*[np.concatenate([edges, drawn])] * 2)
    for fn in (lax.div, lax.rem):
        got, expected = (
            jax.jit(fn, compiler_options={"engine": engine})(x, y)
            for engine in ("JIT", "EVALUATOR")
        )
        np.testing.assert_array_equal(got, expected)


def test_a_product_of_booleans(device):
    graph = np.random.default_rng(0).random((70, 70)) < 0.1
    np.testing.assert_array_equal(jnp.matmul(graph, graph), graph @ graph, strict=True)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pads_of_pads(device, mode):
    x = np.arange(50 * 70, dtype=np.float32).reshape(50, 70)
    np.testing.assert_array_equal(jnp.pad(x, (3, 9), mode), np.pad(x, (3, 9), mode))


def shift_rows(z, rows):
    return lax.fori_loop(1, len(z), lambda i, z: z.at[i].set(z[i - 1] * 1j + z[i]), z)


@pytest.mark.beside_xla
@pytest.mark.parametrize(
    "fn",
    [
        lambda z, rows: z[rows],
        lambda z, rows: (rows + 1, z.T[:, rows + 1]),
        lambda z, rows: z.at[rows].add(z[:5] * z[1:6]),
        lambda z, rows: z.at[rows[1:], 2].set(2j),
        lambda z, rows: z.at[rows].multiply(2j),
        lambda z, rows: lax.dynamic_update_slice(z, z[:2, :3].conj(), (rows[0], rows[2])),
        lambda z, rows: (jnp.cumsum(z, 1), z == z[0], z != 0),
        lambda z, rows: z.reshape(-1, 3, 3) @ z.reshape(-1, 3, 3),
        shift_rows,
    ],
)
def test_complex_arrays_are_indexed_and_multiplied_in_generated_code(device, fn):
    z = np.random.default_rng(0).integers(-2, 3, (7, 18)).astype(np.float32).view(np.complex64)
    rows = np.int32([3, 3, -1, 0, 99])
    got = jax.jit(fn, compiler_options={"engine": "JIT"})(z, rows)
    with jax.default_device(jax.devices("cpu")[0]):
        jax.tree.map(np.testing.assert_array_equal, got, jax.jit(fn)(z, rows))


def strongest_column(z, i):
    return jnp.angle(z[:, jnp.argmax(abs(z).sum(0))])


def recur_over_columns(z, i):
    return lax.fori_loop(1, 4, lambda j, z: z.at[:, j].set(z[:, j - 1] * 1j + z[:, i]), z)


@pytest.mark.beside_xla
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "fn",
    [
        lambda z, i: z[:, i] * 2,
        lambda z, i: (z * 1j).reshape(-1, 8, 16)[:, i].conj(),
        lambda z, i: z[:, i, None] * z + z.real[:, i],
        lambda z, i: jnp.cumsum(z.real, 1).reshape(-1, 2, 64).view(z.dtype)[:, i] * 2,
        strongest_column,
        recur_over_columns,
    ],
)
def test_kernels_on_the_same_rows_may_read_each_other_through_reshapes(device, fn, dtype):
    z = np.random.default_rng(0).integers(-2, 3, (128, 128, 2)) @ [1, 1j]
    with jax.enable_x64():
        got = jax.jit(fn)(z.astype(dtype), 1)
        with jax.default_device(jax.devices("cpu")[0]):
            np.testing.assert_allclose(got, jax.jit(fn)(z.astype(dtype), 1), rtol=1e-6)


@pytest.mark.parametrize(
    "spec", ["ik,kj->ij", "ki,kj->ij", "jk,ki->ji", "kj,ik->ji", "bik,kbj->bij"]
)
def test_long_and_narrow_products(device, dumps, spec):
    sizes = {"b": 2, "i": 70, "j": 3, "k": 1001}
    rng = np.random.default_rng(0)
    operands = [
        rng.integers(-4, 5, [sizes[letter] for letter in letters]).astype(np.float32)
        for letters in spec.split("->")[0].split(",")
    ]
    result = jax.jit(lambda x, y: jnp.einsum(spec, x, y))(*operands)
    np.testing.assert_array_equal(result, np.einsum(spec, *operands))
    assert "dot_general" not in re.sub(
        r"loc\(.*", "", dumps(functools.partial(jnp.einsum, spec), *operands)["fuse"]
    )


def test_slices_of_strided_slices(device):
    x = np.arange(40 * 50, dtype=np.float32).reshape(40, 50)

    def parts(x, cut):
        outer = cut(x, (3, 1), (39, 50), (2, 3))
        return cut(outer, (1, 2), (17, 16), (5, 2)), cut(outer, (17, 0), (18, 17), (9, 1))

    expected = parts(x, lambda x, *bounds: x[tuple(map(slice, *bounds))])
    jax.tree.map(np.testing.assert_array_equal, jax.jit(lambda x: parts(x, lax.slice))(x), expected)


def test_a_chain_of_views_too_long_for_one_kernel(device):
    def fn(x):
        total = 0
        for _ in range(30):
            x = x.reshape(-1, 4)[1:].reshape(-1)
            total = total + x[:999]
        return total, x

    x = np.arange(4096, dtype=np.float32)
    jax.tree.map(np.testing.assert_array_equal, jax.jit(fn)(x), fn(x))


def test_a_wide_scatter_with_many_collisions(device, dumps):
    segments = np.arange(4096) * 7 % 61 - 1
    rows = ROWS.reshape(4096, 64)
    expected = np.zeros((59, 64), np.float32)
    inside = (segments >= 0) & (segments < 59)
    np.add.at(expected, segments[inside], rows[inside])
    sums = functools.partial(jax.ops.segment_sum, num_segments=59)
    np.testing.assert_array_equal(jax.jit(sums)(rows, segments), expected)
    kernels = dumps(sums, rows, segments)["loops"].split("kernel_")
    (scatter,) = (kernel for kernel in kernels if " if v" in kernel)
    assert "tasks: 1," not in scatter


@pytest.mark.parametrize("rows", [512, 1009, 600])
def test_a_softmax_keeps_no_whole_array_but_its_result(tilecpu, rows):
    x = np.resize(ROWS, (rows, 500))
    assert temporary_bytes(lambda x: jax.nn.softmax(x).max(1), x) < x.nbytes / 16
    expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    np.testing.assert_allclose(jax.jit(jax.nn.softmax, donate_argnums=0)(x), expected, rtol=1e-5)


def test_steps_that_differ_only_in_constants_share_their_code(tilecpu):
    def unrolled(steps, xp=jnp):
        def fn(x):
            for step in range(steps):
                x = xp.sin(x * (1 + step / 64)) - x.mean(0) / (step + 3)
            return x

        return fn

    few, many = (jax.jit(unrolled(steps)).lower(ROWS).compile() for steps in (5, 20))
    sizes = [each.memory_analysis().generated_code_size_in_bytes for each in (few, many)]
    assert sizes[1] < 2 * sizes[0]
    np.testing.assert_allclose(few(ROWS), unrolled(5, np)(ROWS), atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "length"), [(np.int8, 1024), (np.int8, 1025), (np.uint8, 300), (np.int16, 70)]
)
def test_large_products_of_narrow_integers_are_exact(device, dtype, length):
    info = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(info.min, info.max, (64, length), dtype, endpoint=True)
    x[0] = max(info.min, info.max, key=abs)
    x[1, 1:], x[1, 0] = x[0, 1:], 1
    exact = x.astype(np.int64) @ x.T.astype(np.int64)
    for result in (np.int32, dtype):
        got = jnp.matmul(x, x.T, preferred_element_type=result)
        np.testing.assert_array_equal(got, exact.astype(result))


@pytest.mark.beside_xla
@pytest.mark.parametrize("trips", [4, 7])
def test_stencils_whose_arrays_take_turns(device, dumps, trips):
    def leapfrog(_, state):
        u, before = state
        return before.at[1:-1].add(u[2:] - u[:-2, ::-1]), u

    def fn(x):
        rolled = lax.fori_loop(0, trips, lambda i, u: (jnp.roll(u, 1, (0, 1)) + i * u) % 5, x)
        return lax.fori_loop(0, trips, leapfrog, (x, rolled))

    expected = jax.jit(fn)(jax.device_put(ROWS, jax.devices("cpu")[0]))
    np.testing.assert_array_equal(jax.jit(fn)(ROWS), expected)
    assert dumps(fn, ROWS)["alternate-carries"].count(f'trip_count = "{trips // 2}"') == 2


@pytest.mark.parametrize("subscripts", ["ik,kj->ij", "ik,jk->ij"])
def test_a_loop_multiplies_a_few_rows_by_the_same_weights(device, dumps, subscripts):
    def fn(weights):
        return lax.map(lambda rows: jnp.einsum(subscripts, rows, weights), ROWS.reshape(64, 8, -1))

    weights = ROWS % 3 + np.eye(512, k=5, dtype=np.float32)
    expected = np.einsum(subscripts, ROWS, weights, optimize=True)
    np.testing.assert_array_equal(jax.jit(fn)(weights).reshape(512, 512), expected)
    assert "tensor<8x512x64xf32>" in dumps(fn, weights)["pack-loop-weights"]


@pytest.mark.parametrize("width", [3, 8, 16])
def test_a_recomputed_value_equals_its_own_maximum(device, width):
    def fn(a, s, t):
        m = a * s
        x = m + t
        return m.sum(1), x.argmax(1), (x == x.max(1, keepdims=True)).sum(1)

    a = np.random.default_rng(0).standard_normal((2000, width), np.float32)
    _, places, counts = jax.jit(fn)(a, a[0], a[1])
    np.testing.assert_array_equal(places, (a * a[0] + a[1]).argmax(1))
    np.testing.assert_array_equal(counts, 1)


@pytest.mark.parametrize("size", [2, 3, 8, 9, 10])
def test_a_loop_that_assembles_tiny_arrays(device, dumps, size):
    def step(xp, state, matrix):
        turned = xp.stack([state[-1], *(state[i] + i for i in range(size - 1))])
        return (matrix @ turned + xp.concatenate([state[:1], turned[:1]]).max()) % 17

    start = np.arange(size, dtype=np.float32)
    matrix = ROWS[:size, :size]
    expected = start
    for _ in range(20):
        expected = step(np, expected, matrix)
    loop = jax.jit(lambda x, m: lax.fori_loop(0, 20, lambda _, x: step(jnp, x, m), x))
    np.testing.assert_array_equal(loop(start, matrix), expected)
    assert "for i0 < 2, unrolled" in dumps(loop, start, matrix)["loops"]  # And not in two lanes.
