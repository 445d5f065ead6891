"""Arrays that keep their dimensions in another order than row-major."""

import ctypes
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout
from numpy.testing import assert_array_equal

X = np.arange(6 * 3 * 4, dtype=np.int32).reshape(6, 3, 4)


def laid_out(order, device):
    return Format(Layout(order), jax.sharding.SingleDeviceSharding(device))


def test_the_default_is_row_major(device):
    compiled = jax.jit(jnp.transpose).lower(X).compile()
    formats = jnp.array(X).format, compiled.input_formats[0][0], compiled.output_formats
    assert [each.layout.major_to_minor for each in formats] == [(0, 1, 2)] * 3


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_memory_is_in_the_order_that_was_asked_for(device, order):
    x = jax.device_put(X, laid_out(order, device))
    assert x.format.layout.major_to_minor == order
    assert_array_equal(x, X)
    assert_array_equal(x[1:] + 1, X[1:] + 1)
    assert_array_equal(jax.device_put(x, device.client.devices()[1]), X)
    assert_array_equal(np.from_dlpack(x), X)
    if device.device_kind == "tilecpu":
        stored = ctypes.string_at(x.block_until_ready().unsafe_buffer_pointer(), X.nbytes)
        assert stored == X.transpose(order).tobytes()


def test_a_donated_argument_keeps_its_memory_and_its_layout(device):
    columns = laid_out((2, 0, 1), device)
    double = jax.jit(lambda x: x * 2, in_shardings=columns, out_shardings=columns, donate_argnums=0)
    x = jax.device_put(X, columns).block_until_ready()
    address = x.unsafe_buffer_pointer()
    y = double(x)
    assert (y.unsafe_buffer_pointer(), y.format.layout.major_to_minor) == (address, (2, 0, 1))
    assert_array_equal(y, X * 2)


def test_shards_have_layouts(platform):
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(platform), "x"), jax.P("x"))
    x = jax.device_put(X, Format(Layout((1, 2, 0)), rows))
    y = jax.jit(lambda x: x - x.sum(0), out_shardings=Format(Layout((2, 1, 0)), rows))(x)
    assert y.format.layout.major_to_minor == (2, 1, 0)
    assert_array_equal(y, X - X.sum(0))


def test_a_layout_with_tiles_is_refused_by_name(device):
    tiled = Format(Layout((0, 1), ((8, 128),)), jax.sharding.SingleDeviceSharding(device))
    with pytest.raises(jax.errors.JaxRuntimeError, match="more than an order of dimensions"):
        jax.jit(lambda x: x + 1, out_shardings=tiled)(X[0])


def test_a_free_choice_of_layout_spares_a_transpose(device):
    turn = jax.jit(lambda x: (x + 1).transpose(1, 2, 0), out_shardings=Format(Layout.AUTO))
    assert " transpose(" not in turn.lower(X).compile().as_text()
    assert turn(X).format.layout.major_to_minor == (2, 0, 1)
    assert_array_equal(turn(X), (X + 1).transpose(1, 2, 0))
