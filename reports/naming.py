"""What every format calls a report's target, its results and their values."""

from .case_id import CaseId
from .model import Finding, PluginInfo, Report, Result, State, TargetInfo

# What `--against` puts in a finding's `defect`. Each says why the finding is excused, and not what is wrong.
EARLIER, UNCOVERED, GENERAL, NEW_SUITE = EXCUSES = ("earlier", "uncovered", "general", "new-suite")


def architecture_of(report: Report, result: Result) -> str:
    """Empty for results that are named by a path."""
    return CaseId.parse(result.id).architecture if report.command == "run" else ""


def suite_of(report: Report, result: Result) -> str:
    """Results that are named by a path go under their command."""
    return CaseId.parse(result.id).suite if report.command == "run" else report.command


def describe_target(report: Report) -> str:
    if (target := report.target) is None:
        return ""
    return _describe(target) + (f", with the converter {_describe(report.converter)}" if report.converter else "")


def _describe(target: TargetInfo) -> str:
    commit = f" ({target.commit})" if target.commit else ""
    device = f" on {target.device}" if target.device else ""
    device += f" ({target.device_description})" if target.device_description else ""
    return f"{target.name} {target.version}{commit}{device}{', a self-check' if target.self_check else ''}"


def describe_baseline(report: Report) -> str:
    """Empty if a run was held against nothing."""
    if report.baseline is None or report.command != "run":
        return ""
    return f"{'against' if report.gate and report.gate.against else 'baseline'} {report.baseline.name}"


def describe_tensors(result: Result) -> str:
    counts = result.tensors
    return f"{counts.identical}/{max(counts.expected, counts.actual)} tensors identical" if counts else ""


def has_shipped_baseline(report: Report) -> bool:
    target, baseline = report.target, report.baseline
    return bool(target and baseline and baseline.name == f"{target.name}-{target.version}.toml")


def noun_of(report: Report) -> str:
    """What a result is of."""
    return "case" if report.command == "run" else "model"


def device_properties(report: Report) -> dict[str, str]:
    """For the formats that have no heading. Empty without `--device`."""
    target = report.target
    fields = {"device": target.device, "device_description": target.device_description} if target else {}
    return {name: value for name, value in fields.items() if value}


def remarks(report: Report) -> list[str]:
    """What applies to every result: the plugins in force, and the report's notes."""
    return [*map(_describe_plugin, report.plugins or ()), *report.notes]


def _describe_plugin(plugin: PluginInfo) -> str:
    names = (f"{name} in place of ours" if name in plugin.replaces else name for name in plugin.architectures)
    return f"the plugin {plugin.name} declares {', '.join(names)}"


def defect_of(report: Report, finding: Finding) -> str | None:
    """The id of a baseline's defect, or of the shipped one that the finding is like."""
    # Released reports have no `gate`, whatever they were held against.
    may_be_against = report.gate is None or report.gate.against
    return finding.label or (None if may_be_against and finding.defect in EXCUSES else finding.defect)


def reasons(report: Report) -> dict[str, str]:
    """By the defect's id, in the order of the baseline and then of the labels, which puts the most harmful first."""
    return {**(report.baseline.defects if report.baseline else {}), **(report.labels or {})}


def is_past(finding: Finding) -> bool:
    """Whether its message and values are the earlier report's. A baseline's stale entry has none."""
    return finding.state is State.FIXED and finding.defect == EARLIER


def kind_of(finding: Finding) -> str:
    if finding.state is State.FIXED:
        return "fixed"
    return f"uncovered {finding.severity}" if finding.uncovered else finding.severity.value


def message_of(finding: Finding) -> str:
    if finding.repairable:
        command = "repair --source" if finding.needs_source else "repair"
        return f"{finding.message} (`{command}` can mend this)"
    return f"before the fix, {finding.message}" if is_past(finding) else finding.message


def column_names(report: Report, result: Result, finding: Finding) -> tuple[str, str]:
    """What `expected` and `actual` are."""
    if report.command == "diff":
        return "A", "B"
    # The other rules of that suite hold the saved file against what it should be, and not against the original.
    is_a_copy = finding.rule.startswith(("diff.", "resave.runtime-")) and suite_of(report, result) == "resave"
    expected, actual = ("original", "saved") if is_a_copy else ("expected", "actual")
    return expected, f"{actual} before the fix" if is_past(finding) else actual
