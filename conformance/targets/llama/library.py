"""A build's shared libraries, seen as one."""

import os
import runpy
from pathlib import Path
from typing import Any

from ..driver import CannotDo

# C++ functions that no installed header declares, under their Itanium names.
ARCH_NAME = "_Z13llm_arch_name8llm_arch"
# The second is its name in older builds.
ARCH_SUPPORTS_SAVE = ("_Z24llama_arch_supports_save8llm_arch", "_Z31llama_model_saver_supports_arch8llm_arch")

# In dependency order, so that each finds the ones before it already loaded.
_LIBRARIES = ("ggml-base", "ggml", "llama")
_FILE_NAMES = ("lib{}.so", "lib{}.dylib", "{}.dll", "lib{}.dll")


class Library:
    """Functions and enum constants as attributes. One that the build lacks raises `CannotDo`."""

    def __init__(self, bindings: str, folder: str) -> None:
        self.ffi: Any = runpy.run_path(bindings)["ffi"]
        self._handles = [self.ffi.dlopen(str(_locate(Path(folder), name))) for name in _LIBRARIES][::-1]
        self.llama_backend_init()
        if not self.ggml_backend_reg_count():
            self.ggml_backend_load_all_from_path(os.fsencode(folder))

    def __getattr__(self, name: str) -> Any:
        for handle in self._handles:
            try:
                symbol = getattr(handle, name)
            except (AttributeError, self.ffi.error):
                continue
            setattr(self, name, symbol)
            return symbol
        raise CannotDo(f"this build has no {name}")

    def has(self, name: str) -> bool:
        try:
            getattr(self, name)
        except CannotDo:
            return False
        return True

    def text(self, pointer: Any) -> str | None:
        return str(self.ffi.string(pointer).decode("utf-8", "surrogateescape")) if pointer else None


def library_in(folder: Path, name: str) -> Path | None:
    return next((path for pattern in _FILE_NAMES if (path := folder / pattern.format(name)).exists()), None)


def _locate(folder: Path, name: str) -> Path:
    if path := library_in(folder, name):
        return path
    raise CannotDo(f"{folder} has no shared {name} library")
