"""C++ handlers, built against the installed jaxlib and called through jax.ffi."""

import ctypes
import gc
import os
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.extend.core import Primitive
from jax.ffi import ffi_call, pycapsule, register_ffi_target
from jax.interpreters import mlir
from jaxlib.mlir import ir

HERE = Path(__file__).parent
PLAIN = [
    "Append",
    "Attributes",
    "Context",
    "Describe",
    "Fail",
    "Increment",
    "Iota",
    "Sizes",
    "Square",
    "TypeCodes",
]


def ints(*shape):
    return jax.ShapeDtypeStruct(shape, np.int32)


@pytest.fixture(scope="module", autouse=True)
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, *flags, HERE / "ffi_handlers.cc", "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    jax.devices("tilecpu")
    counter = {
        "type_id": pycapsule(ctypes.c_void_p.in_dll(library, "counter_id")),
        "type_info": pycapsule(library.counter_info),
    }
    stages = {
        "instantiate": library.MakeCounter,
        "initialize": library.Skip,
        "execute": library.Count,
    }
    for platform in ("tilecpu", "tilesim"):
        for name in PLAIN:
            register_ffi_target(name, pycapsule(library[name]), platform=platform)
        jax.ffi.register_ffi_type("counter", counter, platform=platform)
        register_ffi_target(
            "Count", {k: pycapsule(v) for k, v in stages.items()}, platform=platform
        )
    return library


def test_operand_layouts(device):
    x = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    for order in [(0, 1, 2), (2, 0, 1), (1, 0, 2)]:
        seen = ffi_call("Describe", ints(27), input_layouts=[order])(x)
        np.testing.assert_array_equal(seen, [2, 3, 4, *x.transpose(order).ravel()])


def test_result_layouts(device):
    result = ffi_call("Iota", ints(2, 3, 4), output_layouts=(2, 0, 1))()
    np.testing.assert_array_equal(result.transpose(2, 0, 1).ravel(), np.arange(24))


def test_empty_and_scalar_buffers(device):
    assert ffi_call("Describe", ints(2))(np.zeros((0, 5), np.int32)).tolist() == [0, 5]
    assert ffi_call("Describe", ints(1))(np.int32(7)).tolist() == [7]


@pytest.mark.beside_xla
def test_element_types_match_xla(device, library):
    types = [bool, jnp.int8, jnp.uint16, jnp.bfloat16, jnp.float8_e4m3fn, jnp.complex64]
    args = [np.zeros(2, dtype) for dtype in types]
    register_ffi_target("TypeCodes", pycapsule(library.TypeCodes), platform="cpu")
    call = ffi_call("TypeCodes", ints(len(args)))
    with jax.default_device(jax.devices("cpu")[0]):
        expected = call(*args)
    np.testing.assert_array_equal(call(*args), expected)
    with pytest.raises(JaxRuntimeError, match=r"UNIMPLEMENTED.*cannot take the type s4"):
        ffi_call("TypeCodes", ints(1))(np.zeros(2, jnp.int4))


@pytest.mark.parametrize("array", [[4, 5, 6], [7, 7, 7], []])
def test_attributes(device, array):
    result = ffi_call("Attributes", jax.ShapeDtypeStruct((6 + len(array),), np.float32))(
        flag=True,
        small=np.int8(-3),
        large=np.uint64(2**40),
        single=np.float32(0.5),
        inner={"twice": 0.25, "text": "hello"},
        array=np.array(array, np.int32),
    )
    assert result.tolist() == [1, -3, 2**40, 0.5, 0.25, 1, *array]


def test_aliasing_leaves_the_argument_alone(device):
    increment = ffi_call("Increment", ints(2), input_output_aliases={0: 0})
    x = jnp.array([1, 5])
    result = jax.jit(lambda x: lax.fori_loop(0, 10, lambda _, y: increment(y), x) + x)(x)
    assert (result.tolist(), x.tolist()) == ([12, 10], [1, 5])


def test_an_aliased_operand_is_updated_in_place():
    increment = ffi_call("Increment", ints(1 << 20), input_output_aliases={0: 0})
    loop = jax.jit(lambda x: lax.fori_loop(0, 10, lambda _, y: increment(y), x), donate_argnums=0)
    x = jax.device_put(np.zeros(1 << 20, np.int32), jax.devices("tilecpu")[0])
    assert loop.lower(x).compile().memory_analysis().temp_size_in_bytes < 1024
    assert loop(x)[0] == 10


def test_a_handler_knows_its_partition(platform, library):
    if not hasattr(library, "Place"):
        pytest.skip("this jaxlib has no LogicalDeviceInfo")
    register_ffi_target("Place", pycapsule(library.Place), platform=platform)
    mesh = jax.sharding.Mesh(jax.devices(platform)[1::-1], "x")
    places = jax.shard_map(
        ffi_call("Place", ints(2)), mesh=mesh, in_specs=(), out_specs=jax.P("x"), check_vma=False
    )
    assert jax.jit(places)().tolist() == [0, 2, 1, 2]


@pytest.mark.parametrize(
    ("platforms", "platform", "before"),
    [
        ("tilecpu", "tilecpu", ""),
        ("tilesim", "tilesim", ""),
        ("tilesim", "tilesim", "jax.pure_callback(abs, np.int32(0), 1).block_until_ready()"),
        # XLA:CPU itself cannot start once such a handler is waiting for it.
        ("tilecpu,cpu", "tilecpu", "jax.devices()"),
        ("cpu,tilesim", "tilesim", "jax.devices()"),
        ("", "tilesim", "jax.devices()"),
        ("", "cpu", "jax.devices()"),
    ],
)
def test_a_stateful_cpu_handler_is_registered_once(python, library, platforms, platform, before):
    code = f"""
        import ctypes, jax, numpy as np
        from jax.ffi import pycapsule

        {before}
        library = ctypes.CDLL({library._name!r})
        jax.ffi.register_ffi_type("counter", {{
            "type_id": pycapsule(ctypes.c_void_p.in_dll(library, "counter_id")),
            "type_info": pycapsule(library.counter_info),
        }})
        stages = {{"instantiate": library.MakeCounter, "execute": library.Count}}
        jax.ffi.register_ffi_target("Count", {{k: pycapsule(v) for k, v in stages.items()}})
        count = jax.ffi.ffi_call("Count", jax.ShapeDtypeStruct((), "int32"), has_side_effect=True)
        jax.config.update("jax_default_device", jax.devices({platform!r})[0])
        step = jax.jit(lambda: count(start=np.int32(7))).lower().compile()
        print(step(), step())
    """
    assert python(code, JAX_PLATFORMS=platforms).stdout == "7 8\n"


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"by_throwing": False}, r'OUT_OF_RANGE.*test_ffi.py:\d+.*"Fail": failed on purpose'),
        ({"by_throwing": True}, "thrown on purpose"),
        ({"by_throwing": np.int32(1)}, "INVALID_ARGUMENT"),
    ],
)
def test_errors_leave_the_device_usable(device, attributes, message):
    with pytest.raises(JaxRuntimeError, match=message):
        jax.jit(lambda: ffi_call("Fail", ints())(**attributes))().block_until_ready()
    assert ffi_call("Iota", ints(2))().tolist() == [0, 1]


def test_side_effects_keep_their_order(device, library):
    append = ffi_call("Append", (), has_side_effect=True)

    @jax.jit
    def program(x):
        append(x + 8)
        lax.scan(lambda _, i: (None, append(i)), None, jnp.arange(1, 4))
        append(x)
        return x

    digits = ctypes.c_int64.in_dll(library, "digits")
    digits.value = 0
    program(jnp.int32(1)).block_until_ready()
    assert digits.value == 91231


def test_tokens(device, library):
    append = ffi_call("Append", [jax.typeof(lax.create_token()), ints()])

    @jax.jit
    def program(x):
        token, _ = append(x, lax.create_token())
        return append(x + 1, token)[1]

    digits = ctypes.c_int64.in_dll(library, "digits")
    digits.value = 0
    program(jnp.int32(4)).block_until_ready()
    assert digits.value == 45


def test_context(platform):
    @jax.jit
    def twice():
        return [ffi_call("Context", ints(size))()[:3] for size in (3, 4)]

    with jax.default_device(jax.devices(platform)[1]):
        (first, second), (later, _) = np.array(twice()), np.array(twice())
    ordinal, run, scratch_is_aligned = first
    assert (ordinal, scratch_is_aligned) == (1, 1)
    assert second[1] == run != later[1]


def test_futures_and_the_thread_pool(device):
    square = ffi_call("Square", ints(50))
    x = np.arange(50, dtype=np.int32)
    with pytest.raises(JaxRuntimeError, match="a task failed"):
        square(x - 1).block_until_ready()
    with pytest.raises(JaxRuntimeError, match="a task threw"):
        square(x - 2).block_until_ready()
    np.testing.assert_array_equal(square(x), x * x)


def test_state_lasts_as_long_as_its_program(device, library):
    live = ctypes.c_int32.in_dll(library, "live_counters")
    count = jax.jit(lambda: ffi_call("Count", ints())(start=np.int32(5))).lower().compile()
    assert [int(count()) for _ in range(3)] == [105, 206, 307]
    assert live.value == 1
    del count
    jax.clear_caches()
    gc.collect()
    jnp.arange(3).block_until_ready()
    assert live.value == 0


@pytest.mark.beside_xla
def test_a_platform_prefers_its_own_handler_to_the_cpu_one(library):
    register_ffi_target("Shared", pycapsule(library.Describe), platform="cpu")
    register_ffi_target("Shared", pycapsule(library.TypeCodes), platform="tilesim")
    for platform, expected in [("tilecpu", 9), ("tilesim", 4)]:
        x = jax.device_put(np.int32(9), jax.devices(platform)[0])
        assert ffi_call("Shared", ints())(x) == expected


def test_missing_handlers(library):
    x = jax.device_put(np.int32(9), jax.devices("tilecpu")[0])
    with pytest.raises(JaxRuntimeError, match=r'NOT_FOUND.*test_ffi.py:\d+.*"Absent"'):
        jax.jit(lambda x: ffi_call("Absent", ints())(x)).lower(x).compile()
    with pytest.raises(JaxRuntimeError, match=r"UNIMPLEMENTED.*custom_call_api_version=4"):
        ffi_call("Describe", ints(), custom_call_api_version=2)(x)
    register_ffi_target("SimOnly", pycapsule(library.Describe), platform="tilesim")
    with pytest.raises(JaxRuntimeError, match="no handler is registered for tilecpu"):
        ffi_call("SimOnly", ints())(x).block_until_ready()


def test_bad_registrations(platform, library):
    iota = pycapsule(library.Iota)
    for handlers, options, error, message in [
        (iota, {}, RuntimeError, "already registered"),
        (library.Iota, {}, TypeError, "must be a PyCapsule"),
        ({"prepare": iota}, {}, ValueError, "no execute handler"),
        ({"run": iota}, {}, ValueError, "unknown stages"),
        (iota, {"api_version": 0}, NotImplementedError, "api_version=0"),
    ]:
        with pytest.raises(error, match=message):
            register_ffi_target("Describe", handlers, platform=platform, **options)


def test_registrations_before_jax_starts(python, library):
    done = python(f"""
        import ctypes, jax
        iota = jax.ffi.pycapsule(ctypes.CDLL({library._name!r}).Iota)
        jax.ffi.register_ffi_target("old", iota, platform="tilesim", api_version=0)
        jax.ffi.register_ffi_target("iota", iota, platform="tilesim")
        with jax.default_device(jax.devices("tilesim")[0]):
            print(jax.ffi.ffi_call("iota", jax.ShapeDtypeStruct([3], "int32"))())
    """)
    assert done.stdout == "[0 1 2]\n"
    assert 'ignores a registration: the FFI target "old"' in done.stderr


def test_the_example(python):
    example = HERE.parents[1] / "examples/custom_call/rms_norm.py"
    done = python(f"import runpy; runpy.run_path({str(example)!r}, run_name='__main__')")
    assert done.stdout.count("['0.849', '1.131', '1.000', '-1.000']") == 2


@pytest.mark.parametrize("layout", [(1, 0), (0, 1)], ids=["row-major", "column-major"])
@pytest.mark.parametrize(
    ("rule", "batch_rank", "seen"),
    [
        (None, None, [69, 69]),
        (None, 1, [29, 69]),
        ("([i, j])->([i, j]) {i=6, j=9}", 1, [29, 69]),
        ("([i, j])->([i, j]) {i=6, j=9}", None, [29, 63]),
        ("([i, j])->([i, j]) {i=6, j=9} need_replication={i}", None, [63, 63]),
        ("([i, j])->([i, k]) {i=6, j=9, k=9}", None, [29, 69]),
    ],
)
def test_a_handler_gets_the_shards_that_its_call_allows(platform, layout, rule, batch_rank, seen):
    def lower(ctx, x):
        attributes = {}
        if rule:
            attributes["sdy.sharding_rule"] = ir.Attribute.parse(f"#sdy.op_sharding_rule<{rule}>")
        if batch_rank:
            attributes["mhlo.frontend_attributes"] = mlir.ir_attribute({"num_batch_dims": "1"})
        call = jax.ffi.ffi_lowering("Sizes", operand_layouts=[layout], extra_attributes=attributes)
        return call(ctx, x)

    sizes = Primitive("sizes")
    sizes.def_abstract_eval(lambda x: x)
    mlir.register_lowering(sizes, lower)
    mesh = jax.sharding.Mesh(jax.devices(platform), "x")
    for spec, expected in zip((jax.P("x"), jax.P(None, "x")), seen, strict=True):
        x = jax.device_put(np.zeros((6, 9), np.int32), jax.NamedSharding(mesh, spec))
        np.testing.assert_array_equal(jax.jit(sizes.bind)(x), expected)
