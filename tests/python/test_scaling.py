"""The examples and the benchmark of docs/scaling.md."""

import re
from pathlib import Path

import jax
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import scaling
from tilerun_bench.traffic import bytes_sent

ROOT = Path(__file__).parents[2]


def test_a_model_too_large_for_one_mk2_trains_on_four(python):
    printed = python(
        f"import runpy; runpy.run_path({str(ROOT / 'examples/four_chips.py')!r})['main']()"
    )
    assert re.search("On one chip: RESOURCE_EXHAUSTED.*does not fit on mk2", printed.stdout)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed.stdout)]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize(
    ("program", "megabytes"), [(scaling.data_parallel, "67.11"), (scaling.stencil, "0.07")]
)
def test_the_table_of_scaling(program, megabytes):
    """On two chips, one sends all its gradients, and the other two rows."""
    assert scaling.cells(program, 2).split(" | ")[2] == megabytes


def test_traffic_counts_loops_and_branches(platform):
    rows = NamedSharding(Mesh(jax.devices(platform), "x"), P("x"))

    @jax.shard_map(mesh=rows.mesh, in_specs=(P("x"), P()), out_specs=P("x"))
    def program(x, flag):
        x = lax.fori_loop(0, 5, lambda _, x: x + lax.psum(x, "x"), x)
        return lax.cond(flag, lambda: lax.ppermute(x, "x", [(0, 1)]), lambda: x)

    x = jax.ShapeDtypeStruct((90,), "float32", sharding=rows)
    text = jax.jit(program).lower(x, True).compile().as_text()
    assert bytes_sent(text, 3) == pytest.approx(5 * 2 * 120 * 2 / 3 + 120)


def test_the_benchmark_compares_a_program_with_xla(python):
    table = python("-m", "tilerun", "bench", "sharding", "--match", "manual_collectives").stdout
    assert "| manual_collectives | 1,024 | 1.00 |" in table
