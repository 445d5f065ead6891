"""Attention, and other large products that are folded again, never hold their scores."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)
# It runs the program as it is written.
PLAINLY = {"engine": "EVALUATOR"}


@pytest.fixture(autouse=True)
def on_tilecpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def noise(*shape):
    return RNG.standard_normal(shape, dtype=np.float32)


def qkv(rows=1100, columns=1100, heads=2, key_heads=2, width=16):
    return noise(1, rows, heads, width), *(noise(1, columns, key_heads, width) for _ in "kv")


def causal(rows, columns):
    return jnp.arange(rows)[:, None] >= jnp.arange(columns)


def written_out(q, k, v, weigh):
    return jnp.einsum("bhqk,bkhd->bqhd", weigh(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4), v)


def by_hand(s):
    """The maximum's gradient finds its place by comparing with scores that were computed again."""
    e = jnp.exp(s - s.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def masked(fill):
    return lambda s: jax.nn.softmax(jnp.where(causal(*s.shape[-2:]), s, fill))


def added(s):
    return jax.nn.softmax(s + jnp.where(causal(*s.shape[-2:]), 0, -jnp.inf))


def dropped(s):
    keeps = (jnp.arange(s.shape[-2])[:, None] * 7 + jnp.arange(s.shape[-1])) % 5 > 0
    return jnp.where(keeps, masked(-1e9)(s) / 0.8, 0)


def heads_in_the_batch(q, k, v):
    q, k, v = (jnp.tile(x[0].swapaxes(0, 1), (2, 1, 1)) for x in (q, k, v))
    s = (q @ k.swapaxes(1, 2)).reshape(2, -1, q.shape[1], k.shape[1]) / 4
    p = jax.nn.softmax(s + jnp.arange(2.0)[:, None, None, None] * jnp.sin(jnp.arange(k.shape[1])))
    return p.reshape(len(q), *p.shape[2:]) @ v


def keys_first(q, k, v):
    p = jax.nn.softmax(jnp.einsum("bkhd,bqhd->bhkq", k, q) / 4, axis=2)
    return jnp.einsum("bhkq,bkhd->bqhd", p, v)


attend = jax.nn.dot_product_attention
FORMS = {
    "plain": attend,
    "causal": functools.partial(attend, is_causal=True),
    "window": functools.partial(attend, local_window_size=(100, 30)),
    "lengths": lambda *a: attend(*a, key_value_seq_lengths=jnp.array([300])),
    "by hand": functools.partial(written_out, weigh=by_hand),
    "-1e9": functools.partial(written_out, weigh=masked(-1e9)),
    "added": functools.partial(written_out, weigh=added),
    "capped": functools.partial(written_out, weigh=lambda s: masked(-jnp.inf)(5 * jnp.tanh(s / 5))),
    "dropout": functools.partial(written_out, weigh=dropped),
    "heads in the batch": heads_in_the_batch,
    "keys first": keys_first,
}
SKIPPING = {"causal", "window", "lengths", "-1e9", "added", "capped", "dropout"}


def with_gradients(fn):
    def both(*args):
        out, back = jax.vjp(fn, *args)
        # A running sum needs all rows, as the layers after an attention would.
        return out, back(jnp.sin(jnp.cumsum(out, 1)))

    return both


def check(fn, *args, tolerance=2e-5):
    """Compares with the program as it is written, and returns the executable."""
    compiled = jax.jit(fn).lower(*args).compile()
    expected = jax.jit(fn, compiler_options=PLAINLY)(*args)
    for got, wanted in zip(*map(jax.tree.leaves, (compiled(*args), expected)), strict=True):
        got, wanted = np.asarray(got, np.float32), np.asarray(wanted, np.float32)
        assert_allclose(got, wanted, atol=tolerance * np.abs(wanted[np.isfinite(wanted)]).max())
    return compiled


def temporary_bytes(fn, *args):
    return jax.jit(fn).lower(*args).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("form", FORMS)
def test_each_form_and_its_gradients(form):
    text = check(with_gradients(FORMS[form]), *qkv(), tolerance=2e-4).as_text()
    assert text.count(" conditional(") == (4 if form in SKIPPING else 0)


@pytest.mark.parametrize("form", FORMS)
def test_no_form_holds_its_scores(form):
    large = [jax.ShapeDtypeStruct((1, 8192, 2, 16), np.float32)] * 3
    assert temporary_bytes(with_gradients(FORMS[form]), *large) < 8192 * 8192 / 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_grouped_heads_and_a_prime_number_of_rows(dtype):
    args = [x.astype(jnp.dtype(dtype)) for x in qkv(541, 1100, heads=4, key_heads=2)]
    tolerance = 2e-4 if dtype == "float32" else 5e-2
    assert " while(" in check(with_gradients(FORMS["causal"]), *args, tolerance=tolerance).as_text()


@pytest.mark.parametrize("start", [0, 700, 1900])
def test_a_cache_is_read_as_far_as_it_is_filled(start):
    def fn(q, k, v, start):
        visible = jnp.arange(k.shape[1]) <= start + jnp.arange(q.shape[1])[:, None]
        return attend(q, k, v, mask=visible[None, None])

    assert " conditional(" in check(fn, *qkv(148, 2048), np.int32(start)).as_text()


def test_a_row_that_sees_nothing_weighs_all_columns_alike():
    mask = np.tril(np.ones((1100, 1100), bool))
    mask[3] = False
    check(lambda q, k, v, mask: attend(q, k, v, mask=mask[None, None]), *qkv(), mask)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_hidden_value_that_is_not_finite_still_spoils_its_column(value):
    q, k, v = qkv()
    v[0, -1, 0, 0] = value
    out = check(FORMS["causal"], q, k, v)(q, k, v)
    assert np.isnan(out[0, :-1, 0, 0]).all() and np.isfinite(out[0, :, 1]).all()


def test_scores_below_the_fill_make_the_hidden_columns_count():
    q, k, v = qkv()
    check(functools.partial(written_out, weigh=masked(-1e4)), q - 200, k + 200, v)


def test_a_bias_gets_its_gradient():
    fn = with_gradients(lambda q, k, v, bias: attend(q, k, v, bias, is_causal=True))
    assert " while(" in check(fn, *qkv(), noise(1, 2, 1100, 1100), tolerance=2e-4).as_text()


def test_layers_in_a_scan():
    def fn(x, k, v):
        return lax.scan(lambda x, _: (x + attend(x, k, v), None), x, length=3)[0]

    assert check(fn, *qkv(600, 600)).memory_analysis().temp_size_in_bytes < 600 * 600 * 4


def test_nearest_neighbours_and_sums_over_both_sides():
    def fn(x, y):
        distances = (x * x).sum(1)[:, None] - 2 * x @ y.T + (y * y).sum(1)
        return distances.argmin(1), distances.min(0), distances.sum()

    x, y = (RNG.integers(-1, 2, (n, 8)).astype(np.float32) for n in (900, 700))
    assert_array_equal(
        jax.jit(fn)(x, y)[0], ((x[:, None] - y) ** 2).sum(-1).argmin(1), strict=False
    )
    assert check(fn, x, y).memory_analysis().temp_size_in_bytes < 900 * 700 * 2


def test_effects_keep_their_order_around_the_blocks():
    seen = []

    def fn(q, k, v):
        p = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k))
        jax.debug.callback(lambda _: seen.append("maxima"), p.max(-1), ordered=True)
        v = jax.experimental.io_callback(lambda v: seen.append("v") or v, v, v, ordered=True)
        return jnp.einsum("bhqk,bkhd->bqhd", p, v)

    check(fn, *qkv())
    jax.effects_barrier()
    assert seen == ["maxima", "v"] * 2


@pytest.mark.parametrize("after_the_mask", [False, True])
def test_a_layer_that_mixes_the_columns_sees_the_hidden_ones(after_the_mask):
    def fn(x, a, b, visible, v):
        h = x @ a
        p = jax.nn.softmax(jnp.where(visible, h if after_the_mask else h + h @ b, -1e9))
        return (p + p @ b if after_the_mask else p) @ v

    weights = noise(16, 1024) / 4, noise(1024, 1024) / 32
    check(fn, noise(512, 16), *weights, np.arange(1024) < 100, noise(1024, 8))


def test_scores_that_are_kept_are_not_computed_a_second_time():
    def fn(q, left, right):
        left, right = (x.astype(jnp.float32).reshape(1024, 64) for x in (left, right))
        s = left @ right.T
        return jnp.where(s >= lax.top_k(s, 8)[0][:, -1:], q @ q.T, 0).sum(1)

    sides = [noise(1024, 4, 16).astype(jnp.bfloat16) for _ in "lr"]
    assert (jax.jit(fn)(np.full((1024, 16), 0.25, np.float32), *sides) >= 8).all()


def test_blocks_do_not_force_a_larger_gather_to_be_stored():
    def fn(q, k, table):
        offsets = jnp.clip(jnp.arange(len(q))[:, None] - jnp.arange(len(k)), -4, 4) + 4
        return jnp.einsum("qk,qkd->qd", jax.nn.softmax(q @ k.T), table[offsets])

    compiled = check(fn, noise(600, 16), noise(600, 16), noise(9, 16))
    assert compiled.memory_analysis().temp_size_in_bytes < 3 * 600 * 600 * 4


def test_a_padding_mask_is_added_to_a_causal_one():
    lowest = np.finfo(np.float32).min

    def fn(q, k, v, padding):
        hide = jnp.where(causal(1100, 1100), 0, lowest)
        return written_out(q, k, v, lambda s: jax.nn.softmax(s + hide + padding))

    check(fn, *qkv(), np.where(np.arange(1100) < 1095, 0, lowest).astype(np.float32))
