"""Compare two files that may be damaged."""

from pathlib import Path

from ..container import FormatError, Model
from ..errors import ConformanceError
from ..rules.judgement import Judgement
from ..rules.unambiguous import read_unambiguous
from .models import compare


def compare_files(a: Path, b: Path) -> Judgement:
    left, right = read_unambiguous(a), read_unambiguous(b)
    if isinstance(left, Model) and isinstance(right, Model):
        try:
            return compare(left, right)
        except FormatError as error:
            raise ConformanceError(f"a file changed while it was being read: {error}") from None
    faults = Judgement()
    for side in (left, right):
        if isinstance(side, Judgement):
            faults.add(side)
    return faults
