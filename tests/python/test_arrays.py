"""Moving arrays: to and from the host, between devices and memories, and through DLPack."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from numpy.testing import assert_array_equal

import tilerun

DTYPES = """bool int2 int4 int8 int16 int32 int64 uint2 uint4 uint8 uint16 uint32 uint64
    float4_e2m1fn float8_e3m4 float8_e4m3 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz
    float8_e5m2 float8_e5m2fnuz float8_e8m0fnu bfloat16 float16 float32 float64 complex64 complex128
"""


def aligned_array(count):
    raw = np.zeros(count * 4 + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + count * 4].view(np.float32)


def memory(device, kind):
    return jax.device_put(0, device).sharding.with_memory_kind(kind)


def pinned(device):
    return memory(device, "pinned_host")


def test_every_element_type_makes_the_round_trip(device):
    with jax.enable_x64(True):
        for name in DTYPES.split():
            x = np.array([[1, -1, 2], [0, 1, -2]]).astype(getattr(jnp, name))
            back = np.asarray(jax.jit(jnp.transpose)(x))
            assert (back.dtype, back.tobytes()) == (x.dtype, x.T.tobytes()), name


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-1, ::2],
        lambda x: np.broadcast_to(x[0, :, :1], (2, 3, 5)),
        lambda x: x[:, :0],
        lambda x: x[1, 2, 3, ...],
    ],
    ids=["transposed", "reversed", "broadcast", "empty", "scalar"],
)
def test_any_host_strides(device, view):
    x = view(np.arange(24, dtype=np.int32).reshape(2, 3, 4))
    assert_array_equal(jax.device_put(x, device), x, strict=True)


@pytest.mark.beside_xla
def test_arrays_move_between_devices_and_programs_follow_them(platform):
    x = np.arange(4.0, dtype=np.float32)
    y = x
    double = jax.jit(lambda y: y * 2)
    route = [*jax.devices(platform), jax.devices("cpu")[0], jax.devices("tilesim")[1]]
    for device in route:
        y = double(jax.device_put(y, device))
        assert y.device == device
    assert_array_equal(y, x * 2 ** len(route))


def test_a_deleted_array_is_an_error_and_frees_its_memory(device):
    x = jax.jit(jnp.negative)(np.ones(1000, np.float32)).block_until_ready()
    before = device.memory_stats()["bytes_in_use"]
    x.delete()
    assert device.memory_stats()["bytes_in_use"] <= before - 4000
    with pytest.raises(RuntimeError, match="deleted"):
        x + 1


def test_numpy_gets_a_view_on_tilecpu_and_a_copy_on_tilesim(device):
    x = jnp.arange(1000.0) + 1
    host = np.asarray(x)
    assert not host.flags.writeable
    assert (host.ctypes.data == x.unsafe_buffer_pointer()) == (device.device_kind == "tilecpu")


def test_a_view_survives_donation_and_deletion(device):
    x, y = jnp.arange(1000.0) + 1, jnp.arange(1000.0) + 1
    views = np.asarray(x), np.asarray(y)
    assert_array_equal(jax.jit(lambda x: x * 0, donate_argnums=0)(x), 0)
    y.delete()
    jnp.zeros(1000).block_until_ready()
    assert_array_equal(views, [np.arange(1000) + 1] * 2)


@pytest.mark.parametrize(
    "put", [jax.device_put, jnp.asarray, lambda x: jax.device_put(x, may_alias=False)]
)
def test_a_host_array_may_be_reused_once_it_is_put(device, put):
    host = aligned_array(1 << 16)
    jnp.from_dlpack(host)  # That shared it once, and not for good.
    x = put(host)
    host += 1
    assert_array_equal(x, 0)


def test_a_host_array_may_be_reused_once_it_is_passed(device):
    host, go = aligned_array(1 << 16), threading.Event()
    late_sum = jax.jit(lambda x: (x + io_callback(go.wait, np.bool_(0))).sum())
    result = late_sum(host)
    host += 1
    go.set()
    assert result == host.size


def test_freed_memory_goes_back_to_the_system_and_then_no_thread_wakes(python):
    code = """
        import os, resource, time, jax

        def resident_mib():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20

        def wakes():
            return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw

        increment = jax.jit(lambda x: x + 1)
        small = [jax.device_put(jax.numpy.ones(20_000), jax.devices(p)[0]) for p in PLATFORMS]
        jax.block_until_ready([increment(x) for x in small])
        before = resident_mib()
        large = [jax.numpy.broadcast_to(x, (800, x.size)) for x in small]
        jax.block_until_ready([increment(x) for x in small * 400] + large)
        assert resident_mib() > before + 100
        del large
        deadline = time.monotonic() + 60
        while resident_mib() > before + 40:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        time.sleep(0.6)
        count = wakes()
        time.sleep(1.5)
        assert wakes() - count <= 2
    """
    platforms = ["tilecpu", "tilesim"]
    python(code.replace("PLATFORMS", str(platforms)), JAX_PLATFORMS=",".join(platforms))


def test_only_tilecpu_shares_an_array_from_dlpack_and_it_never_writes_it(device):
    host = aligned_array(1 << 16)
    x = jnp.from_dlpack(host)
    assert (x.unsafe_buffer_pointer() == host.ctypes.data) == (device.device_kind == "tilecpu")
    assert_array_equal(jax.jit(lambda x: x + 1, donate_argnums=0)(x), 1)
    assert_array_equal(host, 0)


def test_transfer_guards(sim):
    x = jax.device_put(np.ones(3, np.float32), sim)
    increment = jax.jit(lambda x: x + 1)
    with jax.transfer_guard("disallow"):
        y = increment(x)
        with pytest.raises(jax.errors.JaxRuntimeError, match="Disallowed device-to-host"):
            np.asarray(y)
        with pytest.raises(jax.errors.JaxRuntimeError, match="Disallowed host-to-device"):
            increment(np.ones(3, np.float32))
        assert_array_equal(jax.device_get(y), 2)


@pytest.mark.beside_xla
def test_link_stats_count_each_direction(sim):
    other = jax.devices("tilesim")[1]
    for device in (sim, other):  # A swap takes what other tests have left.
        jax.jit(lambda x: x * 3)(jax.device_put(np.ones(2), device)).delete()
    before, other_before = tilerun.link_stats(sim), tilerun.link_stats(other)
    x = jax.device_put(np.ones(1000, np.float32), sim)
    head = jax.jit(lambda x: x[:10])
    jax.device_put(head(x), other).block_until_ready()  # By way of the host.
    jax.jit(jnp.negative)(jax.device_put(x, other)).block_until_ready()
    assert (tilerun.link_stats(sim) - before).bytes_to_host == 40
    assert (tilerun.link_stats(sim) - before).bytes_from_host == 4000
    assert (tilerun.link_stats(other) - other_before).bytes_from_host == 4000
    with pytest.raises(ValueError, match="needs a device of Tilerun"):
        tilerun.link_stats(jax.devices("cpu")[0])


def test_pinned_host_takes_no_device_memory(small_sim):
    x = jax.device_put(np.ones(2_000_000, np.float32), pinned(small_sim))
    assert x.sharding.memory_kind == "pinned_host"
    assert x.nbytes > small_sim.memory_stats()["bytes_limit"]
    assert_array_equal(x, 1)


def test_a_program_reads_from_and_offloads_to_pinned_host(device):
    def double(x):
        return jax.device_put(x, jax.memory.Space.Device) * 2

    x = jax.device_put(np.arange(100, dtype=np.float32), pinned(device))
    compiled = jax.jit(double, out_shardings=pinned(device)).lower(x).compile()
    y = compiled(x)
    assert y.sharding.memory_kind == "pinned_host"
    assert_array_equal(y, np.arange(100) * 2)
    assert jax.device_put(y, memory(device, "device")).sharding.memory_kind == "device"
    stats = compiled.memory_analysis()
    assert (stats.host_argument_size_in_bytes, stats.host_output_size_in_bytes) == (400, 400)


def test_dlpack_export(device):
    x = jnp.arange(6.0).reshape(2, 3) + 1
    shared = np.from_dlpack(x)
    assert_array_equal(shared, np.asarray(x), strict=True)
    assert not np.shares_memory(np.from_dlpack(x, copy=True), shared)
    if device.device_kind == "tilecpu":
        assert np.from_dlpack(x, copy=False).ctypes.data == x.unsafe_buffer_pointer()
    else:
        with pytest.raises(BufferError, match="copy=False"):
            np.from_dlpack(x, copy=False)


@pytest.mark.beside_xla
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float8_e5m2, jnp.bool])
def test_dlpack_to_and_from_xla(device, dtype):
    cpu = jax.devices("cpu")[0]
    host = np.arange(6).astype(dtype)
    ours = jnp.from_dlpack(jax.device_put(host, cpu), device=device)
    theirs = jnp.from_dlpack(ours, device=cpu)
    assert (ours.device, theirs.device) == (device, cpu)
    assert_array_equal(np.asarray(theirs), host, strict=True)


def test_dlpack_import_goes_to_the_default_device(device):
    host = aligned_array(1 << 16)
    assert jnp.from_dlpack(host[::2]).device == device
    assert jnp.from_dlpack(host, copy=True).unsafe_buffer_pointer() != host.ctypes.data
    with pytest.raises(ValueError, match="copy=False"):
        jnp.from_dlpack(host[::2], copy=False)
