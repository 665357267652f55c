"""Find a target by name, and ask it what it knows."""

import importlib.metadata
import os
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import TargetInfo

from ..architectures.registry import active_plugins
from ..errors import ConformanceError
from ..rules.rule import SPEC
from ..version import VERSION
from .command_file import read_command_file
from .commands import OPERATIONS
from .llama.build import find_build
from .llama.header import write_bindings
from .names import GGUF_PY, LLAMA_CPP_PYTHON, REFERENCE
from .target import Target
from .worker import DriverError, Failure

_SURVEY_TIMEOUT = 60.0


class NotInstalled(ConformanceError):
    pass


def find_target(name: str, scratch: Path) -> Target:
    """`scratch` takes files that workers need, and must outlive them."""
    if name == REFERENCE:
        info = TargetInfo(name=REFERENCE, version=VERSION, self_check=True, given=name)
        return surveyed(Target(info, f"{__package__}.reference:ReferenceDriver", (active_plugins(),)))
    # A checkout is most often called llama.cpp, and testing another build in its place would mislead.
    if name == LLAMA_CPP_PYTHON or (name == "llama.cpp" and not os.path.isdir(name)):
        root, version = installed_package()
        info = TargetInfo(name=LLAMA_CPP_PYTHON, version=version)
        return surveyed(_llama_cpp(info, root / "include", root / "llama_cpp" / "lib", scratch))
    if name == GGUF_PY:
        info = TargetInfo(name=GGUF_PY, version=importlib.metadata.version("gguf"), given=name)
        lacks = frozenset({"quantize", "split"})
        return Target(info, f"{__package__}.gguf_py:GgufPyDriver", profile=SPEC, lacks=lacks)
    path = Path(os.path.expanduser(name))
    if name and path.is_dir():
        build = find_build(path.absolute())
        info = TargetInfo(name="llama.cpp", version=build.version or "unreleased", given=name)
        return surveyed(_llama_cpp(info, build.include, build.libraries, scratch))
    if path.suffix.lower() == ".toml":
        described = read_command_file(path)
        arguments = (described.commands, described.refusal_codes, str(scratch))
        lacks = frozenset(OPERATIONS) - set(described.commands)
        driver = f"{__package__}.commands:CommandDriver"
        return Target(
            described.info,
            driver,
            arguments,
            has_logits_command="logits" in described.commands,
            noise=described.tolerance,
            profile=described.profile,
            lacks=lacks,
        )
    raise ConformanceError(
        f"unknown target '{name}'; use {LLAMA_CPP_PYTHON}, {GGUF_PY}, {REFERENCE}, a folder with a llama.cpp build, "
        "or a .toml file of commands"
    )


def surveyed(target: Target) -> Target:
    worker = target.worker()
    try:
        survey = worker.ask("survey", timeout=_SURVEY_TIMEOUT)
        if isinstance(survey, Failure):
            raise DriverError(survey.message)
    except DriverError as error:
        raise ConformanceError(f"{target.info.name} cannot be used: {error}") from None
    finally:
        worker.close()
    info = replace(target.info, commit=survey["commit"])
    return replace(target, info=info, architectures=survey["architectures"], devices=survey.get("devices", {}))


def installed_package() -> tuple[Path, str]:
    """The folder that holds llama-cpp-python's `include` and `llama_cpp`, and its version."""
    try:
        package = importlib.metadata.distribution(LLAMA_CPP_PYTHON)
    except importlib.metadata.PackageNotFoundError:
        raise NotInstalled(
            f"{LLAMA_CPP_PYTHON} is not installed; run `make setup` in the checkout, or `pip install '.[llama]'`"
        ) from None
    return Path(str(package.locate_file(""))), package.version


def _llama_cpp(info: TargetInfo, include: Path, libraries: Path, scratch: Path) -> Target:
    bindings = scratch / "llama_bindings.py"
    write_bindings(include, bindings)
    return Target(
        info, f"{__package__}.llama.driver:LlamaDriver", (str(bindings), str(libraries)), has_runtime=True, repacks=True
    )
