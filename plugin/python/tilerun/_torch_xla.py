"""The entry points through which torch_xla finds Tilerun. See docs/pytorch.md.

torch_xla makes one of each class whenever it is imported, so that must load nothing.
"""

from torch_xla.experimental.plugins import DevicePlugin

from tilerun import _library


class _Plugin(DevicePlugin):  # type: ignore[misc]
    platform: str

    def library_path(self) -> str:
        _library.load()
        return str(_library.PATH)

    def client_create_options(self) -> dict[str, str]:
        """The last that we hear from torch_xla before the devices get work, so they open here."""
        from tilerun import _lapack
        from tilerun._reports import session

        _lapack.locate()
        _library.call("tilerun_keep_open", self.platform.encode())
        session.on_start(self.platform, process_index=0, holder=_library.load())
        return {"platform": self.platform}

    def configure_single_process(self) -> None:
        """One process always has all the devices, so there is nothing to share out."""


class Tilecpu(_Plugin):
    platform = "tilecpu"


class Tilesim(_Plugin):
    platform = "tilesim"
