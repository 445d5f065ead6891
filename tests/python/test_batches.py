"""Loops over a batch: threads take blocks of it, and tiny members each get a lane."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


@pytest.fixture(autouse=True)
def on_tilecpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def changes(tmp_path, fn, *args):
    """Checks the results, and returns which of the two passes changed the program."""
    lowered = jax.jit(fn).lower(*args)
    got = lowered.compile({"dump_directory": str(tmp_path)})(*args)
    want = lowered.compile({"engine": "EVALUATOR"})(*args)
    for x, y in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(x, y, rtol=2e-4, atol=2e-4)
    stages = sorted(tmp_path.glob("*/*.mlir"))
    return {
        name
        for before, after in itertools.pairwise(stages)
        for name in ("split-batches", "put-batches-last")
        if name in after.name and before.read_text() != after.read_text()
    }


def settle(x):
    return 0.5 * jnp.sin(x) + 0.3 * jnp.cos(2 * x) + 0.1 * jnp.tanh(x)


def repeated(step, trips=12):
    return lambda x: lax.fori_loop(0, trips, lambda i, x: step(settle(x), i), x)


def picked(x):
    return (abs(x[0, 0]) * 1e-9).astype(int) + (x[0, 1] > 9)


WEIGHTS = normal(3, 3) / 3
STEPS = {
    "products": lambda x, i: 0.2 * x @ x.T + WEIGHTS @ x + jnp.outer(x[0], x[:, 1]),
    "cross": lambda x, i: jnp.stack([jnp.cross(x[0], x[1]), x[2], x[0, ::-1]], axis=1),
    "folds": lambda x, i: x / (1 + abs(x).sum(0)) + x.max(1) * 0.1 + 0.1 * jnp.cumsum(x, 0),
    "padding": lambda x, i: jnp.pad(x[:2, 1:], ((1, 0), (0, 1))) + x.reshape(9)[::-1].reshape(3, 3),
    "one_row": lambda x, i: lax.dynamic_update_slice(x, x[i % 3, None, :2], (i % 2, 1)) + x[0],
    "known_rows": lambda x, i: x.at[jnp.array([2, 0, 2])].add(x[:, jnp.array([1, 1, 0])] / 4),
    "own_rows": lambda x, i: x.at[picked(x) + i % 3].set(x[:, picked(x)]) @ x / 3,
    "iota": lambda x, i: jnp.tril(x) + jnp.arange(3) * x[1],
    "library": lambda x, i: jnp.linalg.solve(x @ x.T + 3 * jnp.eye(3), x @ x @ x) @ x @ x,
    "branches": lambda x, i: lax.cond(i % 2 == 0, lambda: x.T * x[0], lambda: x @ x / 2),
}


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", STEPS)
def test_members_are_split_and_take_lanes(tmp_path, name, axis):
    x = np.moveaxis(normal(403, 3, 3), 0, axis)
    done = changes(tmp_path, jax.vmap(repeated(STEPS[name], 30), axis, axis), x)
    assert "split-batches" in done


@pytest.mark.parametrize("name", STEPS)
def test_members_that_meet_take_lanes_but_stay_together(tmp_path, name):
    def step(x, i):
        for _ in range(4):
            x = jax.vmap(lambda x: x @ x.T / 16 + x[0] / 2)(x)
        return jax.vmap(STEPS[name], (0, None))(x, i) - x.mean(0)

    assert changes(tmp_path, repeated(step), normal(64, 3, 3)) == {"put-batches-last"}


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: jnp.roll(x, 1, 0),
        lambda x: x[::-1],
        lambda x: x + x[3],
        lambda x: jnp.cumsum(x, 0) / 500,
        lambda x: x.at[jnp.array([7, 300, 8])].add(1),
        lambda x: x[np.random.default_rng(0).permutation(512)],
        lambda x: x.reshape(4, 512).T,
        lambda x: lax.cond((x > 0.65).any(), lambda: x, lambda: -x),
    ],
)
def test_no_way_of_meeting_is_missed(tmp_path, mix):
    assert "split-batches" not in changes(
        tmp_path, repeated(lambda x, i: mix(x), 60), normal(512, 4)
    )


def test_each_block_stops_when_its_members_have(tmp_path):
    def member(x, count):
        def step(s):
            return (s[0] + 1, settle(s[1]) + s[0] / 50)

        return lax.while_loop(lambda s: s[0] < count, step, (0, x))

    counts = np.arange(1500, dtype=np.int32) // 100
    assert "split-batches" in changes(tmp_path, jax.vmap(member), normal(1500, 16), counts)


def test_a_loop_that_works_on_while_any_member_does_stays_whole(tmp_path):
    def fn(x, counts):
        def step(s):
            return (s[0] - 1, settle(s[1]) + s[0][:, None] / 50)

        return lax.while_loop(lambda s: (s[0] > 0).any(), step, (counts, x))

    counts = np.arange(6000, dtype=np.int32) // 400
    assert "split-batches" not in changes(tmp_path, fn, normal(6000, 4), counts)


def test_blocks_keep_random_numbers_histories_and_shared_carries(tmp_path):
    def fn(x, drifts):
        def step(state, drift):
            key, x = state
            key, draw = jax.random.split(key)
            x = settle(x) + drift + jax.random.uniform(draw, x.shape) + np.arange(len(x)) % 3
            return (key, x), x

        (key, _), paths = lax.scan(step, (jax.random.key(0), x), drifts)
        return jax.random.key_data(key), paths

    assert "split-batches" in changes(tmp_path, fn, normal(2001), normal(20, 2001))


@pytest.mark.parametrize("shape", [(1 << 19,), (1 << 17, 3), (3, 1 << 17)])
def test_a_loop_may_hold_a_scan_that_goes_in_blocks(shape):
    def step(x, xp):
        return xp.cumsum(x, int(np.argmax(shape))) % 7

    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape) % 5
    got = lax.fori_loop(0, 2, lambda _, x: step(x, jnp), x)
    np.testing.assert_array_equal(got, step(step(x, np), np))


def test_the_blocks_of_a_scan_take_the_batch_last_too(tmp_path):
    def step(_, x):
        for _ in range(4):
            x = (x[..., ::-1] * x[..., :1] + x.sum(2, keepdims=True)) % 11
        return (jnp.cumsum(x, 0) + x[:, :1]) % 7

    x = np.random.default_rng(0).integers(0, 7, (6000, 16, 3), np.int32)
    assert changes(tmp_path, lambda x: lax.fori_loop(0, 3, step, x), x) == {"put-batches-last"}


def test_carries_that_nothing_needs_cost_nothing():
    def fn(x):
        def step(s):
            i, x, unused = s
            inner = lax.while_loop(lambda y: y.sum() < 1e6, lambda y: jnp.cosh(y) + y, unused)
            x, unused = lax.cond(i % 2 == 0, lambda: (x + 1, inner), lambda: (2 * x, -inner))
            return i + 1, x, unused

        return lax.while_loop(lambda s: s[0] < 4, step, (0, x, x))[1]

    compiled = jax.jit(fn).lower(normal(5)).compile()
    np.testing.assert_allclose(compiled(normal(5)), 4 * normal(5) + 6, rtol=1e-6)
    assert compiled.as_text().count(" while(") == 1
