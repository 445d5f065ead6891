"""Small uses of libraries, each as its own manual shows it. Usage: programs.py NAME RESULTS.npz

A process runs one, since libraries change JAX's configuration as they are imported.
"""

import os
import sys
import tempfile

import jax
import jax.numpy as jnp
import numpy as np

from tilerun_bench.workloads.libraries import WORKLOADS

PROGRAMS = {}


def program(tolerance):
    def register(function):
        PROGRAMS[function.__name__] = lambda: (function(), tolerance)

    return register


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def double_precision():
    jax.config.update("jax_enable_x64", True)


@program(1e-7)
def blackjax_nuts():
    double_precision()
    import blackjax

    sampler = blackjax.nuts(lambda x: -jnp.sum(x**2 / 2 + x**4 / 9), 0.2, jnp.ones(5))

    def step(state, key):
        state, _ = sampler.step(key, state)
        return state, state.position

    return jax.lax.scan(step, sampler.init(jnp.ones(5)), jax.random.split(jax.random.key(0), 40))[1]


@program(0)
def chex_devices_and_assertions():
    import chex

    chex.set_n_cpu_devices(4)
    chex.assert_devices_available(4, "cpu")

    @chex.chexify
    @jax.jit
    def checked(x):
        chex.assert_tree_all_finite(x)
        return x

    try:
        checked(jnp.log(0.0))
        chex.block_until_chexify_assertions_complete()
    except AssertionError:
        return jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(jnp.arange(4))
    raise RuntimeError("the assertion did not fire")


@program(1e-4)
def equinox_with_a_runtime_check():
    import equinox as eqx

    model = eqx.nn.MLP(4, 1, 32, 2, key=jax.random.key(0))

    @eqx.filter_jit
    @eqx.filter_grad
    def gradient(model, x):
        x = eqx.error_if(x, jnp.isnan(x).any(), "a NaN came in")
        return jnp.mean(jax.vmap(model)(x) ** 2)

    try:
        gradient(model, jnp.full((64, 4), jnp.nan))
    except eqx.EquinoxRuntimeError:
        return gradient(model, jnp.array(normal(64, 4)))
    raise RuntimeError("the check did not fire")


@program(1e-3)
def flax_and_optax():
    import optax
    from flax import linen

    model = linen.Sequential([linen.Conv(8, (3, 3)), linen.LayerNorm(), linen.gelu, linen.Dense(1)])
    images = jnp.array(normal(16, 12, 12, 3))
    table = model.tabulate(jax.random.key(0), images, compute_flops=True)
    assert "flops" in table
    weights = model.init(jax.random.key(0), images)
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-2))

    @jax.jit
    def step(weights, state):
        loss, gradient = jax.value_and_grad(lambda w: jnp.var(model.apply(w, images)))(weights)
        updates, state = optimizer.update(gradient, state, weights)
        return optax.apply_updates(weights, updates), state, loss

    state, losses = optimizer.init(weights), []
    for _ in range(20):
        weights, state, loss = step(weights, state)
        losses.append(loss)
    return jnp.stack(losses)


@program(1e-6)
def finufft_and_its_gradient():
    double_precision()
    from jax_finufft import nufft1

    def power(x):
        return jnp.sum(jnp.abs(nufft1(256, jnp.array(normal(5000) + 0j), x, eps=1e-9)) ** 2)

    return jax.jit(jax.value_and_grad(power))(jnp.array(normal(5000, seed=1)) % np.pi)


@program(1e-8)
def jax_md_with_a_neighbour_list():
    double_precision()
    from jax_md import energy, simulate, space

    displacement, shift = space.periodic(16.0)
    find, potential = energy.soft_sphere_neighbor_list(displacement, 16.0)
    positions = jnp.array(normal(256, 2) * 50 % 16)
    neighbours = find.allocate(positions)
    start, advance = simulate.nve(potential, shift, 1e-3)

    def step(_, both):
        state, neighbours = both
        return advance(state, neighbor=neighbours), neighbours.update(state.position)

    state = start(jax.random.key(0), positions, kT=0.1, neighbor=neighbours)
    return jax.lax.fori_loop(0, 100, step, (state, neighbours))[0].momentum


@program(1e-12)
def jaxbind_with_a_python_function():
    double_precision()
    import jaxbind

    def forward(out, args, _):
        out[0][...] = np.cumsum(args[0])

    def transposed(out, args, _):
        out[0][...] = np.cumsum(args[0][::-1])[::-1]

    def shapes(x, **_):
        return ((x.shape, x.dtype),)

    cumsum = jaxbind.get_linear_call(forward, transposed, shapes, shapes)
    return jax.jit(jax.value_and_grad(lambda x: jnp.sum(cumsum(x)[0] ** 2)))(normal(50))


@program(1e-3)
def keras_fit():
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [layers.Conv1D(8, 3), layers.BatchNormalization(), layers.LSTM(8), layers.Dense(1)]
    )
    model.compile("adam", "mse")
    x = normal(256, 12, 3)
    history = model.fit(x, x.mean((1, 2)), epochs=3, verbose=0).history
    return np.array(history["loss"])


@program(1e-10)
def klujax_and_its_gradient():
    import klujax

    rows = jnp.tile(jnp.arange(500, dtype="int32"), 2)
    columns = jnp.concatenate([rows[:500], (rows[:500] + 7) % 500])
    values = jnp.concatenate([jnp.full(500, 4.0), normal(500)])
    return jax.grad(lambda v: klujax.solve(rows, columns, v, jnp.ones(500)).sum())(values)


@program(0)
def numpyro_chooses_the_platform_and_the_devices():
    import numpyro

    numpyro.set_platform()
    numpyro.set_host_device_count(3)
    with numpyro.handlers.seed(rng_seed=0), numpyro.plate("rows", 10**5, 8) as rows:
        return rows, jax.local_device_count()


@program(1e-7)
def optimistix_least_squares():
    double_precision()
    import optimistix

    t = jnp.linspace(0, 4, 200)
    seen = 2 * jnp.exp(-0.7 * t) + normal(200) / 100
    solver = optimistix.LevenbergMarquardt(1e-10, 1e-10)

    def residuals(p, _):
        return p[0] * jnp.exp(p[1] * t) - seen

    return optimistix.least_squares(residuals, solver, jnp.array([1.0, 0.0])).value


@program(0)
def orbax_saves_and_restores_shards():
    jax.config.update("jax_num_cpu_devices", 4)
    import orbax.checkpoint as ocp

    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
    state = {"w": jax.device_put(np.float32(normal(64, 32)), rows), "step": jnp.array(7)}
    with tempfile.TemporaryDirectory() as folder, ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(f"{folder}/state", state)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(f"{folder}/state", jax.tree.map(jnp.zeros_like, state))
    assert restored["w"].sharding == rows
    return restored


@program(1e-4)
def ott_sinkhorn():
    from ott.geometry import pointcloud
    from ott.solvers import linear

    def cost(x):
        cloud = pointcloud.PointCloud(x, jnp.array(normal(300, 3, seed=1) + 1), epsilon=0.5)
        return linear.solve(cloud, threshold=1e-4).reg_ot_cost

    return jax.jit(cost)(jnp.array(normal(200, 3)))


@program(1e-9)
def pennylane_circuit():
    double_precision()
    import pennylane as qml

    # PennyLane needs this on any backend, and JAX has removed it.
    jax.core.is_concrete = lambda x: not isinstance(x, jax.core.Tracer)

    @qml.qnode(qml.device("default.qubit", wires=6), interface="jax")
    def circuit(weights):
        qml.StronglyEntanglingLayers(weights, wires=range(6))
        return qml.expval(qml.PauliZ(0) @ qml.PauliX(3))

    return jax.jit(jax.value_and_grad(circuit))(jnp.array(normal(2, 6, 3)))


@program(1e-10)
def s2fft_there_and_back():
    double_precision()
    import s2fft

    harmonics = s2fft.forward(normal(64, 127), 64, method="jax", reality=True)
    return s2fft.inverse(harmonics, 64, method="jax", reality=True)


def run_workload(build):
    function, arguments, tolerance = build()
    return jax.jit(function)(*arguments), tolerance


for name, (_, build) in WORKLOADS.items():
    PROGRAMS[name] = lambda build=build: run_workload(build)

if __name__ == "__main__":
    results, tolerance = PROGRAMS[sys.argv[1]]()
    kind = jax.devices()[0].device_kind
    np.savez(sys.argv[2], *jax.tree.leaves(results), tolerance=tolerance, kind=kind)
