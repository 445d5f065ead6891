"""The example's package, as JAX's users meet it. `tools/check_packages device` installs it."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

DIGITS = Path(__file__).parents[2] / "examples" / "digits.py"
TILERUN = Path(sys.executable).with_name("tilerun")


@pytest.fixture
def run(tmp_path):
    def run_command(*command, status=0, **variables):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "TILERUN_"))}
        env |= {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(DIGITS.parent), **variables}
        done = subprocess.run(
            command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run_command


@pytest.fixture
def python(run):
    def run_code(code, **keywords):
        imports = "import jax, jax.numpy as jnp, numpy as np, pytest, tilerun, toy_device\n"
        return run(sys.executable, "-c", imports + textwrap.dedent(code), **keywords)

    return run_code


def test_it_trains_the_digits_model_with_its_own_products(python):
    done = python("""
        import digits
        training, test = digits.load_data()
        accuracies = []
        for platform in ("tilecpu", "toy"):
            with jax.default_device(jax.devices(platform)[0]):
                accuracies.append(digits.train(platform, training, test, 20).accuracy)
        steps = 20 * (len(training[0]) // digits.BATCH)
        print(accuracies, toy_device.product_count(), "products in", steps, "steps")
        assert accuracies[1] >= max(digits.REQUIRED_ACCURACY, accuracies[0] - 0.005)
        # Each step has a product and its two gradients, and the test has one.
        assert toy_device.product_count() == 3 * steps + 1
    """)
    print(done.stdout)


def test_the_command_says_which_ops_run_on_the_host(run, tmp_path):
    (tmp_path / "script.py").write_text(
        textwrap.dedent("""\
        import sys, jax, numpy as np
        def step(x, _):
            return jax.lax.sin(x @ x), None
        f = jax.jit(lambda x: jax.lax.scan(step, x, length=5)[0])
        for _ in range(int(sys.argv[2])):
            f(np.ones((8, 8), np.float32))
    """)
    )
    for _ in ("compiled", "from the cache"):
        table = run(TILERUN, "ops", "--platform", "toy", "script.py", "--calls", "3").stderr
        assert re.search(r"^host .* 15  sine +f32 +script.py:3$", table, re.MULTILINE)
        assert re.search(r"^toy .* 15  dot_general +f32 +script.py:3$", table, re.MULTILINE)
    refusal = run(TILERUN, "ops", "--platform", "tilecpu", "script.py", status=2)
    assert "name a third platform" in refusal.stderr


def test_it_is_listed_and_has_options_of_its_own(run, python):
    options = {"TILERUN_OPTIONS": 'platform_options: "memory_mib=3"'}
    assert re.search(r"toy:0 +toy-1 +3(\.0+)? MiB", run(TILERUN, "devices", **options).stdout)
    python(
        """
        tilerun.configure(platform_options="memory_mib=3")
        with pytest.raises(jax.errors.JaxRuntimeError, match="toy:0 is out of memory"):
            jnp.ones(1 << 20).block_until_ready()

        def kernels(**options):
            f = jax.jit(lambda x: jnp.tanh(x * x) + x, compiler_options=options)
            return f.lower(jnp.ones(4)).compile().as_text().count("tilerun.device")
        assert (kernels(), kernels(platform_options="fuse=false")) == (1, 3)
    """,
        JAX_PLATFORMS="toy",
    )
    options = {"TILERUN_OPTIONS": 'platform_options: "memory=3"', "JAX_PLATFORMS": "toy"}
    assert "tilesim:0" in run(TILERUN, "devices", status=1, **options).stdout
    assert "allowed: fuse, memory_mib" in python("jax.devices()", status=1, **options).stderr


def test_it_is_not_loaded_until_it_is_asked_for(python):
    python("""
        assert jnp.ones(2).device.platform == "cpu"
        assert "libtoy" not in open("/proc/self/maps").read()
        assert jax.devices("toy")[0].device_kind == "toy-1"
    """)


def test_bad_registrations_are_named(python):
    python("""
        for name, message in [("tilesim", "already a platform"), ("My chip", "lower-case")]:
            with pytest.raises(ValueError, match=message):
                tilerun.register_platform(name, "x.so")
        tilerun.register_platform("lost", "lost.so")
        with pytest.raises(RuntimeError, match=r"loading lost from .*lost.so: .*No such file"):
            jax.devices("lost")
        with pytest.raises(RuntimeError, match="already started"):
            tilerun.register_platform("late", "x.so")
        assert jax.device_put(2.0, jax.devices("toy")[0]) * 3 == 6
    """)


def test_the_link_counts_each_byte_once_and_a_scheduler_saves_memory(python):
    python(
        """
        toy, x = jax.devices()[0], jnp.ones(1000)
        f = jax.jit(lambda x: jax.pure_callback(lambda x: x[:10], x[:10], x))
        f(x).block_until_ready()
        before = tilerun.link_stats(toy)
        f(x).block_until_ready()
        traffic = tilerun.link_stats(toy) - before
        assert (traffic.bytes_to_host, traffic.bytes_from_host) == (4000, 40)

        def temporaries(**options):
            f = jax.jit(lambda x, ws: sum([x @ w for w in ws]), compiler_options=options)
            x = jnp.ones((128, 128))
            return f.lower(x, [x] * 12).compile().memory_analysis().temp_size_in_bytes
        assert temporaries(**{"schedule.scheduler": "POST_ORDER"}) < temporaries() / 2
    """,
        JAX_PLATFORMS="toy",
    )


def test_a_loop_does_not_make_the_same_array_on_each_trip(python):
    python(
        """
        toy, x = jax.devices()[0], jnp.ones((500, 256))
        scan = lambda x: jax.lax.scan(lambda c, a: (jnp.tanh(c * a), c), x[0], x)[1].sum()
        before = tilerun.link_stats(toy)
        jax.jit(jax.grad(scan))(x).block_until_ready()
        assert (tilerun.link_stats(toy) - before).bytes_to_host < 10 * x.nbytes

        # The host's ops need no array for a broadcast that only they read.
        clip = jax.jit(lambda x: jnp.maximum(x, 0).sum()).lower(x).compile()
        assert clip.memory_analysis().temp_size_in_bytes < x.nbytes / 10
        assert jax.jit(lambda x, y: x * y)(1e-30, 1e-10).item() == 0
    """,
        JAX_PLATFORMS="toy",
    )


def test_the_rest_of_jax_and_of_tilerun_works_on_it(python):
    python(
        """
        from jax.sharding import NamedSharding, PartitionSpec as P
        close = lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-4)
        a = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)

        mesh = jax.sharding.Mesh(jax.devices(), ("x",))
        rows = jax.device_put(a, NamedSharding(mesh, P("x")))
        close(jax.jit(lambda x: x.T @ x + 1)(rows), a.T @ a + 1)
        assert toy_device.product_count() == 2

        close(jax.jit(lambda x: jnp.linalg.solve(x, x @ x))(a), a)
        called = jax.jit(lambda x: jax.pure_callback(np.square, x, x + x) - x)
        close(called(a), 4 * a * a - a)
        close(np.from_dlpack(jnp.asarray(a) * 2), 2 * a)

        with tilerun.Infeed.from_arrays(a, batch_size=2) as batches:
            total = jax.lax.fori_loop(0, 4, lambda _, s: s + batches.dequeue(), 0 * a[:2])
            close(total, a.reshape(4, 2, 8).sum(0))
    """,
        JAX_PLATFORMS="toy",
        TILERUN_OPTIONS="device_count: 2",
    )
