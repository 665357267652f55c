"""Every tiny checkpoint."""

from collections.abc import Sequence

from gguf_conformance.errors import ConformanceError
from gguf_conformance.globs import matches

from .case import CheckpointCase
from .decoders import DECODER_CASES
from .encoders import ENCODER_CASES
from .families import FAMILY_CASES
from .forms import FORM_CASES

_CASES = (*FAMILY_CASES, *DECODER_CASES, *ENCODER_CASES, *FORM_CASES)
CHECKPOINTS = {case.id: case for case in sorted(_CASES, key=lambda case: case.architecture)}


def select_checkpoints(globs: Sequence[str]) -> list[CheckpointCase]:
    known = sorted({case.architecture for case in CHECKPOINTS.values()})
    for glob in globs:
        if not any(matches(name, [glob]) for name in known):
            raise ConformanceError(f"no checkpoint's architecture matches '{glob}'; there are {', '.join(known)}")
    return [case for case in CHECKPOINTS.values() if matches(case.architecture, globs)]
