"""The models that suites give to a target, and the ways of loading each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

from gguf_conformance.generators.plan import start
from gguf_conformance.generators.recipes import Recipe, recipes_of
from gguf_conformance.reports import CaseId

from ..architectures import KeyFault, ModelView, keys
from ..architectures.registry import architecture_name, is_declared, view_of
from ..container import FormatError, Model, open_model
from ..globs import matches
from ..rules.judge import judge_files
from ..rules.judgement import Judgement
from ..rules.naming import architecture_is_named
from ..rules.unreadable import judge_unreadable
from ..targets.driver import LoadOptions

# A generated type that llama.cpp repacks on both x86 and Arm.
_REPACKED_TYPE = "Q4_0"


@dataclass(frozen=True)
class Specimen:
    """A tiny model that is yet to be written or, with a `path`, the user's own. Its variant is then its file's name."""

    architecture: str
    variant: str
    path: Path | None = None
    has_mtp: bool = False
    may_be_repacked: bool = False
    # It has a tokenizer and no tensors.
    is_vocabulary: bool = field(default=False, kw_only=True)
    # Why ggml cannot read it.
    damage: Judgement | None = field(default=None, compare=False)

    @property
    def recipe(self) -> Recipe | None:
        return None if self.path else recipes_of(self.architecture)[self.variant]

    def case_id(self, suite: str, mode: str = "") -> CaseId:
        return CaseId(suite, self.architecture, self.variant, mode)

    @property
    def whole(self) -> LoadOptions:
        """With every block, and the weights as stored."""
        return LoadOptions(mtp=self.has_mtp)

    def loadings(self, target_repacks: bool) -> dict[str, LoadOptions]:
        """By mode. Weights stay as stored except in `repack`, so that a fault of repacking hides no other."""
        found = {"mtp-on": self.whole, "mtp-off": LoadOptions()} if self.has_mtp else {"": self.whole}
        if target_repacks and self.may_be_repacked:
            found["repack"] = self.whole._replace(repack=True)
        return found


def has_mtp(view: ModelView) -> bool:
    """A declared architecture without MTP may use the key for something else, as graniteswitch does for its router."""
    may_have = view.architecture.mtp is not None or not is_declared(view)
    return may_have and view.main_block_count < view.block_count


def generated(recipe: Recipe) -> Specimen:
    architecture, variant = recipe.architecture, recipe.variant
    return Specimen(
        architecture.name,
        variant.name,
        has_mtp=has_mtp(start(architecture, variant)),
        may_be_repacked=variant.tensor_type == _REPACKED_TYPE,
    )


def own_models(paths: Sequence[Path], architectures: Sequence[str]) -> Iterator[Specimen]:
    """Each model of those architectures once, however many of its shards are named."""
    seen: set[Path] = set()
    taken: set[tuple[str, str]] = set()
    for path in paths:
        specimen = _read(path)
        assert specimen.path
        if specimen.path.resolve() in seen or not matches(specimen.architecture, architectures):
            continue
        seen.add(specimen.path.resolve())
        # Files of one name in different folders must not share an id.
        architecture = specimen.architecture.replace("/", "_")
        names = chain([specimen.variant], (f"{specimen.variant}~{number}" for number in count(2)))
        variant = next(name for name in names if (architecture, name) not in taken)
        taken.add((architecture, variant))
        yield replace(specimen, architecture=architecture, variant=variant)


def _read(path: Path) -> Specimen:
    try:
        model = open_model(path)
        judgement = judge_files(model)
    except FormatError as error:
        return Specimen("unknown", path.name, path, damage=judge_unreadable(error))
    if not judgement.findings:
        judgement.run([architecture_is_named], model)
    first, name = path.with_name(model.path.name), architecture_name(model) or "unknown"
    if judgement.findings:
        # Mends hold on to the model, and a specimen goes to other processes.
        return Specimen(name, first.name, first, damage=replace(judgement, offers=[]))
    if not model.tensors and keys.TOKENS.name in model.metadata:
        return Specimen(name, first.name, first, is_vocabulary=True)
    return Specimen(name, first.name, first, _states_mtp(model), model.is_quantized)


def _states_mtp(model: Model) -> bool:
    try:
        return has_mtp(view_of(model))
    except KeyFault:
        return False
