"""``tilerun devices``."""

import argparse

import jax

from tilerun import _library, _platforms
from tilerun._reports.text import size


def main(_: argparse.Namespace) -> None:
    jax.config.update("jax_platforms", None)  # List all, whichever JAX_PLATFORMS picks.
    rows = [("DEVICE", "KIND", "MEMORY")]
    jax.devices()  # JAX finds the other packages' platforms as it starts.
    failures = []
    for platform in (*_library.PLATFORMS, *_platforms.THIRD):
        try:
            devices = jax.devices(platform)
        except RuntimeError as error:
            if platform not in _platforms.THIRD:
                raise
            devices = []
            failures.append(str(error))
        for device in devices:
            limit = device.memory_stats().get("bytes_limit")
            memory = "the host's" if limit is None else size(limit)
            rows.append((str(device), device.device_kind, memory))
    kind_width = max(len(kind) for _, kind, _ in rows)
    for name, kind, memory in rows:
        print(f"{name:10}  {kind:{kind_width}}  {memory}")
    if failures:
        raise RuntimeError("\n".join(failures))
