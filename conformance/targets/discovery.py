"""Find a target by name, and ask it what it knows."""

import importlib.metadata
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import TargetInfo

from ..errors import ConformanceError
from ..version import VERSION
from .llama.header import write_bindings
from .target import Target
from .worker import Failure, WorkerError

LLAMA_CPP_PYTHON = "llama-cpp-python"
REFERENCE = "reference"

_SURVEY_TIMEOUT = 60.0


class NotInstalled(ConformanceError):
    pass


def find_target(name: str, scratch: Path) -> Target:
    """`scratch` takes files that workers need, and must outlive them."""
    if name == REFERENCE:
        info = TargetInfo(name=REFERENCE, version=VERSION, self_check=True)
        return surveyed(Target(info, f"{__package__}.reference:ReferenceDriver"))
    if name in (LLAMA_CPP_PYTHON, "llama.cpp"):
        return surveyed(_llama_cpp_python(scratch))
    raise ConformanceError(f"unknown target '{name}'; use {LLAMA_CPP_PYTHON} or {REFERENCE}")


def surveyed(target: Target) -> Target:
    worker = target.worker()
    try:
        survey = worker.call("survey", timeout=_SURVEY_TIMEOUT)
        if isinstance(survey, Failure):
            raise WorkerError(survey.message)
    except WorkerError as error:
        raise ConformanceError(f"{target.info.name} cannot be used: {error}") from None
    finally:
        worker.close()
    return replace(target, info=replace(target.info, commit=survey["commit"]), architectures=survey["architectures"])


def installed_package() -> tuple[Path, str]:
    """The folder that holds llama-cpp-python's `include` and `llama_cpp`, and its version."""
    try:
        package = importlib.metadata.distribution(LLAMA_CPP_PYTHON)
    except importlib.metadata.PackageNotFoundError:
        raise NotInstalled(
            f"{LLAMA_CPP_PYTHON} is not installed; run `make setup` in the checkout, or `pip install '.[llama]'`"
        ) from None
    return Path(str(package.locate_file(""))), package.version


def _llama_cpp_python(scratch: Path) -> Target:
    root, version = installed_package()
    bindings = scratch / "llama_bindings.py"
    write_bindings(root / "include", bindings)
    return Target(
        TargetInfo(name=LLAMA_CPP_PYTHON, version=version),
        f"{__package__}.llama.driver:LlamaDriver",
        (str(bindings), str(root / "llama_cpp" / "lib")),
        repacks=True,
    )
