"""Writes exported executables."""

import ctypes
import os
from pathlib import Path
from typing import Any

import jax

from tilerun import _files, _library, _platforms
from tilerun._jax_internals import compiles

_TakeBytes = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)


def export_executable(compiled: jax.stages.Compiled, path: str | os.PathLike[str]) -> None:
    """Writes a compiled function to a file, which ``tilerun exec`` and C++ run without JAX::

        tilerun.export_executable(jax.jit(predict).lower(weights, x).compile(), "predict.tilerun")

    Other CPUs and later releases load the file too. If this fails, ``path`` is as it was.

    Raises:
        TypeError: ``compiled`` is not the result of ``.lower(...).compile()``.
        ValueError: It was compiled for another platform.
        RuntimeError: It spans several devices, or uses host callbacks, feeds or outer refs.
    """
    if not isinstance(compiled, jax.stages.Compiled):
        raise TypeError(
            "tilerun.export_executable takes the result of jax.jit(f).lower(...).compile(), "
            f"not a {type(compiled).__name__}"
        )
    executable: Any = compiled.runtime_executable()
    if executable.client.platform not in _platforms.OURS:
        raise ValueError(
            "tilerun.export_executable needs a function compiled for tilecpu or tilesim, "
            f"and this one is for {executable.client.platform}"
        )
    if compiles.uses_outer_refs(compiled):
        raise RuntimeError(
            "a function that takes or closes over a jax.Ref cannot be exported; "
            "take the array as an argument, and return its new value"
        )
    used = compiles.used_arguments(compiled)
    args, kwargs = compiled.args_info
    arguments = [*_leaf_names("args", args), *_leaf_names("kwargs", kwargs)]
    results = _leaf_names("result", compiled.out_info)
    names = arguments + results
    constants = [array.tobytes() for array in compiles.hidden_arguments(compiled)]

    serialized = executable.serialize()
    contents = []
    _library.call(
        "tilerun_export",
        serialized,
        len(serialized),
        (ctypes.c_char_p * len(names))(*names),
        (ctypes.c_bool * len(arguments))(*(i not in used for i in range(len(arguments)))),
        len(arguments),
        len(results),
        (ctypes.c_char_p * len(constants))(*constants),
        (ctypes.c_size_t * len(constants))(*map(len, constants)),
        len(constants),
        _TakeBytes(lambda data, size: contents.append(ctypes.string_at(data, size))),
    )
    _files.replace(Path(path), contents[0])


def _leaf_names(root: str, tree: Any) -> list[bytes]:
    paths = (path for path, _ in jax.tree.leaves_with_path(tree))
    return [(root + jax.tree_util.keystr(path)).encode(errors="replace") for path in paths]
