"""JUnit XML: a test case for each result. A known failure is a skip, as an expected failure is in pytest."""

from collections import defaultdict
from xml.etree import ElementTree

from .display import printable, show
from .model import Finding, Report, Result, Severity, State, Status
from .naming import defect_of, device_properties, is_past, kind_of, message_of, suite_of


def render(report: Report) -> str:
    by_suite = defaultdict(list)
    for result in report.results:
        by_suite[suite_of(report, result)].append(result)
    root = ElementTree.Element("testsuites", name="gguf-conformance")
    for name, results in by_suite.items():
        suite = ElementTree.SubElement(root, "testsuite", name=printable(name))
        if device := device_properties(report):
            properties = ElementTree.SubElement(suite, "properties")
            for field, value in device.items():
                ElementTree.SubElement(properties, "property", name=field, value=printable(value))
        suite.extend(_case(report, name, result) for result in results)
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _case(report: Report, suite: str, result: Result) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=printable(suite), name=printable(result.id))
    if failing := result.failing(report.strict):
        failure = ElementTree.SubElement(
            case, "failure", type=printable(failing[0].rule), message=printable(message_of(failing[0]))
        )
        failure.text = "\n".join(map(_describe, failing))
    elif result.status is not Status.PASS:
        known = (defect_of(report, each) or each.defect for each in result.findings if each.state is State.KNOWN)
        message = printable(f"{result.status}: {result.reason or ', '.join(dict.fromkeys(filter(None, known)))}")
        ElementTree.SubElement(case, "error" if result.status is Status.ERROR else "skipped", message=message)
    if news := [each for each in result.findings if each not in failing and _is_news(result, each)]:
        ElementTree.SubElement(case, "system-out").text = "\n".join(map(_describe, news))
    return case


def _is_news(result: Result, finding: Finding) -> bool:
    if finding.severity is Severity.WARNING and (finding.state is State.NEW or result.status is Status.PASS):
        return True
    return bool(finding.state is State.FIXED or finding.uncovered)


def _describe(finding: Finding) -> str:
    like = f" (like {finding.label})" if finding.label else ""
    lines = [f"{kind_of(finding)} {finding.rule}: {message_of(finding)}{like}"]
    actual = "before the fix" if is_past(finding) else "actual"
    for item in finding.items:
        values = f": expected {show(item.expected, 200)}, {actual} {show(item.actual, 200)}" if item.has_values else ""
        lines.append(f"  - {item.subject}{values}")
        lines += (f"      at {frame}" for frame in item.backtrace or ())
    return "\n".join(map(printable, lines))
