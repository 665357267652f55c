"""A build's shared libraries, seen as one."""

import os
import runpy
from pathlib import Path
from typing import Any

from ..driver import CannotDo
from .backends import backend_folders, backends_in

# C++ functions that no installed header declares, under their Itanium names.
ARCH_NAME = "_Z13llm_arch_name8llm_arch"
# The second is its name in older builds.
ARCH_SUPPORTS_SAVE = ("_Z24llama_arch_supports_save8llm_arch", "_Z31llama_model_saver_supports_arch8llm_arch")

_FILE_NAMES = ("lib{}.so", "lib{}.dylib", "{}.dll", "lib{}.dll")


class Library:
    """Functions and enum constants as attributes. One that the build lacks raises `CannotDo`."""

    def __init__(self, bindings: str, folder: str) -> None:
        self.ffi: Any = runpy.run_path(bindings)["ffi"]
        libraries = Path(folder)
        # `cmake --install` strips the run paths, so each library must find those that it links already loaded.
        base = self.ffi.dlopen(str(_locate(libraries, "ggml-base")))
        self._linked_backends = [self._try_to_open(path) for path in backends_in(libraries)]
        ggml, llama = (self.ffi.dlopen(str(_locate(libraries, name))) for name in ("ggml", "llama"))
        self._handles = [llama, ggml, base]
        # With no backend registered yet, llama_backend_init would take any that ggml's own search finds.
        self._register_backends(libraries)
        self.llama_backend_init()

    def _try_to_open(self, path: Path) -> Any:
        """The handle, or the error. A backend may lack its device's driver, and not be needed."""
        try:
            return self.ffi.dlopen(str(path))
        except OSError as error:
            return error

    def _register_backends(self, libraries: Path) -> None:
        folders = backend_folders(libraries)
        folder = next(filter(backends_in, folders), libraries)
        if not self.ggml_backend_reg_count():
            self.ggml_backend_load_all_from_path(os.fsencode(folder))
        devices = map(self.ggml_backend_dev_get, range(self.ggml_backend_dev_count()))
        if self.GGML_BACKEND_DEVICE_TYPE_CPU not in map(self.ggml_backend_dev_type, devices):
            raise CannotDo(self._why_no_cpu(backends_in(folder), folders))

    def _why_no_cpu(self, backends: list[Path], folders: list[Path]) -> str:
        if not backends:
            return f"it has no ggml backend; there is no ggml-cpu library in {' or '.join(map(str, folders))}"
        opened = [self._try_to_open(path) for path in backends if "ggml-cpu" in path.name]
        if not opened:
            names = ", ".join(path.name for path in backends)
            return f"it has no CPU backend, which every model needs; {backends[0].parent} has only {names}"
        # A release build of ggml does not say why it passes over a library.
        cause = next((each for each in opened if isinstance(each, OSError)), None)
        unfit = f"those in {backends[0].parent} are for another processor or another version of ggml"
        return f"its CPU backend does not load: {cause or unfit}"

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
