"""The types that a user asks for in place of a mix's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...container import TENSOR_TYPES
from ...errors import ConformanceError
from .encode import CALIBRATED_ENCODERS, ENCODERS


@dataclass(frozen=True)
class Overrides:
    # Regular expressions, each with a type. The first that is found in a tensor's name decides.
    by_pattern: tuple[tuple[str, str], ...] = ()
    embedding: str | None = None
    output: str | None = None

    def for_name(self, name: str) -> str | None:
        return next((wanted for pattern, wanted in self.by_pattern if re.search(pattern, name)), None)


NO_OVERRIDES = Overrides()


def parse_overrides(tensor_types: Iterable[str], embedding: str | None, output: str | None) -> Overrides:
    """From the values of llama-quantize's three options."""
    return Overrides(
        tuple(map(_pattern_and_type, tensor_types)),
        None if embedding is None else _type_named(embedding, "--token-embedding-type"),
        None if output is None else _type_named(output, "--output-tensor-type"),
    )


def _pattern_and_type(given: str) -> tuple[str, str]:
    # llama-quantize lowers the whole pattern, so that \D means \d.
    pattern, _, wanted = given.lower().partition("=")
    if not pattern or not wanted:
        raise ConformanceError(f"--tensor-type takes PATTERN=TYPE, such as attn_v=q8_0, not '{given}'")
    if re.search(r"\[:[a-z]+:\]", pattern):
        raise ConformanceError(f"--tensor-type '{given}' has a named class of characters; write a range, such as [0-9]")
    try:
        re.compile(pattern)
    except re.error as error:
        raise ConformanceError(f"--tensor-type '{given}' does not begin with a regular expression: {error}") from None
    return pattern, _type_named(wanted, "--tensor-type")


def _type_named(given: str, option: str) -> str:
    name, known = given.upper(), [each for each in TENSOR_TYPES if each in ENCODERS or each in CALIBRATED_ENCODERS]
    if name not in known:
        reason = f"{name} has no encoder here" if name in TENSOR_TYPES else f"there is no tensor type '{given}'"
        raise ConformanceError(f"{option}: {reason}; the types are {', '.join(known)}")
    return name
