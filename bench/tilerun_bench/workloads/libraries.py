"""Whole programs from scientific libraries, used as their tutorials use them.

``WORKLOADS`` maps a name to ``(group, builder)``; ``builder()`` returns
``(fn, args, tol)``. ``fn`` is pure and meant for ``jax.jit``, ``args`` are seeded
NumPy pytrees, and ``tol`` bounds ``max|got - ref| / max|ref|`` for each
floating-point output leaf. Integer outputs must match exactly.

Each builder imports its own library (see the extra `libraries`) and sets
``jax_enable_x64``, so run a program before building the next one.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tilerun_bench.workloads import Builder, Case, Tree, Workloads

WORKLOADS = Workloads()


def _workload(group: str, x64: bool = True) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        @functools.wraps(builder)
        def build() -> Case:
            jax.config.update("jax_enable_x64", x64)
            return builder()

        WORKLOADS[builder.__name__] = (group, build)
        return build

    return register


def _poisson_matrix(side: int) -> Any:
    """The five-point Laplacian on a square grid, as a SciPy CSR matrix."""
    import scipy.sparse

    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


# Differential equations and solvers.


@_workload("solvers")
def diffrax_ensemble() -> Case:
    """Solve 1000 predator-prey systems with adaptive Tsit5, saving 200 times."""
    import diffrax

    def field(t: Array, y: Array, k: Array) -> Array:
        return jnp.stack([y[0] * (k[0] - k[1] * y[1]), y[1] * (k[3] * y[0] - k[2])])

    def solve(rates: Array) -> Array:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Tsit5(),
            t0=0.0,
            t1=20.0,
            dt0=0.01,
            y0=jnp.array([1.0, 1.0]),
            args=rates,
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 20, 200)),
            stepsize_controller=diffrax.PIDController(rtol=1e-7, atol=1e-7),
        ).ys

    spread = np.random.default_rng(1).uniform(0.8, 1.2, (1000, 4))
    return jax.vmap(solve), (spread * [1.5, 1.0, 3.0, 1.0],), 1e-5


@_workload("solvers", x64=False)
def diffrax_neural_ode() -> Case:
    """Differentiate a batch of 32 neural ODE solves, with the default checkpointed adjoint."""
    import diffrax
    import equinox as eqx

    net = eqx.nn.MLP(2, 2, 64, 2, jax.nn.softplus, jnp.tanh, key=jax.random.key(0))
    weights, structure = eqx.partition(net, eqx.is_array)
    ts = np.linspace(0, 10, 100, dtype=np.float32)

    def loss(weights: Tree, paths: Array) -> Array:
        model = eqx.combine(weights, structure)

        def solve(y0: Array) -> Array:
            return diffrax.diffeqsolve(
                diffrax.ODETerm(lambda t, y, _: model(y)),
                diffrax.Tsit5(),
                t0=0.0,
                t1=10.0,
                dt0=0.1,
                y0=y0,
                saveat=diffrax.SaveAt(ts=ts),
                stepsize_controller=diffrax.PIDController(rtol=1e-3, atol=1e-6, dtmax=0.25),
            ).ys

        return jnp.mean((jax.vmap(solve)(paths[:, 0]) - paths) ** 2)

    phase = np.random.default_rng(2).uniform(0, 6, (32, 1)) + ts
    paths = np.stack([np.sin(phase), np.cos(phase)], -1).astype(np.float32)
    return jax.value_and_grad(loss), (jax.tree.map(np.asarray, weights), paths), 1e-2


@_workload("solvers")
def lineax_gmres() -> Case:
    """Solve convection-diffusion on a 128 x 128 grid with matrix-free, restarted GMRES."""
    import lineax

    def apply(u: Array) -> Array:
        p = jnp.pad(u, 1)
        around = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]
        return 4.02 * u - around + 0.3 * (u - p[:-2, 1:-1])

    def fn(source: Array) -> Array:
        operator = lineax.FunctionLinearOperator(apply, jax.eval_shape(lambda: source))
        return lineax.linear_solve(operator, source, lineax.GMRES(rtol=1e-8, atol=1e-8)).value

    return fn, (np.random.default_rng(4).normal(size=(128, 128)),), 1e-6


@_workload("solvers")
def sparse_cg() -> Case:
    """Run 200 conjugate-gradient steps on a BCSR Poisson matrix with 65,536 rows."""
    from jax.experimental import sparse

    matrix = _poisson_matrix(256)

    def fn(parts: Tree, b: Array) -> Array:
        a = sparse.BCSR(parts, shape=matrix.shape)
        return jax.scipy.sparse.linalg.cg(lambda x: a @ x, b, tol=0.0, maxiter=200)[0]

    b = np.random.default_rng(5).normal(size=matrix.shape[0])
    return fn, ((matrix.data, matrix.indices, matrix.indptr), b), 1e-8


@_workload("solvers")
def cfd_spectral() -> Case:
    """Advance 2-D turbulence on a 256 x 256 grid by 10 pseudo-spectral RK4 steps."""
    from jax_cfd.base import funcutils, grids
    from jax_cfd.spectral import equations, time_stepping

    grid = grids.Grid((256, 256), domain=((0, 2 * np.pi), (0, 2 * np.pi)))

    def fn(vorticity: Array) -> Array:
        step = time_stepping.crank_nicolson_rk4(equations.NavierStokes2D(1e-3, grid), 1e-3)
        return jnp.fft.irfftn(funcutils.repeated(step, 10)(jnp.fft.rfftn(vorticity)))

    return fn, (np.random.default_rng(6).normal(size=grid.shape),), 1e-9


# Statistics.


@_workload("inference")
def numpyro_nuts() -> Case:
    """Take 100 NUTS draws of varying intercepts and slopes: 85 groups, 1000 rows."""
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer import MCMC, NUTS, init_to_median

    def model(group: Array, x: Array, y: Array) -> None:
        mean = numpyro.sample("mean", dist.Normal(0, 5).expand([2]).to_event())
        spread = numpyro.sample("spread", dist.HalfNormal(1).expand([2]).to_event())
        with numpyro.plate("groups", 85):
            line = numpyro.sample("line", dist.Normal(mean, spread).to_event())
        noise = numpyro.sample("noise", dist.Exponential(1))
        tail = numpyro.sample("tail", dist.Gamma(2, 0.1))
        centre = line[group, 0] + line[group, 1] * x
        numpyro.sample("y", dist.StudentT(tail, centre, noise), obs=y)

    def fn(*data: Array) -> Tree:
        # Adaptation would amplify rounding until two backends' chains part.
        kernel = NUTS(
            model,
            step_size=0.01,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            init_strategy=init_to_median,
        )
        mcmc = MCMC(kernel, num_warmup=0, num_samples=100, progress_bar=False)
        mcmc.run(jax.random.key(0), *data)
        return jax.tree.map(lambda draws: draws[:10], mcmc.get_samples())

    rng = np.random.default_rng(7)
    group, x = rng.integers(0, 85, 1000), rng.normal(size=1000)
    line = rng.normal([1.5, -0.6], 0.4, (85, 2))
    y = line[group, 0] + line[group, 1] * x + 0.7 * rng.standard_t(5, 1000)
    return fn, (group, x, y), 1e-5


@_workload("inference", x64=False)
def numpyro_svi() -> Case:
    """Take 300 SVI steps of logistic regression on minibatches of 256 out of 100,000 rows."""
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer import SVI, Trace_ELBO, autoguide

    def model(x: Array, y: Array) -> None:
        w = numpyro.sample("w", dist.Normal(0, 1).expand([x.shape[1]]).to_event())
        with numpyro.plate("rows", len(x), subsample_size=256) as rows:
            numpyro.sample("y", dist.Bernoulli(logits=x[rows] @ w), obs=y[rows])

    def fn(x: Array, y: Array) -> Array:
        guide = autoguide.AutoNormal(model, init_loc_fn=numpyro.infer.init_to_feasible)
        svi = SVI(model, guide, numpyro.optim.Adam(0.02), Trace_ELBO())
        return svi.run(jax.random.key(0), 300, x, y, progress_bar=False).params["w_auto_loc"]

    rng = np.random.default_rng(8)
    x = rng.normal(size=(100_000, 20)).astype(np.float32)
    y = (x @ rng.normal(size=20) + rng.logistic(size=len(x)) > 0).astype(np.float32)
    return fn, (x, y), 1e-3


def _light_curve(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(10)
    t = np.sort(rng.uniform(0, count / 20, count))
    return t, np.sin(t) + rng.normal(0, 0.1, count)


@_workload("inference")
def tinygp_dense() -> Case:
    """Differentiate the likelihood of a quasi-periodic Gaussian process on 1500 points."""
    from tinygp import GaussianProcess, kernels

    def loss(logs: Array, t: Array, y: Array) -> Array:
        p = jnp.exp(logs)
        periodic = kernels.ExpSquared(p[1]) * kernels.ExpSineSquared(p[2], gamma=p[3])
        kernel = p[0] * periodic + p[4] * kernels.Matern32(p[5])
        return -GaussianProcess(kernel, t, diag=p[6]).log_probability(y)

    logs = np.log([1, 20, 6.3, 1, 0.1, 2, 0.01])
    return jax.value_and_grad(loss), (logs, *_light_curve(1500)), 1e-8


@_workload("inference")
def tinygp_quasisep() -> Case:
    """Differentiate a quasiseparable Gaussian process on 50,000 points: scans of 4 x 4 states."""
    from tinygp import GaussianProcess
    from tinygp.kernels import quasisep

    def loss(logs: Array, t: Array, y: Array) -> Array:
        p = jnp.exp(logs)
        kernel = quasisep.SHO(p[0], p[1], p[2]) + quasisep.Matern32(p[3], p[4])
        return -GaussianProcess(kernel, t, diag=p[5], assume_sorted=True).log_probability(y)

    logs = np.log([1, 5, 1, 2, 0.3, 0.01])
    return jax.value_and_grad(loss), (logs, *_light_curve(50_000)), 1e-7


# Physics and biology.


@_workload("physics", x64=False)
def mjx_humanoid() -> Case:
    """Roll 64 humanoids out for 20 steps, with contacts."""
    from importlib import resources

    import mujoco
    from mujoco import mjx

    path = resources.files("mujoco.mjx") / "test_data/humanoid/humanoid.xml"
    host_model = mujoco.MjModel.from_xml_path(str(path))
    model, data = mjx.put_model(host_model), mjx.make_data(host_model)

    def rollout(controls: Array) -> Array:
        def step(state: Tree, control: Array) -> tuple[Tree, None]:
            return mjx.step(model, state.replace(ctrl=control)), None

        return lax.scan(step, data, controls)[0].qpos

    controls = np.random.default_rng(12).uniform(-0.3, 0.3, (64, 20, host_model.nu))
    # Rounding can move one humanoid's first contact by a step, so only the mean is compared.
    return lambda c: jax.vmap(rollout)(c).mean(0), (controls.astype(np.float32),), 3e-3


@_workload("physics")
def dynamiqs_mesolve() -> Case:
    """Solve the Lindblad equation of a driven, lossy Kerr cavity with 48 levels."""
    import dynamiqs as dq

    def fn(drive: Array) -> Array:
        a = dq.destroy(48)
        hamiltonian = 0.02 * a.dag() @ a.dag() @ a @ a + drive * (a + a.dag())
        times = jnp.linspace(0, 10, 101)
        return dq.mesolve(
            hamiltonian,
            [0.5 * a],
            dq.coherent(48, 1.0),
            times,
            exp_ops=[a.dag() @ a],
            progress_meter=False,
        ).expects

    return fn, (np.float64(1.0),), 1e-4


@_workload("physics")
def jaxley_neuron() -> Case:
    """Simulate 50 ms of a Hodgkin-Huxley cell with 31 branches of 4 compartments."""
    import jaxley as jx
    from jaxley.channels import HH

    cell = jx.Cell(jx.Branch(jx.Compartment(), 4), parents=[(i - 1) // 2 for i in range(31)])
    cell.insert(HH())
    soma = cell.branch(0).loc(0.0)
    soma.record(verbose=False)

    def fn(current: Array) -> Array:
        return jx.integrate(cell, data_stimuli=soma.data_stimulate(current, None))

    return fn, (np.where(np.arange(2000) > 200, 0.3, 0.0),), 1e-6


# Libraries with C++ handlers that are registered for "cpu".


@_workload("handlers")
def celerite_orbit() -> Case:
    """Differentiate a Keplerian orbit plus celerite noise on 100,000 points."""
    import celerite2.jax
    from exoplanet_core.jax import ops

    def loss(p: Array, t: Array, y: Array) -> Array:
        sine, cosine = ops.kepler(p[0] * t, jnp.full_like(t, p[1]))
        term = celerite2.jax.terms.SHOTerm(sigma=p[2], rho=p[3], tau=p[4])
        process = celerite2.jax.GaussianProcess(term)
        process.compute(t, diag=jnp.full_like(t, 0.01))
        return -process.log_likelihood(y - 0.8 * sine - 0.1 * cosine)

    start = np.array([1.0, 0.2, 0.5, 3.0, 10.0])
    return jax.value_and_grad(loss), (start, *_light_curve(100_000)), 1e-8
