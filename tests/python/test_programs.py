"""Compiling and running: errors, what a compiled function reports, and JAX's features around it."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jaxlib import xla_client
from numpy.testing import assert_array_equal


def test_an_unsupported_op_is_named_with_the_users_line(device):
    line = inspect.currentframe().f_lineno + 3

    def f(x):
        return jax.ffi.ffi_call("no_such_target", x, custom_call_api_version=2)(x)

    with pytest.raises(JaxRuntimeError, match="UNIMPLEMENTED") as error:
        jax.jit(f).lower(jnp.ones(3)).compile()
    assert "no_such_target" in str(error.value)
    assert f"test_programs.py:{line}" in str(error.value)
    assert jnp.ones(3).sum() == 3


def test_a_load_error_gives_the_line_once(device):
    x = jnp.ones(3)
    with pytest.raises(JaxRuntimeError, match=r"NOT_FOUND.*no_such_target") as error:
        jax.jit(lambda x: jax.ffi.ffi_call("no_such_target", x)(x))(x)
    assert str(error.value).count("test_programs.py:") == 1


def test_programs_with_no_arguments_results_or_work(device):
    x = jnp.arange(3)
    assert jax.jit(lambda x: None)(x) is None
    assert jax.jit(lambda: 7)() == 7
    assert_array_equal(jax.jit(lambda x: (x, x))(x), [[0, 1, 2]] * 2)


@pytest.mark.beside_xla
def test_platform_dependent_takes_the_cpu_branch_as_a_last_resort(device):
    def pick(**results):
        branches = {name: lambda x, y=y: x * y for name, y in results.items()}

        def f(x):
            return lax.platform_dependent(x, **branches)

        assert f(1.0) == jax.jit(f)(1.0) == jax.jit(jax.grad(f))(1.0)
        return f(1.0)

    assert pick(tpu=2, cpu=3) == 3
    assert pick(cpu=3, default=4) == 4
    assert pick(cpu=3, **{device.platform: 5}) == 5
    with pytest.raises(NotImplementedError, match=device.platform):
        pick(tpu=2)


@pytest.mark.parametrize("engine", ["JIT", "EVALUATOR"])
def test_windows_over_several_arrays_count_each_initial_value_once(device, engine):
    def windows(x):
        def combine(a, b):
            return a[0] + b[0], b[1] * a[1]

        return lax.reduce_window((x, x), (10.0, 2.0), combine, (2,), (1,), [(2, 1)])

    compiled = jax.jit(windows, compiler_options={"engine": engine})
    assert_array_equal(compiled(jnp.array([3.0, 4.0])), [[10, 13, 17, 14], [2, 6, 24, 8]])


def test_tokens_pass_between_programs(device):
    step = jax.jit(lambda token, x: (lax.after_all(token), x + 1))
    token, x = step(lax.create_token(), 1)
    token, x = step(token, x)
    assert x == 3


def test_threads_share_a_device(device):
    step = jax.jit(lambda x: x + 1, donate_argnums=0)

    def count(start):
        x = jax.device_put(np.full(5000, start, np.int32), device)
        for _ in range(200):
            x = step(x)
        return np.unique(x).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [[200], [201], [202], [203]]


def test_debug_nans(device):
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match=r"nan.*log"):
        jax.jit(lambda x: jnp.log(x - 2))(jnp.ones(3))


def test_as_text_shows_the_optimised_program(device):
    def f(x):
        return jnp.tanh(x) @ x + jnp.tanh(x)

    lowered = jax.jit(f).lower(jnp.ones((64, 64)))
    assert lowered.as_text().count("stablehlo.tanh") == 2
    assert lowered.compile().as_text().count(" tanh(") == 1


def test_memory_analysis(device):
    def f(x, w):
        return x + (x @ w @ w).sum()

    x = jnp.ones((100, 100))
    stats = jax.jit(f, donate_argnums=0).lower(x, x).compile().memory_analysis()
    assert stats.argument_size_in_bytes == 80_000
    assert stats.output_size_in_bytes == stats.alias_size_in_bytes == 40_000
    assert stats.temp_size_in_bytes >= 40_000
    assert stats.peak_memory_in_bytes >= 80_000 + stats.temp_size_in_bytes


def test_cost_analysis_counts_loop_trips(device):
    def f(x, w):
        return lax.fori_loop(0, 50, lambda _, x: x @ w, x)

    x = jnp.ones((32, 32))
    cost = jax.jit(f).lower(x, x).compile().cost_analysis()
    assert cost["flops"] == pytest.approx(50 * 2 * 32**3, rel=0.01)
    assert cost["bytes accessed"] >= 50 * 3 * x.nbytes


def test_the_topology_names_the_devices(platform):
    devices = jax.devices(platform)
    topology = xla_client.get_topology_for_devices(devices)
    assert "Tilerun" in topology.platform_version
    if jax.__version_info__ >= (0, 12, 2):
        assert all(str(device).encode() in topology.serialize() for device in devices)


def test_an_exported_program_runs(device):
    exported = jax.export.export(jax.jit(lambda x: x * 2), platforms=[device.platform])
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.int32)
    assert_array_equal(exported(spec).call(jnp.arange(3)), [0, 2, 4])


@pytest.mark.skipif(not hasattr(lax, "fma"), reason="this JAX has no lax.fma")
def test_fma_rounds_once(device):
    x = np.float32(1 + 2**-12)
    assert lax.fma(x, x, -(x * x)) == 2**-24
    assert lax.fmuladd(x, np.float32(2), -x) == x
    # The product is halfway between two floats, and float64 alone would lose the addend.
    tiny = np.float32([2**-80, -(2**-80)])
    assert_array_equal(lax.fma(x, x, tiny), np.float32([1 + 2**-11 + 2**-23, 1 + 2**-11]))


@pytest.mark.skipif(not hasattr(lax, "fma"), reason="this JAX has no lax.fma")
def test_fma_rounds_once_in_float64(device):
    x = np.float64(1 + 2**-27)
    with jax.enable_x64(True):
        assert_array_equal(
            lax.fma(x, np.array([x, -x]), np.array([-x * x, x * x])), [2**-54, -(2**-54)]
        )
        assert lax.fma(1e308, 2.0, -1e308) == 1e308  # The product alone would overflow.
