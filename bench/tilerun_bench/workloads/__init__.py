"""The programs that ``tilerun bench`` times."""

from collections.abc import Callable
from typing import Any

Tree = Any
Case = tuple[Callable[..., Tree], tuple[Tree, ...], float]
Builder = Callable[[], Case]


class Workloads(dict[str, tuple[str, Builder]]):
    """The group and the builder of each name."""

    def add(self, group: str) -> Callable[[Builder], Builder]:
        def register(builder: Builder) -> Builder:
            self[builder.__name__] = (group, builder)
            return builder

        return register
