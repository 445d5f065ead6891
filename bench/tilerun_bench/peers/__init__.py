"""The runtimes that ``tilerun bench models`` times, a module for each.

A module's ``load(name)`` gives a model that is ready to run, or None if it lacks that model.
llama.cpp is a program that times itself, so its module has ``seconds(name)`` instead.
"""

import dataclasses
import importlib.util
import os
import shutil
from collections.abc import Callable
from typing import Any

THREADS = len(os.sched_getaffinity(0))


@dataclasses.dataclass(frozen=True)
class Runtime:
    title: str
    module: str
    platform: str = "cpu"  # JAX's, in its process.
    packages: tuple[str, ...] = ()
    program: str | None = None

    def missing(self) -> list[str]:
        """What it needs that is not installed."""
        names = [name for name in self.packages if importlib.util.find_spec(name) is None]
        return names + ([self.program] if self.program and not shutil.which(self.program) else [])


TILECPU = Runtime("tilecpu", "jax_platform", platform="tilecpu")
XLA = Runtime("XLA:CPU", "jax_platform")
OPTIONAL = {
    "onnxruntime": Runtime("ONNX Runtime", "onnx_runtime", packages=("onnx", "onnxruntime")),
    "torch": Runtime("PyTorch", "pytorch", packages=("torch",)),
    "llama.cpp": Runtime("llama.cpp", "llama_cpp", packages=("gguf",), program="llama-bench"),
}


@dataclasses.dataclass
class Loaded:
    run: Callable[[], Any]  # Waits for the results, and returns them all or just the first.
    compile_seconds: float | None = None
    tolerance: float = 0


def family_of(name: str) -> str:
    return name.split("_")[0]
