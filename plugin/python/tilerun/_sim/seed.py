import operator

from tilerun import _library


def reset_seed(seed: int) -> None:
    """Restarts stochastic rounding on every ``tilesim`` device, as the option ``sim.seed`` would.

    It applies to the programs that are called after it. Nothing is compiled again, and
    ``jax.random`` is not affected.
    """
    import jax

    seed = operator.index(seed)
    if not 0 <= seed < 2**64:
        raise ValueError(f"reset_seed: {seed} is out of range; allowed: 0 to 2**64 - 1")
    jax.devices("tilesim")  # Opens them, if nothing has yet.
    _library.call("tilerun_reset_seed", seed)
