"""Small native libraries and programs, compiled for a test."""

import ctypes
import subprocess


def compile_to(out, source, *flags, language="c"):
    out.parent.mkdir(parents=True, exist_ok=True)
    compiler = "cc" if language == "c" else "c++"
    subprocess.run(
        [compiler, "-x", language, "-", "-x", "none", "-o", out, *flags], input=source, text=True, check=True
    )
    return out


class NativeDriver:
    """Each function of a library as a method. This runs in the worker."""

    def __init__(self, library):
        self.library = ctypes.CDLL(library)

    def __getattr__(self, name):
        return getattr(self.library, name)
