"""Each kind of op and the common compositions, over types, layouts, axes and sizes.

``WORKLOADS`` has the form of standard.py. A group is a series: one function in one type, on shapes
in rising order. A function's parameters say by their names what data it takes; see ``_DATA``.
"""

import functools
import inspect
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tilerun_bench.workloads import Case, Tree, Workloads

WORKLOADS = Workloads()

Shapes = Sequence[tuple[int, int]]

# The same amount of data in ever longer rows, and then ever more of it.
_ARRAYS = {
    "by width": [(2**18 // width, width) for width in (3, 9, 33, 500, 20_000)],
    "by size": [(side, side) for side in (200, 1500)],
}
_PRODUCTS = {"by rows": [(rows, 768) for rows in (1, 3, 9, 33, 300)]}
_MATRICES = {"by side": [(2**16 // side**2, side) for side in (3, 9, 20, 35, 100, 256)]}
_IMAGES = {"by channels": [(48, channels) for channels in (1, 3, 9, 32, 100)]}
_SIGNALS = {"by length": [(2**17 // n, n) for n in (6, 64, 67, 1000, 1009, 4096, 2**17)]}
_STATES = {"by width": [(1000, width) for width in (1, 3, 8, 9, 17, 64, 300)]}

_TYPES = {
    "f32": (np.float32, 1e-3),
    "f64": (np.float64, 1e-9),
    "f16": (np.float16, 0.05),
    "bf16": (jnp.bfloat16, 0.2),
    "c64": (np.complex64, 1e-3),
    "c128": (np.complex128, 1e-9),
    "s32": (np.int32, 0),
    "s64": (np.int64, 0),
    "s8": (np.int8, 0),
    "u8": (np.uint8, 0),
}


class _Draws:
    """Seeded data for a point of ``n`` rows of ``m``."""

    def __init__(self, n: int, m: int, dtype: Tree) -> None:
        self.n, self.m, self.dtype = n, m, np.dtype(dtype)
        self.rng = np.random.default_rng(0)

    def values(self, *shape: int) -> np.ndarray:
        if self.dtype.kind in "iu":
            return self.rng.integers(1, 100, shape).astype(self.dtype)
        real = self.rng.standard_normal(shape)
        imaginary = 1j * self.rng.standard_normal(shape) if self.dtype.kind == "c" else 0
        return (real + imaginary).astype(self.dtype)

    def below(self, bound: int, *shape: int) -> np.ndarray:
        return self.rng.integers(0, bound, shape, np.int32)

    def positive_definite(self) -> np.ndarray:
        a = self.values(self.n, self.m, self.m) / (8 * self.m**0.5)
        return a + a.mT.conj() + np.eye(self.m, dtype=self.dtype)


_DATA: dict[str, Callable[[_Draws], Tree]] = {
    "x": lambda d: d.values(d.n, d.m),
    "y": lambda d: d.values(d.n, d.m),
    "row": lambda d: d.values(d.m),
    "column": lambda d: d.values(d.n),
    "square": lambda d: d.values(d.m, d.m),
    "rows_at": lambda d: d.below(d.n, d.n),
    "sorted_rows_at": lambda d: np.sort(d.below(d.n // 8 + 1, d.n)),
    "columns_at": lambda d: d.below(d.m, d.m),
    "shuffle": lambda d: d.rng.permutation(d.n).astype(np.int32),
    "labels": lambda d: d.below(d.m, d.n),
    "each_at": lambda d: d.below(d.m, d.n, d.m),
    "start": lambda _: np.int32(1),
    "seed": lambda _: np.uint32(7),
    "batch": lambda d: d.values(d.n, d.m, d.m),
    "definite": _Draws.positive_definite,
    "images": lambda d: d.values(4, d.n, d.n, d.m),
    "planes": lambda d: d.values(4, d.m, d.n, d.n),
    "filters": lambda d: d.values(3, 3, d.m, d.m),
    "taps": lambda d: d.values(3, 3, 1, d.m),
}


def _build(fn: Callable[..., Tree], type_name: str, n: int, m: int) -> Case:
    dtype, tolerance = _TYPES[type_name]
    jax.config.update("jax_enable_x64", type_name in ("f64", "c128", "s64"))
    draws = _Draws(n, m, dtype)
    return fn, tuple(_DATA[name](draws) for name in inspect.signature(fn).parameters), tolerance


def _sweep(types: str, series: dict[str, Shapes], /, **functions: Callable[..., Tree]) -> None:
    for name, fn in functions.items():
        for type_name in types.split():
            for title, shapes in series.items():
                for n, m in shapes:
                    builder = functools.partial(_build, fn, type_name, n, m)
                    WORKLOADS[f"{name} {type_name} {n}x{m}"] = (
                        f"{name} {type_name} {title}",
                        builder,
                    )


# Elementwise ops.

_FLAT = {"by size": [(200, 200), (512, 512)]}
_sweep(
    "f32 f64 bf16 c64",
    _FLAT,
    divide=lambda x, y: x / (y * y + 1) if x.dtype.kind != "c" else x / (y + 9),
    exp=lambda x: jnp.exp(x),
    expm1=lambda x: jnp.expm1(x),
    log=lambda x: jnp.log(x + 9),
    sqrt=lambda x: jnp.sqrt(x + 9),
    sin=lambda x: jnp.sin(x),
    tanh=lambda x: jnp.tanh(x / 8),
    power=lambda x, y: (x + 9) ** (y / 4),
    absolute=lambda x: jnp.abs(x),
)
_sweep(
    "f32 f64 f16",
    _FLAT,
    erf=lambda x: lax.erf(x),
    erf_inv=lambda x: lax.erf_inv(x / 8),
    lgamma=lambda x: lax.lgamma(x + 9),
    atan2=lambda x, y: jnp.arctan2(x, y),
    sigmoid=lambda x: jax.nn.sigmoid(x),
    gelu=lambda x: jax.nn.gelu(x),
    softplus=lambda x: jax.nn.softplus(x),
    remainder=lambda x: jnp.remainder(x, 0.75),
    to_integer=lambda x: jnp.round(x * 8).astype(jnp.int8),
)
_sweep(
    "s32 s64 u8",
    _FLAT,
    floor_divide=lambda x, y: x // y,
    modulo_constant=lambda x: x % 7,
    bits=lambda x, y: lax.population_count(x ^ (y << 1)) + lax.clz(x),
)

# Broadcasts and movement.

_sweep(
    "f32 c128 u8",
    _ARRAYS,
    add_row=lambda x, row: x + row,
    scale_rows=lambda x, column: x * column[:, None],
    transpose=lambda x: x.T,
    reverse_rows=lambda x: x[:, ::-1],
    every_other=lambda x: x[:, ::2],
    interleave=lambda x, y: jnp.stack([x, y], -1),
    concatenate=lambda x, y: jnp.concatenate([x, y], 1),
    pad=lambda x: jnp.pad(x, 1),
    reflect=lambda x: jnp.pad(x, 2, "reflect"),
    roll=lambda x: jnp.roll(x, 1, 1) + jnp.roll(x, -1, 0),
    repeat=lambda x: jnp.repeat(x, 3, 1),
    moving_slice=lambda x, start: lax.dynamic_slice_in_dim(x, start, x.shape[1] - 1, 1),
    shifted_update=lambda x, y: x.at[:, 1:].add(y[:, :-1]),
)

# Reductions, scans and windows.

_sweep(
    "f32 f64 bf16 s32",
    _ARRAYS,
    sum_rows=lambda x: x.sum(1),
    sum_columns=lambda x: x.sum(0),
    max_rows=lambda x: x.max(1),
    argmax_rows=lambda x: x.argmax(1),
    argmin_columns=lambda x: x.argmin(0),
    cumsum_rows=lambda x: jnp.cumsum(x, 1),
    cummax_columns=lambda x: lax.cummax(x, 0),
)
_sweep(
    "f32 bf16",
    _ARRAYS,
    any_rows=lambda x: (x > 2).any(1),
    variance=lambda x: x.var(0),
    softmax=lambda x: jax.nn.softmax(x),
    logsumexp_columns=lambda x: jax.nn.logsumexp(x, 0),
    layer_norm=lambda x, row: jax.nn.standardize(x, epsilon=1) * row,
    cross_entropy=lambda x, labels: jax.grad(
        lambda x: jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).sum()
    )(x),
    moving_sum=lambda x: lax.reduce_window(x, 0.0, lax.add, (7, 1), (1, 1), "SAME"),
    linear_recurrence=lambda x, y: lax.associative_scan(
        lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (x / 4, y)
    ),
)

# Indexing and sorting.

_sweep(
    "f32 c64 s8",
    _ARRAYS,
    take_rows=lambda x, rows_at: x[rows_at],
    take_columns=lambda x, columns_at: x[:, columns_at],
    take_along=lambda x, each_at: jnp.take_along_axis(x, each_at, 1),
    set_rows=lambda x, y, shuffle: x.at[shuffle].set(y),
    add_rows=lambda x, y, rows_at: x.at[rows_at].add(y),
    add_columns=lambda x, y, columns_at: x.at[:, columns_at].add(y),
    sorted_segments=lambda x, sorted_rows_at: jax.ops.segment_sum(
        x, sorted_rows_at, len(x) // 8 + 1, indices_are_sorted=True
    ),
)
_sweep(
    "f32 s64",
    {"by width": [(2**16 // width, width) for width in (3, 9, 33, 500, 20_000)]},
    sort_rows=lambda x: jnp.sort(x),
    argsort_columns=lambda x: jnp.argsort(x, 0),
    top_k=lambda x: lax.top_k(x, 3)[0],
    histograms=lambda each_at: jax.vmap(lambda i: jnp.bincount(i % 16, length=16))(each_at),
    search=lambda x, row: jnp.searchsorted(jnp.sort(row), x),
    one_hot=lambda x, labels: (jax.nn.one_hot(labels, x.shape[1], dtype=x.dtype) * x).sum(0),
    nonzero=lambda x: jnp.nonzero(x > 1, size=1000),
)

# Products, convolutions, linear algebra and transforms.

_sweep(
    "f32 f64 bf16 c64 s32 s8",
    _PRODUCTS,
    product=lambda x, square: x @ square,
    product_transposed=lambda x, square: x @ square.T,
    outer_products=lambda x, y: x.T @ y,
)
_sweep(
    "f32 f64 c64",
    _ARRAYS,
    matrix_vector=lambda x, row: x @ row,
    vector_matrix=lambda x, column: column @ x,
    row_dots=lambda x, y: jnp.einsum("ij,ij->i", x, y),
)
_sweep(
    "f32 f64 c128",
    _MATRICES,
    batched_product=lambda batch, definite: batch @ definite,
    batched_matrix_vector=lambda batch, x: jnp.einsum("bij,bj->bi", batch, x),
    cholesky=lambda definite: jnp.linalg.cholesky(definite),
    solve=lambda definite, x: jnp.linalg.solve(definite, x[..., None]),
    inverse=lambda definite: jnp.linalg.inv(definite),
    qr=lambda definite: jnp.linalg.qr(definite),
    eigenvalues=lambda definite: jnp.linalg.eigvalsh(definite),
    singular_values=lambda batch: jnp.linalg.svd(batch, compute_uv=False),
)


def _convolve(x: Tree, filters: Tree, layout: str = "NHWC", stride: int = 1) -> Tree:
    groups = x.shape[layout.index("C")] // filters.shape[2]
    return lax.conv_general_dilated(
        x, filters, (stride, stride), "SAME", None, None, (layout, "HWIO", layout), groups
    )


def _pool(images: Tree) -> Tree:
    return lax.reduce_window(images, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


_sweep(
    "f32 f64 bf16",
    _IMAGES,
    convolution=lambda images, filters: _convolve(images, filters),
    strided_convolution=lambda images, filters: _convolve(images, filters, stride=2),
    channels_first=lambda planes, filters: _convolve(planes, filters, "NCHW"),
    depthwise=lambda images, taps: _convolve(images, taps),
    convolution_grad=lambda images, filters: jax.grad(
        lambda *a: (_convolve(*a) ** 2).sum(), (0, 1)
    )(images, filters),
    max_pool=lambda images: _pool(images),
    max_pool_grad=lambda images: jax.grad(lambda x: _pool(x).sum())(images),
    channels_to_front=lambda images: images.transpose(0, 3, 1, 2),
)
_sweep("c64 c128", _SIGNALS, fft=lambda x: jnp.fft.fft(x), fft2=lambda x: jnp.fft.fft2(x))
_sweep("f32", _SIGNALS, real_round_trip=lambda x: jnp.fft.irfft(jnp.fft.rfft(x) ** 2))

# Random numbers.

_sweep(
    "f32 f64",
    _FLAT,
    random_bits=lambda x, seed: jax.random.bits(jax.random.key(seed), x.shape),
    uniform=lambda x, seed: jax.random.uniform(jax.random.key(seed), x.shape, x.dtype),
    normal=lambda x, seed: jax.random.normal(jax.random.key(seed), x.shape, x.dtype),
    key_for_each_row=lambda x, seed: jax.vmap(lambda key: jax.random.uniform(key, (3,)))(
        jax.random.split(jax.random.key(seed), x.size // 8)
    ),
)

# Loops of small steps.


def _scan(step: Callable[[Tree, Tree], Tree], x: Tree) -> Tree:
    return lax.scan(lambda state, item: (step(state, item),) * 2, x[0], x)


_sweep(
    "f32 f64",
    _STATES,
    filter_loop=lambda x: _scan(lambda s, item: 0.9 * s + item, x),
    recurrent_loop=lambda x, square: _scan(
        lambda s, item: jnp.tanh(square @ s / (4 * len(s)) + item), x
    ),
    shift_loop=lambda x: _scan(lambda s, item: jnp.concatenate([item[:1], 0.5 * s[:-1]]) + 1, x),
    assembled_loop=lambda x: _scan(
        lambda s, item: jnp.stack(
            [0.5 * s[i - 1] + item[i] for i in range(min(len(s), 17))] + [item[0]] * (len(s) - 17)
        ),
        x,
    ),
    normalising_loop=lambda x: _scan(lambda s, item: jax.nn.softmax(s + item), x),
    element_update_loop=lambda x: _scan(lambda s, item: s.at[item.argmax()].add(1), x),
)
