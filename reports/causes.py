"""Group findings by cause, across results."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from .case_id import CaseId
from .display import plural
from .model import Finding, PluginInfo, Report, Result, Severity, State, Status, TargetInfo

_MOST_NAMES = 3


@dataclass
class Cause:
    """A finding, and every result that has one like it."""

    finding: Finding
    results: list[Result] = field(default_factory=list)

    @property
    def label(self) -> str:
        if self.finding.state is State.FIXED:
            return "FIXED"
        return "FAIL" if self.finding.severity is Severity.ERROR else "WARN"

    @property
    def spread(self) -> str:
        """What the cases have in common, which for a run is the first hint at the cause."""
        ids = [CaseId.parse(result.id) for result in self.results]
        architectures, variants = Counter(each.architecture for each in ids), Counter(each.variant for each in ids)
        return f"in {_most_common(architectures, 'architecture')} and {_most_common(variants, 'variant')}"


def _most_common(counts: Counter[str], noun: str) -> str:
    names = [name for name, _ in counts.most_common(_MOST_NAMES)] + ["..."] * (len(counts) > _MOST_NAMES)
    return f"{plural(len(counts), noun)} ({', '.join(names)})"


def architecture_of(report: Report, result: Result) -> str:
    """Empty for results that are named by a path."""
    return CaseId.parse(result.id).architecture if report.command == "run" else ""


def suite_of(report: Report, result: Result) -> str:
    """Results that are named by a path go under their command."""
    return CaseId.parse(result.id).suite if report.command == "run" else report.command


def find_causes(report: Report) -> list[Cause]:
    """What is new or fixed: errors first, and the widest first."""
    causes: dict[object, Cause] = {}
    for result in report.results:
        prefix = architecture_of(report, result) + "."
        for finding in result.findings:
            is_news = finding.state is State.NEW and finding.severity is not Severity.INFO
            if is_news or finding.state is State.FIXED:
                # Without the architecture and block number, cases with one cause fall together.
                subjects = frozenset(re.sub(r"\d+", "N", item.subject.removeprefix(prefix)) for item in finding.items)
                # So do all of a run's warnings under one rule.
                is_general = finding.severity is Severity.WARNING and report.command == "run"
                cause = causes.setdefault((finding.rule, finding.severity, is_general or subjects), Cause(finding))
                if not cause.results or cause.results[-1] is not result:
                    cause.results.append(result)
    order = list(Severity)
    return sorted(causes.values(), key=lambda cause: (order.index(cause.finding.severity), -len(cause.results)))


def known_defects(report: Report) -> list[tuple[str, int, str]]:
    """The name, number of cases and reason of each, in the baseline's order, which puts what matters most first."""
    cases = defaultdict(set)
    for result in report.results:
        for finding in result.findings:
            if finding.state is State.KNOWN and result.is_judged:
                cases[finding.defect].add(result.id)
    defects = report.baseline.defects if report.baseline else {}
    return [(name, len(cases[name]), reason) for name, reason in defects.items() if name in cases]


def tally(report: Report) -> str:
    counts = Counter(result.status for result in report.results)
    listed = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status]) or "nothing judged"
    return f"{report.verdict.upper()}{' (strict)' if report.strict else ''}: {listed}"


def describe_target(report: Report) -> str:
    if (target := report.target) is None:
        return ""
    return _describe(target) + (f", with the converter {_describe(report.converter)}" if report.converter else "")


def _describe(target: TargetInfo) -> str:
    commit = f" ({target.commit})" if target.commit else ""
    device = f" on {target.device}" if target.device else ""
    device += f" ({target.device_description})" if target.device_description else ""
    return f"{target.name} {target.version}{commit}{device}{', a self-check' if target.self_check else ''}"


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


def column_names(report: Report, result: Result) -> tuple[str, str]:
    """What `expected` and `actual` are."""
    if report.command == "diff":
        return "A", "B"
    return ("original", "saved") if suite_of(report, result) == "resave" else ("expected", "actual")
