"""The names by which JAX knows our platforms. tilecpu is "cpu" while it stands in for XLA:CPU."""

from collections.abc import Container
from pathlib import Path

from tilerun import _library

_stands_in = False

# The platforms that other packages have registered, and their libraries.
THIRD: dict[str, Path] = {}


def stands_in() -> bool:
    return _stands_in


def set_stands_in(value: bool) -> None:
    """Call it as JAX starts its platforms."""
    global _stands_in
    _stands_in = value


def behind(name: object) -> str | None:
    """The platform of ours that JAX means by ``name``, if any."""
    if name == "cpu" and _stands_in:
        return "tilecpu"
    return name if name in _library.PLATFORMS or name in THIRD else None


class _Ours:
    def __contains__(self, name: object) -> bool:
        return behind(name) is not None


OURS: Container[str] = _Ours()
