import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tilerun
from tilerun import HostEmbedding


def numbers(rows=4):
    return np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)


@pytest.mark.parametrize("indices", [2, [3, 0, 3], [[1], [2]], np.zeros(0, np.uint8)])
@pytest.mark.parametrize("table", [numbers(), np.arange(4, dtype=np.int8)])
def test_lookup(device, table, indices):
    with HostEmbedding(table) as embedding:
        rows = jax.jit(HostEmbedding.lookup)(embedding, np.array(indices))
    np.testing.assert_array_equal(rows, table[np.array(indices)], strict=True)


@pytest.mark.parametrize("accumulate", [False, True])
def test_updates_add_up(device, accumulate):
    @jax.jit
    def program(embedding):
        for _ in range(2):
            embedding.update(jnp.array([1, 1]), jnp.ones((2, 2)))
        before = embedding.lookup(1)
        embedding.notify()
        embedding.notify()
        return before, embedding.lookup(1)

    table = numbers()
    with HostEmbedding(table, accumulate=accumulate) as embedding:
        before, after = program(embedding)
    assert before.tolist() == ([2, 3] if accumulate else [6, 7])
    assert after.tolist() == table[1].tolist() == [6, 7]


def test_closing_applies_what_has_accumulated_unless_an_exception_closes(device):
    table = numbers()
    with HostEmbedding(table, accumulate=True) as embedding:
        embedding.update(0, jnp.ones(2))
        assert embedding.lookup(0).tolist() == [0, 1]
    with pytest.raises(KeyError), HostEmbedding(table, accumulate=True) as embedding:
        embedding.update(0, jnp.ones(2))
        raise KeyError(embedding.lookup(0).tolist())
    assert table[0].tolist() == [1, 2]


def test_64_bits(device):
    table = np.ones((2, 1))
    with jax.enable_x64(), HostEmbedding(table) as embedding:
        embedding.update(np.array([1]), [[2**-40]])
        with pytest.raises(jax.errors.JaxRuntimeError, match="index 4294967296 is"):
            embedding.lookup(np.array([2**32])).block_until_ready()
    assert table.tolist() == [[1], [1 + 2**-40]]


def test_vmap(device):
    table = numbers()
    with HostEmbedding(table) as embedding:
        jax.vmap(lambda i: embedding.update(i, jnp.ones(2)))(jnp.array([0, 2]))
        assert jax.vmap(embedding.lookup)(jnp.array([2, 1])).tolist() == [[5, 6], [2, 3]]


def test_grad_of_a_loop_sees_each_update(device):
    def loss(w):
        def step(total, _):
            row = embedding.lookup(0)
            embedding.update(0, w * jnp.ones(2))
            return total + w * row[0], None

        return lax.scan(step, 0.0, length=3)[0]

    with HostEmbedding(numbers()) as embedding:
        assert jax.jit(jax.grad(loss))(1.0) == 0 + 1 + 2


def test_an_update_in_the_backward_pass(device):
    @jax.custom_vjp
    def scaled(w, index):
        return w * embedding.lookup(index)

    def backward(saved, cotangent):
        w, index = saved
        embedding.update(index, -w * cotangent)
        return cotangent, None

    scaled.defvjp(lambda w, index: (scaled(w, index), (w, index)), backward)
    table = numbers()
    with HostEmbedding(table) as embedding:
        jax.jit(jax.grad(lambda w: scaled(w, 1).sum()))(jnp.array([1.0, 2.0]))
    assert table[1].tolist() == [1, 1]


def test_training_a_table_larger_than_the_device(small_sim):
    @jax.jit
    def step(embedding, indices):
        gradient = jax.grad(lambda rows: jnp.sum((rows - 3) ** 2))(embedding.lookup(indices))
        embedding.update(indices, -0.5 * gradient)

    table = np.zeros((100_000, 16), np.float32)
    indices = jnp.array([5, 99_999])
    jnp.negative(np.ones(2)).delete()  # A swap takes what other tests have left.
    before = tilerun.link_stats(small_sim)
    with HostEmbedding(table) as embedding:
        step(embedding, indices)
    assert table.nbytes > small_sim.memory_stats()["bytes_limit"]
    assert table.sum() == table[[5, 99_999]].sum() == 2 * 16 * 3
    assert (tilerun.link_stats(small_sim) - before).bytes_to_host == 2 * 8 + 2 * 64


@pytest.mark.parametrize("index", [-1, 4, 2**32])
def test_indices_are_checked(device, index):
    with HostEmbedding(numbers()) as embedding:
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"OUT_OF_RANGE.*has 4 rows"):
            embedding.lookup(np.array([0, index])).block_until_ready()
        assert embedding.lookup(0).tolist() == [0, 1]


def test_bad_arguments(device):
    table = numbers()
    table.flags.writeable = False
    with HostEmbedding(table) as embedding:
        with pytest.raises(TypeError, match="must be integers"):
            embedding.lookup(0.5)
        with pytest.raises(ValueError, match=r"shape \(2,\)"):
            embedding.update(0, jnp.ones(3))
        with pytest.raises(jax.errors.JaxRuntimeError, match="read-only"):
            jax.jit(lambda: (embedding.update(0, jnp.ones(2)), 1)[1])().block_until_ready()
        assert embedding.lookup(0).tolist() == [0, 1]
    with pytest.raises(ValueError, match="contiguous"):
        HostEmbedding(table.T)
    with pytest.raises(TypeError, match="JAX would use float32"):
        HostEmbedding(np.ones(2))
