from gguf_conformance.reports import Severity


def subjects(source, severity=Severity.ERROR):
    """The subjects of each rule's findings at one severity, from a report, a result or a list of findings."""
    results = getattr(source, "results", [source])
    found = {}
    for result in results:
        for finding in getattr(result, "findings", result):
            if finding.severity is severity:
                found.setdefault(finding.rule, []).extend(item.subject for item in finding.items)
    return found


def warnings(source):
    return subjects(source, Severity.WARNING)
