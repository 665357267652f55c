"""The defects of llama.cpp that ship with the suite: what each does, where it is, and which to fix first."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reports import CaseId, TargetInfo

from ..globs import matches
from ..toml_file import read_toml
from .baseline_file import Baseline, Defect, shipped_baseline

PINNED_TARGET = TargetInfo(name="llama-cpp-python", version="0.3.38")

# An entry for more architectures than this has a star in their place, and may cover some that are sound.
_MOST_NAMED = 40


class Harm(StrEnum):
    """Worst first."""

    WRONG_OUTPUTS = "wrong-outputs"
    LOST_DATA = "lost-data"
    CRASH = "crash"
    REFUSED = "refused"
    SLIGHT = "slight"
    BY_DESIGN = "by-design"
    PACKAGING = "packaging"

    @property
    def label(self) -> str:
        return self.replace("-", " ")

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]

    @property
    def is_fault(self) -> bool:
        return self not in (Harm.BY_DESIGN, Harm.PACKAGING)


_MEANINGS = {
    Harm.WRONG_OUTPUTS: "A model gives wrong logits, embeddings, tokens or text, and no error.",
    Harm.LOST_DATA: "Saving drops or changes part of a model, and gives no error.",
    Harm.CRASH: "The host program aborts or is killed.",
    Harm.REFUSED: "A valid file, or one that llama.cpp has saved, does not load.",
    Harm.SLIGHT: "Outputs move little, or only in drafts that the main model checks.",
    Harm.BY_DESIGN: "llama.cpp means to do this, or there is nothing to check.",
    Harm.PACKAGING: "The package leaves out a part of llama.cpp.",
}


class Published(StrEnum):
    """Whether a published model meets a defect. The most pressing answer comes first."""

    YES = "yes"
    UNKNOWN = "unknown"
    NO = "no"


@dataclass(frozen=True)
class Assessment:
    harm: Harm
    # The functions at fault, by their file's path in llama.cpp's tree.
    source: dict[str, list[str]]
    published: Published
    # Which models, and how that is known.
    evidence: str


def pinned_baseline() -> Baseline:
    baseline = shipped_baseline(PINNED_TARGET)
    assert baseline is not None
    return baseline


@cache
def assessments() -> dict[str, Assessment]:
    """By the defect's id, in the order to fix them: by published models and harm, then as the file has them.

    Slight faults come after all others, whichever models they affect.
    """
    found = {
        name: Assessment(Harm(each["harm"]), _by_file(each["source"]), Published(each["published"]), each["evidence"])
        for name, each in read_toml(FOLDER / "llama-cpp-defects.toml").items()
    }

    def rank(name: str) -> tuple[int, int, int]:
        harm = list(Harm).index(found[name].harm)
        return max(harm, list(Harm).index(Harm.REFUSED)), list(Published).index(found[name].published), harm

    return {name: found[name] for name in sorted(found, key=rank)}


def _by_file(places: list[str]) -> dict[str, list[str]]:
    functions: dict[str, list[str]] = {}
    for place in places:
        path, function = place.split(": ")
        functions.setdefault(path, []).append(function)
    return functions


def ranking() -> list[str]:
    """The ids of the shipped defects, most harmful first. Those that are no fault come last."""
    return list(assessments())


def ranked_defects() -> list[tuple[Defect, Assessment]]:
    defects = {each.id: each for each in pinned_baseline().defects}
    return [(defects[name], assessment) for name, assessment in assessments().items()]


def description(defect: Defect) -> str:
    return defect.reason + (" Whether it shows depends on the processor." if defect.cpu_dependent else "")


def case_globs(defect: Defect) -> list[str]:
    return [glob for match in defect.matches for glob in match.cases]


def example_of(defect: Defect, ids: Sequence[str]) -> str:
    """The first case that the defect's first glob matches."""
    return next(each for each in ids if matches(each, case_globs(defect)[:1]))


def reproducer(defect: Defect, ids: Sequence[str]) -> str:
    return f"gguf-conformance run --baseline none --case {example_of(defect, ids)}"


def architectures_of(defect: Defect, ids: Sequence[str]) -> list[str]:
    """Those of the cases that the defect's globs match.

    A glob cannot be read for them, since one star may stand for several parts of an id. A `tokenize` case is about its
    vocabulary, whichever architecture carries that.
    """
    covered = ((match, each) for match in defect.matches for glob in match.cases for each in fnmatch.filter(ids, glob))
    cases = (CaseId.parse(each) for match, each in covered if match.covers(each))
    return sorted({case.architecture for case in cases if case.suite != "tokenize"})


def affected(defect: Defect, ids: Sequence[str]) -> str:
    """The architectures in words, or nothing if the defect is not about any."""
    names = architectures_of(defect, ids)
    return f"up to {len(names)} architectures" if len(names) > _MOST_NAMED else ", ".join(names)
