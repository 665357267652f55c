"""Name a base's report by all that it depends on."""

import hashlib
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_SOURCES = ("conformance", "fixtures", "generators", "reports", ".github/action")
# `shard` is not among them: shards are dealt from each build's own cases, so the base's report must be whole.
_INPUTS = ("build", "cache-key", "device", "quick", "cases")
_RUNNER = ("RUNNER_OS", "RUNNER_ARCH", "ImageOS", "ImageVersion")
_PROCESSOR = re.compile(r"^(?:model name|flags|Features|CPU part)\s*:.*", re.M)


def cache_key(commit: str, inputs: Mapping[str, str]) -> str:
    sources = sorted(path for name in _SOURCES for path in (_ROOT / name).rglob("*") if "__pycache__" not in path.parts)
    parts = (
        [(path.relative_to(_ROOT).as_posix(), path.read_bytes()) for path in sources if path.is_file()],
        sorted(f"{each.name} {each.version}" for each in importlib.metadata.distributions()),
        [inputs[name] for name in _INPUTS],
        inputs["plugin"] and Path(inputs["plugin"]).expanduser().read_bytes(),
        [os.getenv(name) for name in _RUNNER],
        platform.libc_ver(),
        _processor(),
    )
    return f"gguf-conformance-{commit}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}"


def _processor() -> list[str]:
    """ggml chooses its kernels by the processor, and some defects show with only some kernels."""
    if sys.platform == "darwin":
        return [subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)]
    return sorted(set(_PROCESSOR.findall(Path("/proc/cpuinfo").read_text())))
