"""The programs of test_primitives.py, each under the names of the primitives that it covers."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src import core, dtypes  # noqa: TID251
from jax._src.lax import lax as private  # noqa: TID251
from jax._src.lax import linalg as private_linalg  # noqa: TID251
from jax._src.lax import parallel, windowed_reductions  # noqa: TID251
from jax.lax import linalg

REALS = ("float32", "float64", "bfloat16")
NUMBERS = (*REALS, "complex64", "int32", "uint8", "bool")
DEVICES = 3


@dataclasses.dataclass(frozen=True)
class Case:
    function: Callable
    shapes: tuple = ((4, 6),)
    dtypes: tuple = ("float32", "int32")  # Those of them that JAX accepts.
    between: tuple = (-3, 3)
    on_xla: Callable | None = None  # The same in other words, where XLA:CPU lacks the primitive.
    is_collective: bool = False  # Along "x". XLA:CPU has one device here, and runs it under vmap.
    slack: float = 1  # Multiplies the usual tolerance.


CASES = {}


def add(names, function=None, *shapes, **settings):
    """One case for all the names. Without a function, each is a case, and is in `lax` by name."""
    functions = {names: function} if function else {n: getattr(lax, n) for n in names.split()}
    for key, own in functions.items():
        CASES[key] = Case(own, shapes or Case.shapes, **settings)


def elementwise(names, function=None, arity=1, dtypes=NUMBERS, **settings):
    add(names, function, *[(37,)] * arity, dtypes=dtypes, **settings)


def bind(name, **params):
    return lambda *args: getattr(lax, name).bind(*args, **params)


elementwise("abs ceil floor neg sign square is_finite real imag round one_minus_square")
elementwise("cbrt cos cosh sin sinh tanh exp exp2 expm1 exp2m1 logistic erf erfc atan asinh")
elementwise("sinpi cospi atanpi clz population_count")
elementwise("bessel_i0e bessel_i1e", dtypes=REALS, between=(-12, 12))
elementwise("acos asin atanh acospi asinpi erf_inv tan", between=(-0.9, 0.9))
elementwise("tanpi", between=(-0.4, 0.4))
elementwise("acosh log log2 log1p log2p1 sqrt rsqrt lgamma digamma", between=(1.1, 9))
elementwise("add sub mul mulhi max min eq ne lt le gt ge atan2 atan2pi nextafter", arity=2)
elementwise(
    "div rem pow shift_left shift_right_arithmetic shift_right_logical", None, 2, between=(1, 5)
)
elementwise("clamp fmuladd", arity=3)
elementwise("fma", arity=3, dtypes=REALS[:2])
elementwise("complex", arity=2, dtypes=REALS[:2])
elementwise("conj", dtypes=("float32", "complex64"))
elementwise("igamma igammac igamma_grad_a zeta", None, 2, REALS[:1], between=(1.5, 5), slack=10)
elementwise("polygamma", lambda x: lax.polygamma(x * 0 + 2, x), 1, REALS[:1], between=(0.5, 5))
elementwise("regularized_incomplete_beta", lax.betainc, 3, REALS[:1], between=(0.2, 0.9), slack=10)
elementwise("not", lax.bitwise_not)
for name in ("and", "or", "xor"):
    elementwise(name, getattr(lax, f"bitwise_{name}"), 2)
for name in ("eq_to", "le_to", "lt_to"):
    elementwise(name, bind(f"{name}_p"), 2, REALS)
elementwise("integer_pow", lambda x: (lax.integer_pow(x, 3), lax.integer_pow(x, 0)))
elementwise("polynomial", lambda x: lax.polynomial(x, [1, 2, 3]))
elementwise("select_n", lambda x, y: lax.select_n(jnp.arange(37) % 3, x, y, x[::-1]), 2)
elementwise("reduce_precision", lambda x: lax.reduce_precision(x, 3, 2))
elementwise("convert_element_type", lambda x: [x.real.astype(t) for t in NUMBERS], between=(0, 3))
elementwise("bitcast_convert_type", lambda x: lax.bitcast_convert_type(x, np.uint8))

# Ops that move data, or leave it as it is.
add("broadcast_in_dim", lambda x: lax.broadcast_in_dim(x, (4, 2, 6), (0, 2)))
add("concatenate", lambda x: lax.concatenate([x, x[:, :2]], 1))
add("copy", jnp.copy)
add("dce_sink", lambda x: (lax.dce_sink(x), lax.dce_sink(x, prevent_mlir_dce=True), x))
add("device_put", jax.device_put)
add("dynamic_slice", lambda x: lax.dynamic_slice(x, x[0, :2].astype(int), (2, 3)))
add("dynamic_update_slice", lambda x: lax.dynamic_update_slice(x, x[:2, :3], x[0, :2].astype(int)))
add("empty", lambda x: lax.empty(x.shape, x.dtype).at[:].set(x))
add("empty2", lambda x: (private.empty2(x.dtype, memory_space=jax.memory.Space.Device), x)[1])
add("gather", lambda x: x.at[x[0].astype(int) * 2, 1:4].get(mode="fill", fill_value=7))
add("iota", lambda x: lax.broadcasted_iota(x.dtype, x.shape, 1))
add("optimization_barrier stop_gradient unstack")
add("stage", lambda x: x + lax.stage(2))
add("pad", lambda x: lax.pad(x, x[0, 0], [(1, -1, 0), (-1, 2, 1)]))
add("reshape", lambda x: lax.reshape(x, (3, 8), (1, 0)))
add("rev", lambda x: lax.rev(x, (0, 1)))
add("slice", lambda x: lax.slice(x, (1, 0), (4, 5), (2, 3)))
add("split", lambda x: lax.split(x, (1, 5), 1))
add("squeeze", lambda x: lax.squeeze(x[:1], (0,)))
add("stack", lambda x: lax.stack([x, -x], 1))
add("tie", lambda x: private.tie_p.bind(x, -x))
add("tile", lambda x: lax.tile(x, (2, 3)))
add("transpose", lambda x: x.T)
add("after_all create_token", lambda x: (lax.after_all(lax.create_token()), x)[1])
add(
    "from_edtype to_edtype",
    lambda x: lax.convert_element_type(
        lax.convert_element_type(x, dtypes.primal_tangent_dtype(x.dtype, np.float32)), x.dtype
    ),
)


def constrain(x):
    mesh = jax.sharding.AbstractMesh((1,), ("x",), (jax.sharding.AxisType.Auto,))
    return lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("x")))


add("sharding_constraint", constrain)

for name, method in {
    "scatter": "set",
    "scatter-add": "add",
    "scatter-max": "max",
    "scatter-min": "min",
    "scatter-mul": "multiply",
    "scatter-sub": "subtract",
}.items():
    rows = np.array([3, 0, 9, 1 if method == "set" else 3])
    add(name, lambda x, rows=rows, method=method: getattr(x.at[rows], method)(x[::-1]))

# Reductions, scans, windows and orders.
for name in ("sum", "prod", "max", "min", "and", "or", "xor"):
    reduce = getattr(lax, f"reduce_{name}")
    add(f"reduce_{name}", lambda x, f=reduce: (f(x, (0,)), f(x, (0, 1))), dtypes=NUMBERS, slack=4)
for name in ("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"):
    scan = getattr(lax, name)
    add(name, lambda x, f=scan: (f(x, 0), f(x, 1, reverse=True)), dtypes=REALS)
WINDOW = (2, 3), (1, 2), ((1, 0), (1, 1))
add("argmax", lambda x: lax.argmax(x, 1, np.int32))
add("argmin", lambda x: lax.argmin(x, 0, np.int32))
add("reduce", lambda x: lax.reduce(abs(x), x.dtype.type(0), lambda a, b: a + b + a * b, [0]))
add("reduce_window", lambda x: lax.reduce_window(x, x.dtype.type(1), lambda a, b: a * b, *WINDOW))
add("reduce_window_sum", lambda x: lax.reduce_window(x, x.dtype.type(0), lax.add, *WINDOW))


def pool(x, combine=lax.max, start=-np.inf):
    return lax.reduce_window(x, start, combine, *WINDOW)


FLOAT = {"dtypes": ("float32",)}
add("reduce_window_max", pool, **FLOAT)
add("reduce_window_min", lambda x: pool(x, lax.min, np.inf), **FLOAT)
add("select_and_gather_add", lambda x: jax.jvp(pool, [x], [x[::-1]]), **FLOAT)
add("select_and_scatter_add", jax.grad(lambda x: (pool(x) ** 2).sum()), **FLOAT)
add(
    "select_and_scatter",
    lambda x: windowed_reductions._select_and_scatter(
        x, lax.ge, (2, 2), (2, 2), ((0, 0), (0, 0)), x[:2, :3], x[0, 0], lax.mul
    ),
)
add("sort", lambda x: lax.sort((x, x[::-1]), 1, num_keys=1), dtypes=NUMBERS)
add("top_k", lambda x: lax.top_k(x, 3))
add("approx_top_k", lambda x: (lax.approx_max_k(x, 2), lax.approx_min_k(x, 2)), **FLOAT)

# Control flow.
add("cond", lambda x: [lax.switch(i.astype(int), [abs, jnp.negative, jnp.sign], x) for i in x[0]])
add("while", lambda x: lax.while_loop(lambda y: y.sum() < 99, lambda y: abs(y) * 2 + 1, x))
add("scan", lambda x: lax.scan(lambda a, b: (a + b, a * b), x[0], x, reverse=True))
add("platform_index", lambda x: lax.platform_dependent(x, tpu=abs, default=jnp.negative))
add("composite", lambda x: lax.composite(lambda y, k: y * k, "my.scale")(x, k=3))
add("eval_jaxpr", lambda x: core.eval_jaxpr_p.bind(x, call_jaxpr=jax.make_jaxpr(abs)(x)))

# Random numbers. XLA:CPU's rng_uniform has a state of its own, so only the range can agree.
add("rng_bit_generator", lambda x: lax.rng_bit_generator(x[0, :4], (9,)), dtypes=("uint32",))
add(
    "rng_uniform",
    lambda x: jnp.floor(lax.rng_uniform(x[0, 0] * 0 + 2, np.float32(2.5), (9,))),
    **FLOAT,
)

# Products.
SUMMED = ((1,), (0,)), ((), ())
add("dot_general", lambda x: jnp.einsum("bij,bkj->bik", x, x), (2, 3, 5), dtypes=NUMBERS)
add(
    "conv_general_dilated",
    lambda x, w: lax.conv_general_dilated(x, w, (2, 1), [(1, 0), (2, 1)], (1, 2), (2, 1), None, 2),
    (2, 4, 6, 5),
    (6, 2, 2, 3),
)
add("fft", lambda x: (jnp.fft.fft2(x), jnp.fft.irfft(jnp.fft.rfft(x))), dtypes=REALS[:2])
add("ragged_dot_general", lambda x, w: lax.ragged_dot(x, w, np.int32([1, 0, 3])), (4, 6), (3, 6, 2))
add(
    "scaled_dot",
    lambda x, s: lax.scaled_dot(x, x.T, lhs_scale=s, rhs_scale=s.T),
    (4, 8),
    (4, 2),
    dtypes=("bfloat16",),
)
add(
    "dot_general_ext",
    lambda x, s: lax.dot_general_ext(x, x.T, SUMMED, lhs_block_scaling=lax.BlockScaling(s)),
    (4, 8),
    (4, 2),
    on_xla=lambda x, s: (x * s.repeat(4, 1)) @ x.T,
)


# Linear algebra. Where signs or phases are open, a case gives what does not depend on them.
def algebra(names, function, dtypes=("float64", "complex64")):
    add(names, function, (2, 5, 5), dtypes=dtypes, slack=50)


def positive(a):
    return a @ a.conj().mT + 9 * jnp.eye(5, dtype=a.dtype)


def reflectors(a):
    packed, scales = jnp.linalg.qr(a, mode="raw")
    return packed.mT, scales


def eig(a):
    values, vectors = linalg.eig(a, compute_left_eigenvectors=False)
    return jnp.sort(abs(values)), a @ vectors - vectors * values[:, None] + 1


def schur(a):
    triangle, vectors = linalg.schur(a)
    return vectors @ triangle @ vectors.conj().mT, jnp.tril(triangle, -2)


def tridiagonal_solve(a):
    below, above = a[:, 0].at[:, 0].set(0), a[:, 1].at[:, -1].set(0)
    return linalg.tridiagonal_solve(below, a[:, 2] + 12, above, a)


algebra("cholesky", lambda a: linalg.cholesky(positive(a)))
algebra(
    "cholesky_update",
    lambda a: linalg.cholesky_update(jnp.triu(positive(a)[0]), a[1, 0]),
    REALS[:1],
)
algebra("custom_linear_solve", lambda a: jnp.linalg.solve(positive(a), a))
algebra("eig", eig)
algebra("eigh", lambda a: jax.tree.map(abs, tuple(linalg.eigh(a))))
algebra("geqp3", lambda a: private_linalg.geqp3(a, jnp.zeros((2, 5), np.int32)))
algebra("geqrf", reflectors)
algebra("hessenberg", linalg.hessenberg)
algebra("householder_product", lambda a: linalg.householder_product(*reflectors(a)))
algebra("lu", linalg.lu)
algebra("lu_pivots_to_permutation", lambda a: linalg.lu_pivots_to_permutation(linalg.lu(a)[1], 5))
algebra("ormqr", lambda a: linalg.ormqr(*reflectors(a), a))
algebra("qr", linalg.qr)
algebra("schur", schur)
algebra("svd", lambda a: jax.tree.map(abs, tuple(linalg.svd(a))))
algebra(
    "symmetric_product", lambda a: linalg.symmetric_product(a, positive(a), beta=2.0), REALS[:2]
)
algebra("triangular_solve", lambda a: linalg.triangular_solve(positive(a), a, conjugate_a=True))
algebra("tridiagonal", lambda a: linalg.tridiagonal(positive(a)))
algebra("tridiagonal_solve", tridiagonal_solve)


# Collectives.
def collective(names, function, on_xla=None, **settings):
    add(names, function, (3, 6), on_xla=on_xla, is_collective=True, **settings)


def along_x(function, *args, **kwargs):
    return lambda x: function(x, "x", *args, **kwargs)


def asynchronous(names, start, on_xla, *args, **kwargs):
    started = along_x(lambda *a, **k: getattr(parallel, start)(*a, **k), *args, **kwargs)
    collective(names, lambda x: started(x).done(), along_x(on_xla, *args, **kwargs))


RING = [(0, 1), (1, 2), (2, 0)]
gather = along_x(lax.all_gather)
psum = along_x(lax.psum)
unreduced = along_x(lax.pcast, to="unreduced")
scatter = along_x(lax.psum_scatter, tiled=True)


def own_row(x):
    return lax.dynamic_slice_in_dim(x, lax.axis_index("x"), 1)


def ragged(x):
    starts, sizes = jnp.arange(DEVICES), jnp.ones(DEVICES, int)
    place = jnp.full(DEVICES, lax.axis_index("x"), int)
    return lax.ragged_all_to_all(x, x * 0, starts, sizes, place, sizes, axis_name="x")


def send(x):
    return lax.precv(lax.psend(x, "x", RING), jax.typeof(x), "x", RING)


def unreduced_extreme(name, x):
    """Only a reduction over an explicit axis makes such an array."""
    devices = jax.devices(jax.config.jax_default_device.platform)[:DEVICES]
    mesh = jax.make_mesh((DEVICES,), ("x",), devices=devices)
    spec = jax.P(unreduced={"x"}, unreduced_kind=getattr(jax.sharding.UnreducedKind, name))
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        x = jax.reshard(x, jax.NamedSharding(mesh, jax.P("x")))
        parts = getattr(lax, f"reduce_{name}")(x, [0], out_sharding=spec)
        combine = along_x(getattr(parallel, f"unreduced_p{name}"))
        return jax.shard_map(combine, mesh=mesh, in_specs=spec, out_specs=jax.P())(parts)


collective("all_gather", along_x(lax.all_gather, axis=1, tiled=True))
collective("all_gather_invariant", along_x(lax.all_gather, to="invarying"), gather)
collective(
    "all_gather_reduced reduced_vary_cast",
    lambda x: lax.pcast(lax.all_gather(x, "x", to="reduced"), "x", to="varying"),
    gather,
)
collective("all_to_all", along_x(lax.all_to_all, 1, 0, tiled=True))
collective("axis_index", own_row)
collective("pbroadcast", along_x(lax.pbroadcast, 1), lambda x: gather(x)[1])
collective(
    "pbroadcast_dynamic",
    lambda x: lax.pbroadcast(x, "x", jnp.int32(psum(x)[0, 0] < 99) * 2),
    lambda x: gather(x)[2],
    dtypes=NUMBERS[:-1],
)
collective("pmax", along_x(lax.pmax))
collective("pmin", along_x(lax.pmin))
collective(
    "pmax_scatter", lambda x: parallel.pmax_scatter(x, "x"), lambda x: own_row(lax.pmax(x, "x"))[0]
)
collective(
    "pmin_scatter", lambda x: parallel.pmin_scatter(x, "x"), lambda x: own_row(lax.pmin(x, "x"))[0]
)
collective("ppermute", along_x(lax.ppermute, RING))
collective(
    "preduced", lambda x: lax.pcast(lax.pcast(psum(x), "x", to="reduced"), "x", to="varying"), psum
)
collective("psend precv", send, along_x(lax.ppermute, RING))
collective("psum", lambda x: lax.psum_p.bind(x, axes=("x",), axis_index_groups=None), psum)
collective("psum_invariant", psum)
collective("pxor", lambda x: parallel._pxor(x, "x"), lambda x: lax.reduce_xor(gather(x), [0]))
collective("ragged_all_to_all", ragged, along_x(lax.all_to_all, 0, 0, tiled=True))
collective("reduce_scatter", scatter)
collective("unreduced_psum vary_unreduced_cast", lambda x: psum(unreduced(x)), psum)
collective("unreduced_reduce_scatter", lambda x: scatter(unreduced(x)), scatter)
for name in ("max", "min"):
    on_xla = functools.partial(getattr(jnp, name), axis=0)
    add(f"unreduced_p{name}", functools.partial(unreduced_extreme, name), (3, 6), on_xla=on_xla)
asynchronous("all_gather_start all_gather_done", "all_gather_start", lax.all_gather, axis=1)
asynchronous(
    "all_to_all_start all_to_all_done", "all_to_all_start", lax.all_to_all, 1, 0, tiled=True
)
asynchronous("ppermute_start ppermute_done", "ppermute_start", lax.ppermute, RING)
asynchronous("psum_invariant_start psum_done", "psum_start", lax.psum)
asynchronous(
    "reduce_scatter_start reduce_scatter_done", "psum_scatter_start", lax.psum_scatter, tiled=True
)
collective(
    "all_gather_reduced_start",
    lambda x: lax.pcast(parallel.all_gather_start(x, "x", to="reduced").done(), "x", to="varying"),
    gather,
)
