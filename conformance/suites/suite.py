"""What a suite is: a name, what it needs of a target, its cases, and a function that judges one."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from gguf_conformance.reports import CaseId

from ..errors import ConformanceError
from ..rules.judgement import Judgement
from ..targets.target import Capability, Needs
from .bench import Bench
from .selection import Selection


class Unsupported(Exception):
    """The target declines this case, for the reason given."""


class Unusable(ConformanceError):
    """No case could be judged as things are, so the run ends."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """One result to be had. A suite's own subclass holds what its judge needs, as plain data."""

    id: CaseId
    # Left out, it is the first set in the suite's `needs`.
    needs: Needs | None = None

    @property
    def group(self) -> Hashable:
        """Cases of one group, whatever their suites, take turns on one bench."""
        return self.id

    @property
    def kept_under(self) -> tuple[str, ...]:
        """The folders in which `--keep` puts its files."""
        return self.id.architecture, self.id.variant


C = TypeVar("C", bound=Case)


@dataclass(frozen=True, kw_only=True)
class Suite(Generic[C]):
    name: str
    # A target takes part if it has all of any one of these sets.
    needs: tuple[Needs, ...]
    # It may give more than were selected; the ids decide.
    cases: Callable[[Selection], Iterable[C]]
    # A function of a module, so that other processes find it. The suite's rules are those in that module.
    judge: Callable[[C, Bench], Judgement]
    # What a case gives the target. Only a model can be the user's own.
    takes: str = "model"
    by_default: bool = True
    # Whether it is also run by default on the user's own models.
    suits_large_models: bool = False
    # Whether it tests code that each architecture has of its own, where a defect in a few says nothing of another.
    tests_graphs: bool = False
    # About how long a group of its cases takes, counted in tiny models loaded and saved.
    cost: int = 1
    # The cases of `--quick`, as globs over `<architecture>/<variant>[/<mode>]`. Without a mode, every mode is meant;
    # a last slash means the case that has none.
    quick: tuple[str, ...] = ("*/plain",)

    @property
    def quick_recipes(self) -> list[str]:
        return ["/".join(glob.split("/")[:2]) for glob in self.quick]

    def is_quick(self, case_id: CaseId) -> bool:
        return any(all(map(fnmatchcase, case_id[1:], glob.split("/"))) for glob in self.quick)

    @property
    def takes_models(self) -> bool:
        return self.takes == "model"

    @property
    def tests_a_converter(self) -> bool:
        return any(Capability.CONVERT in needs for needs in self.needs)
