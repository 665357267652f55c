"""Make one target of what `run` was given, finding only the parts that its suites need."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import ConformanceError
from .converter import Converter, find_converter
from .discovery import NotInstalled, find_target
from .driver import ROUNDED_TOLERANCE
from .names import LLAMA_CPP_PYTHON, REFERENCE
from .target import Capability, Needs, Target

_CPU = "CPU"


def choose_target(
    target: str | Target | None, converter: str | None, needs: Sequence[Needs], scratch: Path, *, may_fall_back: bool
) -> tuple[Target, tuple[str, ...]]:
    """The target, and notes on how it was chosen."""
    converts = [Capability.CONVERT in each for each in needs]
    found = _converter(converter, target) if any(converts) else None
    if found and all(converts):
        # A checkout need not be built for its converter to be tested.
        return Target(found.info, f"{__package__}.driver:FileDriver", converter=found), ()
    runtime, notes = (target, ()) if isinstance(target, Target) else _runtime(target, scratch, may_fall_back)
    return replace(runtime, converter=found), notes


def on_device(target: Target, given: str) -> Target:
    """The target with every block on that ggml device. As in ggml, the name's case does not matter."""
    if not target.has_runtime:
        raise ConformanceError(f"--device is for suites that run a llama.cpp build, and {target.info.name} is not one")
    name = next((each for each in target.devices if each.lower() == given.lower()), None)
    if name is None:
        listed = ", ".join(f"{each} ({description})" for each, description in target.devices.items())
        raise ConformanceError(f"{target.info.name} has no device '{given}'; its devices are {listed}")
    named = replace(target, info=replace(target.info, device=name, device_description=target.devices[name] or None))
    if name == _CPU:
        return replace(named, offloads_to=None, noise=0.0)
    # Backends multiply F32 matrices in F16 or TF32. Only the CPU repacks weights.
    return replace(named, offloads_to=name, noise=ROUNDED_TOLERANCE, repacks=False)


def _converter(converter: str | None, target: str | Target | None) -> Converter:
    if converter is not None:
        return find_converter(converter)
    if not isinstance(target, str) or target == LLAMA_CPP_PYTHON:
        raise ConformanceError(
            f"{LLAMA_CPP_PYTHON} installs no converter; name one with --converter, such as a llama.cpp checkout"
        )
    return find_converter(target)


def _runtime(name: str | None, scratch: Path, may_fall_back: bool) -> tuple[Target, tuple[str, ...]]:
    try:
        return find_target(LLAMA_CPP_PYTHON if name is None else name, scratch), ()
    except NotInstalled as error:
        # A gate that fell back would pass without testing anything.
        if name is not None or not may_fall_back:
            raise
        note = f"{error}. Falling back to the reference saver, a self-check that says nothing about llama.cpp."
        return find_target(REFERENCE, scratch), (note,)
