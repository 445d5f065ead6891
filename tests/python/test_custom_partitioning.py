"""Functions whose work on shards the user supplies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental.custom_partitioning import custom_partitioning
from numpy.testing import assert_array_equal

X = np.arange(36, dtype=np.float32).reshape(6, 6)


@pytest.fixture
def put(platform):
    mesh = jax.sharding.Mesh(jax.devices(platform), "x")
    return lambda array, *spec: jax.device_put(array, jax.NamedSharding(mesh, P(*spec)))


def row_wise(on_shard):
    """The identity as a whole, and `on_shard` on shards."""

    def partition(mesh, arguments, result):
        return mesh, on_shard, result.sharding, (arguments[0].sharding,)

    function = custom_partitioning(lambda x: x)
    function.def_partition(partition, sharding_rule="i j -> i j")
    return function


def test_each_device_runs_the_function_for_shards(put):
    marked = row_wise(lambda x: x * 0 + 10 * len(x) + lax.axis_index("x"))
    result = jax.jit(lambda x: marked(x + 1) + 1)(put(X, "x"))
    assert result.sharding.spec == P("x")
    assert_array_equal(result[:, 0], [21, 21, 22, 22, 23, 23])


def test_the_cache_tells_two_functions_for_shards_apart(put):
    for factor in (2, 3):
        scale = row_wise(lambda x, factor=factor: x * factor)
        looped = jax.jit(
            lambda x, scale=scale: lax.fori_loop(0, 2, lambda _, x: scale(x), x),
            compiler_options={"engine": "JIT"},
        )
        assert_array_equal(looped(put(X, None, "x")), X * factor**2)


def test_it_may_choose_other_shardings_and_use_collectives(put):
    def partition(mesh, arguments, results):
        assert arguments[0].sharding.spec == P("x", None)
        whole, rows, columns = (jax.NamedSharding(mesh, s) for s in (P(), P("x"), P(None, "x")))
        return mesh, lambda a, b: (lax.psum(a @ b, "x"), b + 1), (whole, rows), (columns, rows)

    product = custom_partitioning(lambda a, b: (a @ b, b + 1))
    product.def_partition(partition, sharding_rule="i k, k j -> i j, k j")
    results = jax.jit(product)(put(X, "x"), put(X.T))
    assert_array_equal(results, (X @ X.T, X.T + 1))


def test_an_error_of_the_function_names_its_cause(put):
    with pytest.raises(jax.errors.JaxRuntimeError, match="Mismatch in result shapes"):
        jax.jit(row_wise(jnp.ravel))(put(X, "x"))


def test_another_process_could_not_load_the_program(put):
    program = jax.jit(row_wise(jnp.abs)).lower(put(X, "x")).compile().runtime_executable()
    with pytest.raises(jax.errors.JaxRuntimeError, match="custom_partitioning"):
        program.client.deserialize_executable(program.serialize(), program.local_devices(), None)
