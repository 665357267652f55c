"""Find what keeps a run without failures from passing: a suite that proved nothing, or a model that nothing judged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gguf_conformance.reports import CaseId, Result, SelectionInfo, Severity, State, Status
from gguf_conformance.reports.symptoms import REFUSED, is_failure

from ..globs import matches
from ..targets.target import UNKNOWN_TO_TARGET

# The target does not load or run the model that it was given, or writes nothing from it.
_STOPPING_RULES = ("*.failed", "load.run", "forward.run", "resave.save", "split.load", "split.tool")


def gaps_in(results: Sequence[Result], selection: SelectionInfo, shards: Sequence[str] = ()) -> list[str]:
    """A note for each. `shards` names the parts that the results cover, if they are not the whole run."""
    judged = [result for result in results if result.is_judged]
    # Whoever picks cases may well pick a known crash.
    may_all_stop = bool(selection.cases)
    if shards:
        # A shard may hold just one case of a suite, or none that applies to a model. The merged report tells.
        is_void = not may_all_stop and len(judged) > 1 and _prove_nothing(judged)
        return [f"shard {', '.join(shards)} {_proves_nothing(judged)}"] if is_void else []
    return [*(() if may_all_stop else _void_suites(judged)), *(_unjudged_models(results) if selection.models else ())]


def _void_suites(judged: Sequence[Result]) -> Iterator[str]:
    by_suite = defaultdict(list)
    for result in judged:
        by_suite[CaseId.parse(result.id).suite].append(result)
    void = {name: each for name, each in by_suite.items() if _prove_nothing(each)}
    if "load" in by_suite and "load" not in void:
        # Of a suite that the target declines, only the models that it cannot load or run are left as judged.
        void = {name: each for name, each in void.items() if not all(map(_stops_as_in_load, each))}
    return (f"suite {name} {_proves_nothing(each)}" for name, each in void.items())


def _stops_as_in_load(result: Result) -> bool:
    return any(each.rule in ("load.failed", "load.run") for each in result.findings)


def _proves_nothing(results: Sequence[Result]) -> str:
    return f"proves nothing: a known crash, hang or refusal stops every judged case, such as {results[0].id}"


def _prove_nothing(results: Sequence[Result]) -> bool:
    """One case that fails late is a defect like any other, since it has compared something by then."""
    return all(
        result.status is Status.KNOWN and (_stops_early(result) or (len(results) > 1 and _stops_late(result)))
        for result in results
    )


def _stops_early(result: Result) -> bool:
    rules = [each.rule for each in result.findings if each.severity is Severity.ERROR]
    is_unreadable = result.tensors is None and any(rule.startswith(("container.", "shards.")) for rule in rules)
    return is_unreadable or any(matches(rule, _STOPPING_RULES) for rule in rules)


def _stops_late(result: Result) -> bool:
    """To refuse a saved file is the right answer to the faults that comparing it has found."""
    items = (item for finding in result.findings if finding.state is State.KNOWN for item in finding.items)
    return any(is_failure(item) and not (item.actual == REFUSED and result.tensors) for item in items)


def _unjudged_models(results: Sequence[Result]) -> Iterator[str]:
    """The variant in the id of a user's model is its file's name."""
    by_model = defaultdict(list)
    for result in results:
        case_id = CaseId.parse(result.id)
        by_model[case_id.variant, case_id.architecture].append(result)
    for (name, architecture), own in by_model.items():
        reasons = [result.reason for result in own if not result.is_judged]
        # A target may read the vocabulary of a model that it cannot load.
        if len(reasons) == len(own) or UNKNOWN_TO_TARGET in reasons:
            reason = UNKNOWN_TO_TARGET if UNKNOWN_TO_TARGET in reasons else reasons[0]
            yield f"the model {name} ({architecture}) was not judged: {reason}"
