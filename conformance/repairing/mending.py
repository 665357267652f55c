"""Work out a model's repair: judge it, apply the mends on offer, and judge it again. Nothing is written."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from gguf_conformance.reports import Change, Finding, Severity, State

from ..baselines.baseline_file import Baseline
from ..baselines.marking import apply_baseline
from ..container import Model
from ..container.model import SPLIT_KEYS
from ..judging import Scope, judge_model
from ..rules import downloads
from ..rules.judge import judge_files, judge_format
from ..rules.judgement import Judgement, Offer
from ..rules.layout_mends import SWAPPED
from ..rules.mend import Unmendable
from ..rules.rule import SPEC, rules_of
from .revision import Revision, apply, revision_of
from .salvage import salvage
from .staging import renamed, staged

# Each round applies the mends of the first group that has any. Other rules cannot be trusted of a damaged container,
# and a source knows the values that the file's own rules can only infer.
_PRECEDENCE: tuple[Callable[[Offer], bool], ...] = (
    lambda offer: offer.rule.startswith(("container.", "shards.", "spec.")),
    lambda offer: offer.needs_source,
    lambda offer: True,
)
# A mend may be undone by another of its round. One that does not take the second time never will.
_MOST_TRIES = 2
_TAIL = downloads.ends_with_its_tensors.id


@dataclass(frozen=True)
class Repair:
    """What a model comes to once every mend is applied, which may still be faulty."""

    judgement: Judgement
    changes: tuple[Change, ...] = ()
    # Both are None if the files cannot even be rewritten. Without changes, `model` has the bytes of the input.
    revision: Revision | None = None
    model: Model | None = None


@dataclass
class _Progress:
    # The input's name, by which waivers know it.
    name: str
    waivers: Baseline
    changes: list[Change] = field(default_factory=list)
    tries: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    # Why a mend that was on offer could not be made, by rule and subject.
    obstacles: dict[tuple[str, str], str] = field(default_factory=dict)

    def unwaived(self, judgement: Judgement) -> list[Finding]:
        [result] = apply_baseline(self.waivers, [judgement.result(self.name)])
        return [finding for finding in result.findings if finding.state is State.NEW]

    def offers(self, judgement: Judgement) -> list[Offer]:
        """What is waived is left as it is."""
        items = {(each.rule, each.message, item.subject) for each in self.unwaived(judgement) for item in each.items}
        return [
            offer
            for offer in judgement.offers
            if (offer.rule, offer.message, offer.subject) in items
            and self.tries[offer.rule, offer.subject, offer.mend.says] < _MOST_TRIES
            and (offer.rule, offer.subject) not in self.obstacles
        ]

    def note(self, offer: Offer, lines: Iterable[str] = ()) -> None:
        self.changes.append(
            Change(rule=offer.rule, subject=offer.subject, description=offer.mend.says, edits=tuple(lines))
        )

    def apply(self, revision: Revision, offers: Sequence[Offer]) -> Revision:
        self.tries.update({(offer.rule, offer.subject, offer.mend.says) for offer in offers})
        for offer in _one_for_each_mend(offers):
            try:
                revision, lines = apply(revision, offer.mend.make())
            except Unmendable as reason:
                self.obstacles[offer.rule, offer.subject] = str(reason)
                continue
            if lines:
                self.note(offer, lines)
        return revision

    def explained(self, judgement: Judgement) -> Judgement:
        """With the reason beside each item whose mend could not be made."""

        def detailed(finding: Finding) -> Finding:
            items = (
                replace(item, detail=self.obstacles.get((finding.rule, item.subject), item.detail))
                for item in finding.items
            )
            return replace(finding, items=tuple(items))

        return replace(judgement, findings=list(map(detailed, judgement.findings)), offers=[])


def plan_repair(
    given: Model, scope: Scope, waivers: Baseline, names_for: Callable[[Revision], Sequence[str]]
) -> Repair:
    """`names_for` gives the names that the files are to have, since some rules judge those."""
    progress = _Progress(str(given.path), waivers)
    origin, layout = _found_again(given, scope, progress)
    as_it_is = Repair(progress.explained(layout), tuple(progress.changes))
    # Rewriting would hide these faults and leave their damage, such as weights read from the wrong place.
    faults = progress.unwaived(layout.with_repairable_marked())
    faults = [each for each in faults if each.severity is Severity.ERROR and not each.repairable]
    salvaged = salvage(origin, faults) if faults and scope.source else None
    if faults and not salvaged:
        return as_it_is

    by_rewriting = [offer for offer in progress.offers(layout) if not offer.mend.edits]
    for offer in _one_for_each_mend(by_rewriting):
        progress.note(offer)
    origin = salvaged.model if salvaged else origin
    revision = revision_of(origin, little_endian=any(offer.mend is SWAPPED for offer in by_rewriting))
    revision = _merged(revision) if len(origin.files) > len(given.files) else revision
    revision = progress.apply(revision, salvaged.offers if salvaged else ())

    revision, model, judgement = _in_rounds(revision, origin, names_for(revision), scope, progress)
    if salvaged and not salvaged.is_restored_in(revision):
        return as_it_is
    judgement = progress.explained(judgement)
    if progress.changes:
        _account_for_tails(layout, judgement, progress)
    return Repair(judgement, tuple(progress.changes), revision, model)


def _in_rounds(
    revision: Revision, origin: Model, names: Sequence[str], scope: Scope, progress: _Progress
) -> tuple[Revision, Model, Judgement]:
    """Until no mend is on offer. One fault blocks the rules that would find the next."""
    model = staged(revision, names, origin) if progress.changes else renamed(origin, names)
    # The header's mends cost no pass over the data, so they go first. A source needs the data to vouch for its own.
    of_header = replace(scope, depth="header", source=None), _PRECEDENCE[:1] if scope.source else _PRECEDENCE
    for asked, groups in dict.fromkeys([of_header, (scope, _PRECEDENCE)]):
        while offers := _most_urgent(progress.offers(judgement := judge_model(model, asked)), groups):
            revision = progress.apply(revision, offers)
            model = staged(revision, names, origin) if progress.changes else model
    return revision, model, judgement


def _found_again(model: Model, scope: Scope, progress: _Progress) -> tuple[Model, Judgement]:
    """The model as its files really hold it, and what is then still wrong with those."""
    while True:
        layout = judge_format(model) if scope.profile == SPEC else judge_files(model).run(rules_of(downloads), model)
        offer = next((each for each in progress.offers(layout) if each.mend.reread), None)
        if offer is None or offer.mend.reread is None:
            return model, layout
        progress.note(offer)
        model = offer.mend.reread()


def _one_for_each_mend(offers: Sequence[Offer]) -> Iterable[Offer]:
    first: dict[int, Offer] = {}
    for offer in offers:
        first.setdefault(id(offer.mend), offer)
    return first.values()


def _most_urgent(offers: Sequence[Offer], groups: Sequence[Callable[[Offer], bool]]) -> list[Offer]:
    return next(filter(None, (list(filter(is_in, offers)) for is_in in groups)), [])


def _merged(revision: Revision) -> Revision:
    entries = tuple(entry for entry in revision.files[0].entries if entry[0] not in SPLIT_KEYS)
    tensors = tuple(tensor for file in revision.files for tensor in file.tensors)
    return Revision((replace(revision.files[0], entries=entries, tensors=tensors),))


def _account_for_tails(layout: Judgement, judgement: Judgement, progress: _Progress) -> None:
    """A rewritten file ends with its tensors. What followed them is lost only by the user's leave."""
    unwaived = [each for each in progress.unwaived(layout) if each.rule == _TAIL]
    for finding in unwaived:
        message = (
            f"{finding.message}, and a repair would drop it; it may mean that bytes were inserted among the weights, "
            f"so pass --ignore {_TAIL} only if you know what it is"
        )
        judgement.findings.append(replace(finding, severity=Severity.ERROR, message=message))
    for item in () if unwaived else (item for each in layout.findings if each.rule == _TAIL for item in each.items):
        progress.changes.append(Change(rule=_TAIL, subject=item.subject, description="data after the tensors dropped"))
