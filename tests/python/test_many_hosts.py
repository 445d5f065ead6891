"""Real processes under jax.distributed, on the loopback interface."""

import os
import socket
import subprocess
import sys
import textwrap

import pytest

START = """
import os, signal, sys
import jax, jax.numpy as jnp, numpy as np
from jax import P, NamedSharding, lax

address, count, process = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
if count > 1:
    jax.distributed.initialize(address, count, process, coordinator_bind_address=address)
mesh = jax.sharding.Mesh(jax.devices(), "x")

def put(array, *spec):
    sharding = NamedSharding(mesh, P(*spec))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)
"""

TRAIN = """
from jax.experimental import multihost_utils

random = np.random.default_rng(0)
shapes = (32, 96), (32, 8), (96, 256), (256, 8)
x, y, first, second = (random.standard_normal(shape, np.float32) / 4 for shape in shapes)
weights = put(first), put(second, "x")

@jax.jit
def step(weights, x, y):
    def loss(weights):
        return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)

    value, gradients = jax.value_and_grad(loss)(weights)
    return value, jax.tree.map(lambda w, g: w - 0.05 * g, weights, gradients)

for _ in range(10):
    loss, weights = step(weights, put(x, "x"), put(y, "x"))
    print(float(loss).hex())

@jax.jit
@jax.shard_map(mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
def shuffle(x):
    ring = [(i, (i + 1) % 4) for i in range(4)]
    x = lax.all_to_all(lax.ppermute(x, "x", ring), "x", 1, 1, tiled=True)
    return lax.precv(lax.psend(x, "x", ring), jax.typeof(x), "x", ring)

shuffled = shuffle(put(np.arange(16).reshape(4, 4), "x"))
print(multihost_utils.process_allgather(shuffled, tiled=True).tolist())
"""

KILL = """
def maybe_die(trip, x):
    if process == 1 and trip == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return x

@jax.jit
@jax.shard_map(mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
def step(x):
    return lax.fori_loop(0, 9, lambda i, x: lax.psum(jax.pure_callback(maybe_die, x, i, x), "x"), x)

for _ in range(2):
    try:
        step(put(np.ones(2, np.float32), "x")).block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        print(error)
print(jnp.arange(3).sum(), flush=True)
os._exit(0)  # JAX's own exit would wait for the lost process.
"""


MISMATCH = """
import tilerun

def outcome(function, *args):
    try:
        return np.asarray(jax.jit(function, out_shardings=NamedSharding(mesh, P()))(*args))
    except jax.errors.JaxRuntimeError as error:
        return str(error).split(":")[0]

with tilerun.Infeed(np.arange(6).reshape(3, 2)) as feed:
    split = lambda: feed.dequeue(NamedSharding(mesh, P("x")))
    print(outcome(split), outcome(lambda: feed.dequeue()), outcome(split))

def weights(x): return x.sum()
def losses(x): return x.sum()
print(outcome([weights, losses][process], put(np.ones(2), "x")))
"""


@pytest.fixture
def job(tmp_path):
    """Runs code in a process for each number of devices, and returns what each printed."""

    def run(code, platform, device_counts, options=""):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        ours = ("JAX_", "TILERUN_", "GLOO_")
        env = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        env = {k: v for k, v in env.items() if not k.lower().endswith("_proxy")}
        env |= {"JAX_PLATFORMS": platform}
        script = tmp_path / "job.py"
        script.write_text(START + textwrap.dedent(code))
        processes = [
            subprocess.Popen(
                [sys.executable, script, address, str(len(device_counts)), str(index)],
                env=env | {"TILERUN_OPTIONS": f"device_count: {count} {options}"},
                stdout=subprocess.PIPE,
                text=True,
            )
            for index, count in enumerate(device_counts)
        ]
        try:
            return [(p.communicate(timeout=200)[0].splitlines(), p.returncode) for p in processes]
        finally:
            for process in processes:
                process.kill()

    return run


def test_processes_train_to_the_same_bits_as_one(job):
    [(alone, status)] = job(TRAIN, "tilecpu", [4])
    assert status == 0
    assert float.fromhex(alone[9]) < float.fromhex(alone[0]) / 2
    assert alone[10] == "[[15, 3, 7, 11], [12, 0, 4, 8], [13, 1, 5, 9], [14, 2, 6, 10]]"
    assert job(TRAIN, "tilecpu", [3, 1]) == [(alone, 0)] * 2


def test_a_killed_process_is_named_and_the_other_lives(job):
    (survivor, status), (_, killed) = job(KILL, "tilesim", [1, 1])
    assert (status, killed) == (0, -9)
    assert len(survivor) == 3
    for error in survivor[:2]:
        assert error.startswith("UNAVAILABLE")
        assert "waiting for tilesim:1 of process 1: process 1 was lost" in error
    assert survivor[2] == "3"


def test_processes_that_are_out_of_step_get_errors_and_not_each_others_data(job):
    outcomes = job(MISMATCH, "tilecpu", [1, 1], "collectives { timeout_seconds: 3 }")
    assert outcomes == [(["[0 1] [2 3] FAILED_PRECONDITION", "DEADLINE_EXCEEDED"], 0)] * 2


def test_a_clean_job_ends_without_a_word(job, capfd):
    code = """
        import time
        kept = jax.jit(jnp.sum)(put(np.ones(2), "x")).block_until_ready()
        jax.distributed.shutdown()
        time.sleep(1.5)  # The client that `kept` holds looks for the coordinator each second.
    """
    assert job(code, "tilecpu", [1, 1]) == [([], 0)] * 2
    assert capfd.readouterr().err == ""
