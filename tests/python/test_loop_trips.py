"""A loop's trip costs what it changes, however large the arrays that it carries."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

TRIPS = 40


def looped(step):
    return lambda x, n: lax.fori_loop(0, TRIPS, lambda i, x: step(x, i, i % 7 < n), x)


def under_vmap(step):
    """Each lane stops at a trip of its own."""

    def lane(x, n):
        def body(s):
            return (s[0] + 1, step(s[1], s[0], s[0] % 3 > 0))

        return lax.while_loop(lambda s: s[0] < n, body, (0, x))[1]

    def run(x, n):
        lanes = x.reshape(4, -1, x.shape[1])
        return jax.vmap(lane)(lanes, n + jnp.arange(4) * 9).reshape(x.shape)

    return run


def guarded_row(x, i, ok):
    return jnp.where(ok, x.at[i].set(x[i - 1] + 1), x)


def guarded_slice(x, i, ok):
    return jnp.where(ok, x, lax.dynamic_update_slice(x, x[i + 5, None, :3] + 1, (i, i)))


def guarded_colliding_sums(x, i, ok):
    return jnp.where(ok, x.at[jnp.array([i, 3, i, 10**6])].add(x[i + 1]), x)


def guard_for_each_column(x, i, ok):
    return jnp.where(jnp.arange(x.shape[1]) % 3 == ok, x.at[i].max(x[i + 1]), x)


def either_of_two_updates(x, i, ok):
    return jnp.where(ok, x.at[i].set(x[i + 1]), x.at[i + 2, 1].add(1))


def update_that_reads_an_update(x, i, ok):
    y = x.at[i].add(1)
    return jnp.where(ok, y.at[i + 1].set(y[i] - y[i + 1]), x)


def update_under_cond(x, i, ok):
    return lax.cond(ok, lambda: x.at[i].set(x[i + 1] + 1), lambda: x)


def updates_under_switch(x, i, ok):
    branches = [lambda: x, lambda: x.at[i].add(1), lambda: x.at[i + 1].set(x[i])]
    return lax.switch(i % 2 + ok, branches)


def guarded_pytree(x, i, ok):
    old = {"log": x, "count": i}
    new = {"log": x.at[i, 2].set(i + 0.5), "count": i + 1}
    kept = jax.tree.map(lambda a, b: jnp.where(ok, a, b), new, old)
    return kept["log"].at[kept["count"], 0].add(1)


def guarded_inner_loop(x, i, ok):
    def body(s):
        return (s[0] + 1, s[1].at[i + s[0]].add(s[0] + 1.0))

    return jnp.where(ok, lax.while_loop(lambda s: s[0] < i % 4, body, (0, x))[1], x)


def one_hot_row(x, i, ok):
    return jnp.where((jnp.arange(len(x)) == i * 2 - 5)[:, None], x + ok, x)


STEPS = [
    guarded_row,
    guarded_slice,
    guarded_colliding_sums,
    guard_for_each_column,
    either_of_two_updates,
    update_that_reads_an_update,
    update_under_cond,
    updates_under_switch,
    guarded_pytree,
    guarded_inner_loop,
    one_hot_row,
]


def rows(count):
    return np.arange(count * 16, dtype=np.float32).reshape(count, 16) % 5


@pytest.mark.parametrize("loop", [looped, under_vmap])
@pytest.mark.parametrize("step", STEPS)
def test_a_trip_neither_copies_nor_passes_over_its_carry(step, loop):
    fn = jax.jit(loop(step), donate_argnums=0)
    with jax.default_device(jax.devices("tilecpu")[0]):
        small, large = (fn.lower(rows(count), 4).compile() for count in (400, 4000))
        plain = fn.lower(rows(400), 4).compile({"engine": "EVALUATOR"})
        np.testing.assert_array_equal(small(rows(400), 4), plain(rows(400), 4))
    growth = large.cost_analysis()["bytes accessed"] - small.cost_analysis()["bytes accessed"]
    assert growth < rows(400).nbytes
    assert large.memory_analysis().temp_size_in_bytes < rows(400).nbytes


def test_a_pytree_that_seldom_changes_is_kept_by_a_branch():
    def fn(state, xs):
        def step(state, x):
            mean = 0.9 * state["mean"] + x
            new = {"mean": mean, "weights": state["weights"] - 0.5 * mean}
            return jax.tree.map(lambda a, b: jnp.where(x > 3, a, b), new, state), None

        return lax.scan(step, state, xs)[0]

    args = {"mean": rows(400), "weights": rows(400)}, rows(2).ravel()
    with jax.default_device(jax.devices("tilecpu")[0]):
        compiled = jax.jit(fn).lower(*args).compile()
        plain = jax.jit(fn).lower(*args).compile({"engine": "EVALUATOR"})
        for name, got in compiled(*args).items():
            np.testing.assert_allclose(got, plain(*args)[name], rtol=1e-5)
    assert " conditional(" in compiled.as_text()
    assert not re.search(r"f32\[400,16\]\S* select\(", compiled.as_text())


@pytest.mark.parametrize(("width", "scatters"), [(4, False), (64, True)])
def test_one_hot_columns_become_a_scatter_only_in_long_rows(width, scatters):
    def fn(x, at):
        def step(i, x):
            return jnp.where(jnp.arange(width) == (at + i)[:, None], x * 0.5, x)

        return lax.fori_loop(0, 3, step, x)

    with jax.default_device(jax.devices("tilecpu")[0]):
        lowered = jax.jit(fn).lower(np.ones((500, width), np.float32), np.zeros(500, np.int32))
    assert ("scatter" in lowered.compile().as_text()) == scatters


TINY_UPDATES = {
    "add": lambda x, i: x.at[i].add(x[0] + 1),
    "element": lambda x, i: x.at[i, i - 1].set(x.sum()),
    "column": lambda x, i: x.at[:, i].multiply(x[:, 0] / 4),
    "clamped": lambda x, i: lax.dynamic_update_slice(x, x[:1] + 1, (i, i)),
}


@pytest.mark.parametrize("name", TINY_UPDATES)
def test_a_tiny_array_is_updated_by_a_select(name):
    def fn(x, places):
        def step(x, i):
            return (TINY_UPDATES[name](x, i) - x[::-1] / 2, None)

        return lax.scan(step, x, places)[0]

    args = np.arange(12, dtype=np.float32).reshape(4, 3), np.int32([1, 3, -9, 0, 4, 2, -1, 99])
    with jax.default_device(jax.devices("tilecpu")[0]):
        compiled = jax.jit(fn).lower(*args).compile()
        plain = jax.jit(fn).lower(*args).compile({"engine": "EVALUATOR"})
        np.testing.assert_allclose(compiled(*args), plain(*args), rtol=1e-5)
    assert not re.search(r" (scatter|dynamic-update-slice)\(", compiled.as_text())


def test_a_small_matrix_is_transposed_before_its_loop():
    def fn(w, x):
        return lax.fori_loop(0, 20, lambda _, x: jnp.tanh(w @ x)[:9], x)

    args = np.sin(np.arange(17 * 9, dtype=np.float32)).reshape(17, 9) / 9, np.ones(9, np.float32)
    with jax.default_device(jax.devices("tilecpu")[0]):
        compiled = jax.jit(fn).lower(*args).compile()
        plain = jax.jit(fn).lower(*args).compile({"engine": "EVALUATOR"})
        np.testing.assert_allclose(compiled(*args), plain(*args), rtol=1e-3)
    assert "f32[9,17]" in compiled.as_text()


def test_a_matrix_that_a_loop_only_reads_is_factored_once(tmp_path):
    def steps(a, x):
        return lax.fori_loop(0, 5, lambda _, x: jnp.linalg.solve(a, x), x)

    a, x = 2 * np.eye(50, dtype=np.float32)[::-1], np.arange(50, dtype=np.float32)
    args = jax.device_put((a, x), jax.devices("tilecpu")[0])
    result = jax.jit(steps, compiler_options={"dump_directory": str(tmp_path)})(*args)
    np.testing.assert_array_equal(result, x[::-1] / 32)
    optimised = next(tmp_path.glob("*/*-fuse.mlir")).read_text()
    assert optimised.index("tilerun.lu") < optimised.index("stablehlo.while")


def test_a_long_loop_calls_kernels_of_other_modules(tmp_path):
    def step(_, x):
        for i in range(150):
            x = jnp.roll(x, i % 5 + 1) * 0.5 + x[::-1] * (x[i] > 2) * 0.5 + i % 3
        return x

    with jax.default_device(jax.devices("tilecpu")[0]):
        lowered = jax.jit(lambda x: lax.fori_loop(0, 3, step, x)).lower(rows(32).ravel())
        compiled = lowered.compile({"dump_directory": str(tmp_path)})
        plain = lowered.compile({"engine": "EVALUATOR"})
        np.testing.assert_allclose(compiled(rows(32).ravel()), plain(rows(32).ravel()), rtol=1e-5)
    assert "call void @kernel_" in next(tmp_path.glob("*/*code.ll")).read_text()


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_places_that_never_change_keep_their_rules_for_the_edges(dtype):
    def fn(x, places):
        def step(_, x):
            read = x.at[*places].get(mode="clip")
            return x.at[*places].add(read / 2, mode="drop").at[*places[::-1]].max(read, mode="drop")

        return lax.fori_loop(0, 3, step, x)

    args = rows(9), np.random.default_rng(0).integers(-20, 20, (2, 5, 30)).astype(dtype)
    with jax.default_device(jax.devices("tilecpu")[0]):
        lowered = jax.jit(fn).lower(*args)
        plain = lowered.compile({"engine": "EVALUATOR"})
        np.testing.assert_allclose(lowered.compile()(*args), plain(*args), rtol=1e-6)
