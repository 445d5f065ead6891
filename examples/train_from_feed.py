"""Trains a classifier inside one jit. Batches stream in, and the loss streams out as it runs."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import tilerun

STEPS, BATCH, HIDDEN = 3000, 128, 64
LEARNING_RATE = 0.3
REPORT_EVERY = 250


def rings() -> Iterator[dict[str, Any]]:
    """Points in the plane, labelled by which of three rings they lie on."""
    random = np.random.default_rng(0)
    for _ in range(STEPS):
        label, angle = random.integers(3, size=BATCH), random.uniform(0, 2 * np.pi, BATCH)
        radius = (1 + label + random.normal(0, 0.15, BATCH)) / 2
        yield {
            "point": np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1),
            "label": label,
        }


def loss_of(params: Any, batch: dict[str, Array]) -> Array:
    logits = jax.nn.relu(batch["point"] @ params["in"] + params["bias"]) @ params["out"]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), batch["label"][:, None], 1).mean()


@jax.jit
def train(params: Any, batches: tilerun.Infeed, losses: tilerun.Outfeed) -> Any:
    def step(params: Any) -> Any:
        loss, gradient = jax.value_and_grad(loss_of)(params, batches.dequeue())
        losses.enqueue(loss)
        return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, params, gradient)

    return lax.while_loop(lambda _: batches.has_next(), step, params)


def main() -> None:
    random = np.random.default_rng(1)
    params = {
        "in": random.normal(size=(2, HIDDEN)) / 2,
        "bias": random.normal(size=HIDDEN) / 2,
        "out": np.zeros((HIDDEN, 3)),
    }
    with tilerun.Infeed(rings()) as batches, tilerun.Outfeed() as losses:
        train(params, batches, losses)  # Returns at once.
        for step, loss in enumerate(losses, 1):
            if step == 1 or step % REPORT_EVERY == 0:
                print(f"step {step:4}  loss {loss:.4f}", flush=True)
        stats = batches.stats()
    print(f"The program waited {stats.device_wait_seconds:.2f} s for data.")
    print(f"The generator waited {stats.host_wait_seconds:.2f} s for room.")


if __name__ == "__main__":
    with jax.default_device(jax.devices("tilecpu")[0]):
        main()
