"""Adapts a module that is slow to import, if the program ever imports it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


def after_import(name: str, adapt: Callable[[Any], None]) -> None:
    """Calls ``adapt`` on the module, now or before its importer sees it."""
    if name in sys.modules:
        adapt(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, adapt))


class _Finder:
    def __init__(self, name: str, adapt: Callable[[Any], None]) -> None:
        self._name: str | None = name
        self._adapt = adapt

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != self._name:
            return None
        self._name = None  # The search below comes here too.
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._name = name
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: Any) -> None:
                execute(module)
                self._adapt(module)

            spec.loader.exec_module = execute_and_adapt
        return spec
