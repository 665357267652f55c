"""Give real llama.cpp a silent defect, without a rebuild. Each .cpp file here wraps some of its exported functions."""

import subprocess
from pathlib import Path

from gguf_conformance.targets.discovery import installed_package


class Saboteur:
    def __init__(self, name, folder):
        self.root, self.library = installed_package()[0], folder / f"{name}.so"
        source = Path(__file__).with_name(f"{name}.cpp")
        flags = ["-std=c++17", "-shared", "-fPIC", f"-I{self.root / 'include'}"]
        subprocess.run(["c++", *flags, source, "-o", self.library, "-ldl"], check=True)

    def plant(self, defect, monkeypatch):
        """In every worker that the test starts from now on."""
        monkeypatch.setenv("LD_PRELOAD", str(self.library))
        monkeypatch.setenv("SABOTAGE_LIBRARIES", str(self.root / "llama_cpp" / "lib"))
        monkeypatch.setenv("SABOTAGE", defect)
