"""StableHLO that JAX's own functions seldom or never emit, and programs that must be refused."""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.experimental import pallas
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.extend.backend import get_compile_options
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P


def expand(text):
    """Expands `[2x3xf32]` to a tensor type, and `s.add` to an op's name."""
    text = re.sub(r"\[((?:[\d?]+x)*(?:f|bf|i|ui)\d+)\]", r"tensor<\1>", text)
    return re.sub(r"\bs\.", "stablehlo.", text)


def load(text, device):
    return device.client.compile_and_load(expand(text), [device], get_compile_options(1, 1))


def run(text, device, *args):
    results = load(text, device).execute([jax.device_put(a, device) for a in args])
    return [np.asarray(result) for result in results]


def main(body, result):
    """A program of the arguments X, V and I, whose body defines %r."""
    return f"""func.func @main(%x: [2x3xf32], %v: [3xf32], %i: [2xi32]) -> {result} {{
        {body}
        return %r : {result} }}"""


X = np.array([[1, -2, 3], [4, 5, -6]], np.float32)
V = np.array([0.5, 2, 3], np.float32)
I = np.array([2, 0], np.int32)  # noqa: E741
ADD = "({ ^bb0(%a: [f32], %b: [f32]): %c = s.add %a, %b : [f32]  s.return %c : [f32] })"
ONE_GROUP = "replica_groups = dense<0> : [1x1xi64]"
NORM = "{epsilon = 0.25 : f32, feature_index = 1}"

# The body, the type of its result, and its value; None to ask XLA:CPU.
CASES = {
    "broadcast": ("%r = s.broadcast %v, sizes = [2] : ([3xf32]) -> [2x3xf32]", "[2x3xf32]", [V, V]),
    "clamp": (
        """%low = s.constant dense<1.0> : [f32]
           %high = s.constant dense<2.5> : [3xf32]
           %r = s.clamp %low, %v, %high : ([f32], [3xf32], [3xf32]) -> [3xf32]""",
        "[3xf32]",
        [1, 2, 2.5],
    ),
    "dot": ("%r = s.dot %x, %v : ([2x3xf32], [3xf32]) -> [2xf32]", "[2xf32]", X @ V),
    "einsum": (
        '%r = s.einsum %x, %x, config = "ab,cb->bc" : ([2x3xf32], [2x3xf32]) -> [3x2xf32]',
        "[3x2xf32]",
        np.einsum("ab,cb->bc", X, X),
    ),
    "unary_einsum": (
        '%r = s.unary_einsum %x, config = "ab->b" : ([2x3xf32]) -> [3xf32]',
        "[3xf32]",
        X.sum(0),
    ),
    "tuples_through_an_if": (
        """%size = s.get_dimension_size %x, dim = 1 : ([2x3xf32]) -> [i32]
           %three = s.constant dense<3> : [i32]
           %p = s.compare EQ, %size, %three : ([i32], [i32]) -> [i1]
           %inner = s.tuple %x, %i : tuple<[2x3xf32], [2xi32]>
           %t = s.tuple %inner, %v : tuple<tuple<[2x3xf32], [2xi32]>, [3xf32]>
           %r = "s.if"(%p) ({
             %e = s.get_tuple_element %t[1]
               : (tuple<tuple<[2x3xf32], [2xi32]>, [3xf32]>) -> [3xf32]
             s.return %e : [3xf32]
           }, { %n = s.negate %v : [3xf32]  s.return %n : [3xf32] }) : ([i1]) -> [3xf32]""",
        "[3xf32]",
        V,
    ),
    "map_with_a_captured_constant": (
        """%one = s.constant dense<1.0> : [f32]
           %two = s.add %one, %one : [f32]
           %r = "s.map"(%v) ({ ^bb0(%a: [f32]): %c = s.multiply %a, %two : [f32]
             s.return %c : [f32] }) {dimensions = array<i64: 0>} : ([3xf32]) -> [3xf32]""",
        "[3xf32]",
        2 * V,
    ),
    "map_of_more_than_scalars": (
        """%r = "s.map"(%x) ({ ^bb0(%a: [f32]):
             %b = s.broadcast %a, sizes = [4] : ([f32]) -> [4xf32]
             %c = s.dot %b, %b : ([4xf32], [4xf32]) -> [f32]
             s.return %c : [f32] }) {dimensions = array<i64: 0, 1>} : ([2x3xf32]) -> [2x3xf32]""",
        "[2x3xf32]",
        4 * X * X,
    ),
    "reduce_in_a_wider_type": (
        """%b = s.constant dense<[100, 101, 102]> : [3xi8]
           %z = s.constant dense<0> : [i8]
           %r = "s.reduce"(%b, %z) ({ ^bb0(%p: [i32], %q: [i32]): %c = s.add %p, %q : [i32]
             s.return %c : [i32] }) {dimensions = array<i64: 0>} : ([3xi8], [i8]) -> [i32]""",
        "[i32]",
        303,
    ),
    "scatter_in_a_wider_type": (
        f"""%h = s.convert %v : ([3xf32]) -> [3xbf16]
            %u = s.constant dense<[512.0, 1024.0]> : [2xbf16]
            %r = "s.scatter"(%h, %i, %u) {ADD} {{scatter_dimension_numbers = #s.scatter<
              inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
              index_vector_dim = 1>}}
              : ([3xbf16], [2xi32], [2xbf16]) -> [3xf32]""",
        "[3xf32]",
        [1024.5, 2, 515],
    ),
    "select_and_scatter_in_a_wider_type": (
        f"""%h = s.convert %v : ([3xf32]) -> [3xbf16]
            %u = s.constant dense<[512.0]> : [1xbf16]
            %z = s.constant dense<1.0> : [bf16]
            %r = "s.select_and_scatter"(%h, %u, %z) ({{ ^bb0(%a: [bf16], %b: [bf16]):
              %c = s.compare GE, %a, %b : ([bf16], [bf16]) -> [i1]
              s.return %c : [i1] }}, {ADD[1:]} {{window_dimensions = array<i64: 3>}}
              : ([3xbf16], [1xbf16], [bf16]) -> [3xf32]""",
        "[3xf32]",
        [1, 1, 513],
    ),
    "window_reversal": (
        """%a = s.reshape %x : ([2x3xf32]) -> [1x1x6xf32]
           %w = s.reshape %v : ([3xf32]) -> [1x1x3xf32]
           %r = s.convolution(%a, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
             window = {reverse = [true]} {batch_group_count = 1, feature_group_count = 1}
             : ([1x1x6xf32], [1x1x3xf32]) -> [1x1x4xf32]""",
        "[1x1x4xf32]",
        [[np.convolve(X.ravel(), V, "valid")]],
    ),
    "torch_index_select": (
        """%r = "s.torch_index_select"(%x, %i) {dim = 1, batch_dims = 0}
             : ([2x3xf32], [2xi32]) -> [2x2xf32]""",
        "[2x2xf32]",
        X[:, I],
    ),
    "batched_torch_index_select": (
        """%r = "s.torch_index_select"(%x, %i) {dim = 1, batch_dims = 1}
             : ([2x3xf32], [2xi32]) -> [2xf32]""",
        "[2xf32]",
        [3, 4],
    ),
    "dynamic_shapes_that_are_constant": (
        """%size = s.constant dense<[3, 2]> : [2xi64]
           %ones = s.constant dense<1> : [2xi64]
           %zeros = s.constant dense<0> : [2xi64]
           %fill = s.constant dense<9.0> : [f32]
           %a = s.dynamic_reshape %x, %size : ([2x3xf32], [2xi64]) -> [3x2xf32]
           %b = s.dynamic_iota %size, dim = 1 : ([2xi64]) -> [3x2xf32]
           %c = s.dynamic_broadcast_in_dim %v, %size, dims = [0] : ([3xf32], [2xi64]) -> [3x2xf32]
           %d = s.multiply %b, %c : [3x2xf32]
           %e = s.add %a, %d : [3x2xf32]
           %r = s.dynamic_pad %e, %fill, %ones, %zeros, %zeros
             : ([3x2xf32], [f32], [2xi64], [2xi64], [2xi64]) -> [4x3xf32]""",
        "[4x3xf32]",
        [[9, 9, 9], [9, 1, -1.5], [9, 3, 6], [9, 5, -3]],
    ),
    "real_dynamic_slice": (
        """%start = s.constant dense<[1, 0]> : [2xi32]
           %limit = s.constant dense<[2, 3]> : [2xi32]
           %step = s.constant dense<[1, 2]> : [2xi32]
           %r = s.real_dynamic_slice %x, %start, %limit, %step
             : ([2x3xf32], [2xi32], [2xi32], [2xi32]) -> [1x2xf32]""",
        "[1x2xf32]",
        X[1:, ::2],
    ),
    "collectives": (
        f"""%a = "s.all_reduce"(%v) {ADD} {{{ONE_GROUP}}} : ([3xf32]) -> [3xf32]
            %b = "s.all_gather"(%a) {{all_gather_dim = 0, {ONE_GROUP}}} : ([3xf32]) -> [3xf32]
            %c = "s.collective_permute"(%b) {{source_target_pairs = dense<> : [0x2xi64]}}
              : ([3xf32]) -> [3xf32]
            %r = s.add %b, %c : [3xf32]""",
        "[3xf32]",
        V,
    ),
    "replica_id": ("%r = s.replica_id : [ui32]", "[ui32]", 0),
    "batch_norm_inference": (
        f"""%r = "s.batch_norm_inference"(%x, %v, %v, %v, %v) {NORM}
              : ([2x3xf32], [3xf32], [3xf32], [3xf32], [3xf32]) -> [2x3xf32]""",
        "[2x3xf32]",
        (X - V) / np.sqrt(V + 0.25) * V + V,
    ),
    "batch_norm_training": (
        f"""%y:3 = "s.batch_norm_training"(%x, %v, %v) {NORM}
              : ([2x3xf32], [3xf32], [3xf32]) -> ([2x3xf32], [3xf32], [3xf32])
            %flat = s.reshape %y#0 : ([2x3xf32]) -> [6xf32]
            %r = s.concatenate %flat, %y#1, %y#2, dim = 0
              : ([6xf32], [3xf32], [3xf32]) -> [12xf32]""",
        "[12xf32]",
        None,
    ),
    "batch_norm_grad": (
        f"""%g = s.sine %x : [2x3xf32]
            %y:3 = "s.batch_norm_grad"(%x, %v, %v, %v, %g) {NORM}
              : ([2x3xf32], [3xf32], [3xf32], [3xf32], [2x3xf32]) -> ([2x3xf32], [3xf32], [3xf32])
            %flat = s.reshape %y#0 : ([2x3xf32]) -> [6xf32]
            %r = s.concatenate %flat, %y#1, %y#2, dim = 0
              : ([6xf32], [3xf32], [3xf32]) -> [12xf32]""",
        "[12xf32]",
        None,
    ),
}


@pytest.mark.beside_xla
@pytest.mark.parametrize("name", CASES)
def test_rare_op(device, name):
    body, result, expected = CASES[name]
    if expected is None:
        [expected] = run(main(body, result), jax.devices("cpu")[0], X, V, I)
    [actual] = run(main(body, result), device, X, V, I)
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "value",
    [
        *(np.arange(n) % 3 == 0 for n in (0, 1, 2, 8, 9, 17)),
        *(np.full(n, bit) for n in (3, 8, 20) for bit in (False, True)),
        np.array([-8, -1, 7], jnp.int4),
        np.array([-1, -1], jnp.int2),
        np.array([-6, 0.5], jnp.float4_e2m1fn),
        np.array([1 + 2j, 1 + 2j], np.complex64),
    ],
    ids=str,
)
def test_constant(device, value):
    np.testing.assert_array_equal(jax.jit(lambda: jnp.asarray(value))(), value, strict=True)


@pytest.mark.beside_xla
@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm), ids=str)
def test_random_bits_match_xla(algorithm):
    @jax.jit
    def draw(state):
        bits = []
        for shape, dtype in [
            ((), "u4"),
            ((3, 4, 2), "u4"),
            ((3, 5), "u1"),
            ((3,), "u8"),
            ((0,), "u2"),
        ]:
            state, drawn = lax.rng_bit_generator(state, shape, np.dtype(dtype), algorithm)
            bits.append(drawn)
        return [state, *bits]

    # The counter overflows on the way.
    state = np.array([0x89ABCDEF, 0x01234567, 2**32 - 3, 2**32 - 1], np.uint32)
    with jax.enable_x64():
        ours, xla = (draw(jax.device_put(state, jax.devices(p)[0])) for p in ("tilecpu", "cpu"))
    for actual, expected in zip(ours, xla, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_rng_is_fresh_on_each_use(device):
    draws = np.array(lax.map(lambda _: lax.rng_uniform(2.0, 4.0, (2000,)), np.arange(2)))
    assert 2 <= draws.min() < 2.1 and 3.9 < draws.max() < 4
    assert abs(draws.mean() - 3) < 0.1 and abs(np.corrcoef(draws)[0, 1]) < 0.2
    assert set(lax.rng_uniform(-2, 2, (500,)).tolist()) == {-2, -1, 0, 1}
    normal = """%mean = s.constant dense<5.0> : [f32]
                %deviation = s.constant dense<2.0> : [f32]
                %size = s.constant dense<4000> : [1xi64]
                %r = s.rng %mean, %deviation, %size, distribution = NORMAL
                  : ([f32], [f32], [1xi64]) -> [4000xf32]"""
    [draws] = run(main(normal, "[4000xf32]"), device, X, V, I)
    np.testing.assert_allclose([draws.mean(), draws.std()], [5, 2], atol=0.3)


@pytest.mark.parametrize(("function", "sign"), [(lax.approx_max_k, -1), (lax.approx_min_k, 1)])
def test_approximate_top_k_is_exact(device, function, sign):
    x = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    values, positions = function(x, 5, reduction_dimension=0)
    np.testing.assert_array_equal(positions, np.argsort(sign * x, axis=0)[:5])
    np.testing.assert_array_equal(values, np.take_along_axis(x, np.array(positions), 0))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float8_e4m3fn, jnp.uint4, jnp.complex64])
def test_shardings_on_one_device(device, dtype):
    mesh = jax.sharding.Mesh([device], ["x"])

    @jax.jit
    def program(x):
        x = lax.with_sharding_constraint(x, NamedSharding(mesh, P("x")))
        gather = lambda y: lax.all_gather(y, "x", tiled=True)[::-1]  # noqa: E731
        return jax.shard_map(gather, mesh=mesh, in_specs=P("x"), out_specs=P("x"))(x)

    x = np.array([1, 2, 3], dtype)
    np.testing.assert_array_equal(program(x), x[::-1])


def test_an_export_with_symbolic_shapes(device):
    def function(x):
        padded = jnp.pad(x.reshape(-1)[1:], 1) + jnp.arange(x.size + 1)
        return padded, lax.top_k(x, 2)[0].mean(0), jnp.cumsum(x, 0), lax.erf(x)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 3"), np.float32)
    exported = jax.export.export(jax.jit(function), platforms=("tpu", device.platform))(spec)
    for x in (X, np.tile(X, (3, 1))):
        for actual, expected in zip(exported.call(x), function(jnp.asarray(x)), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_pallas_in_interpret_mode(device):
    def kernel(x, y):
        y[...] = 2 * x[...] + pallas.program_id(0)

    rows = pallas.BlockSpec((1, 3), lambda i: (i, 0))
    call = pallas.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(X.shape, X.dtype),
        grid=(2,),
        in_specs=[rows],
        out_specs=rows,
        interpret=True,
    )
    np.testing.assert_array_equal(call(X), 2 * X + [[0], [1]])


def test_the_printed_program_parses_and_converts(device):
    def function(x, n):
        branches = [
            lambda y: jnp.sort(y) @ x.T @ x,
            lambda y: jnp.cumsum(y, 1) + lax.top_k(x, 3)[0],
        ]
        y = lax.fori_loop(0, n, lambda i, y: lax.switch(i, branches, y).at[n].add(x[n]), x)
        return y, jnp.fft.fft(y) * 1j, y > np.inf

    [module] = jax.jit(function).lower(X, 1).compile().runtime_executable().hlo_modules()
    for op in ("while(", "conditional(", "tilerun.sort", "tilerun.top_k", "scatter(", "fft("):
        assert op in module.to_string()


def calls(count, body):
    """Functions @f0 to @f<count>. All but the last have `body`, with NEXT for the next one."""
    functions = [
        f"func.func private @f{i}() {{ {body.replace('NEXT', f'@f{i + 1}')} return }}"
        for i in range(count)
    ]
    return "\n".join(
        [
            "func.func @main() { call @f0() : () -> () return }",
            *functions,
            f"func.func private @f{count}() {{ return }}",
        ]
    )


def custom_call(target):
    return main(f"%r = s.custom_call @{target}(%v) : ([3xf32]) -> [3xf32]", "[3xf32]")


REFUSED = {
    "recursion": (calls(1, "call @f0() : () -> ()"), "UNIMPLEMENTED.*f0 calls itself"),
    "deep_calls": (calls(300, "call NEXT() : () -> ()"), "nest more than 256 deep"),
    "many_calls": (calls(60, 2 * "call NEXT() : () -> () "), "more than 4000000 ops"),
    "dynamic_shape": (
        "func.func @main(%x: [?xf32]) -> [?xf32] { return %x : [?xf32] }",
        "UNIMPLEMENTED.*dynamic shapes",
    ),
    "quantized": (
        main(
            """%q = s.uniform_quantize %v : ([3xf32]) -> tensor<3x!quant.uniform<i8:f32, 0.5>>
                 loc("model.py":12:3)
               %r = s.uniform_dequantize %q : (tensor<3x!quant.uniform<i8:f32, 0.5>>) -> [3xf32]""",
            "[3xf32]",
        ),
        "UNIMPLEMENTED.*uniform_quantize at model.py:12:3",
    ),
    "compiled_pallas": (custom_call("tpu_custom_call"), "UNIMPLEMENTED.*Pallas.*interpret=True"),
    "custom_partitioning": (custom_call("CustomSPMDPartitioning"), "for this platform alone"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    text, message = REFUSED[name]
    with pytest.raises(JaxRuntimeError, match=message):
        load(text, jax.devices("tilecpu")[0])


def nested(depth):
    def fn(x):
        if depth == 0:
            return x * 2
        if depth % 2:
            return lax.cond(x[0] > 0, nested(depth - 1), jnp.negative, x + 1)
        return lax.while_loop(lambda c: c[0] < 1, lambda c: (1, nested(depth - 1)(c[1])), (0, x))[1]

    return fn


@pytest.fixture
def deep_stack():
    earlier = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(earlier)


def test_control_flow_nests_as_deep_as_the_limit(device, deep_stack):
    compiled = jax.jit(nested(100)).lower(V).compile()
    restored = deserialize_and_load(*serialize(compiled), device.client, [device])
    np.testing.assert_array_equal(restored(V), (V + 50) * 2)
    with pytest.raises(JaxRuntimeError, match="regions nest more than 100 deep"):
        jax.jit(nested(101))(V)


def test_shapes_past_the_limits_are_refused(device):
    with pytest.raises(JaxRuntimeError, match="rank 65, and the limit is 64"):
        jax.jit(lambda x: lax.broadcast(x, (1,) * 64).sum())(V)
    with pytest.raises(JaxRuntimeError, match="larger than the limit"):
        jax.jit(lambda x: lax.broadcast(x, (2**30,) * 3).sum())(V)
