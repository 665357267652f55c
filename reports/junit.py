"""JUnit XML: a test case for each result. A known failure is a skip, as an expected failure is in pytest."""

from collections import defaultdict
from xml.etree import ElementTree

from .causes import device_properties, suite_of
from .display import printable, show
from .model import Finding, Report, Result, Severity, Status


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
        suite.extend(_case(name, result, report.strict) for result in results)
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _case(suite: str, result: Result, strict: bool) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=printable(suite), name=printable(result.id))
    if failing := result.failing(strict):
        failure = ElementTree.SubElement(
            case, "failure", type=printable(failing[0].rule), message=printable(failing[0].message)
        )
        failure.text = "\n".join(map(_describe, failing))
    elif result.status is not Status.PASS:
        known = ", ".join(dict.fromkeys(each.defect for each in result.findings if each.defect))
        message = printable(f"{result.status}: {result.reason or known}")
        ElementTree.SubElement(case, "error" if result.status is Status.ERROR else "skipped", message=message)
    elif warnings := [each for each in result.findings if each.severity is Severity.WARNING]:
        ElementTree.SubElement(case, "system-out").text = "\n".join(map(_describe, warnings))
    return case


def _describe(finding: Finding) -> str:
    lines = [f"{finding.severity} {finding.rule}: {finding.message}"]
    for item in finding.items:
        values = f": expected {show(item.expected, 200)}, actual {show(item.actual, 200)}" if item.has_values else ""
        lines.append(f"  - {item.subject}{values}")
    return "\n".join(map(printable, lines))
