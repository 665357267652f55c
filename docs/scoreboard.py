"""Write scoreboard.md by running each target. `make scoreboard` runs this."""

import os
from collections import Counter
from collections.abc import Iterator

from docs.generate import ROOT, page, table, wrap
from gguf_conformance import Report, run
from gguf_conformance.processes.pools import usable_cores
from gguf_conformance.reports import CaseId, Severity, Status
from gguf_conformance.reports.naming import describe_target
from gguf_conformance.suites.catalogue import SUITES

ORACLES = ROOT / ".cache"
OLLAMA = str(ROOT / "docs" / "examples" / "ollama" / "ollama.toml")
OLLAMA_CASES = [*(f"*/{name}/plain*" for name in ("llama", "qwen2", "qwen3", "gemma3", "phi3", "mamba2")), "reject/*"]


def _row(name: str, *reports: Report) -> list[str]:
    def cell(suite: str) -> str:
        counts = Counter(
            each.status for report in reports for each in report.results if CaseId.parse(each.id).suite == suite
        )
        if counts[Status.ERROR]:
            raise SystemExit(f"the suite itself failed in {suite} on {name}")
        judged = counts[Status.PASS] + counts[Status.FAIL]
        return f"{counts[Status.PASS]} of {judged}" if judged else ""

    return [name, *(cell(suite.name) for suite in SUITES)]


def _wrong_plain_models(report: Report) -> dict[str, set[str]]:
    """By architecture, the subjects of the errors of suite `forward`, for `plain` models that the build runs."""
    wrong: dict[str, set[str]] = {}
    for result in report.results:
        case = CaseId.parse(result.id)
        if (case.suite, case.variant, result.status) == ("forward", "plain", Status.FAIL) and result.deviations:
            errors = (finding for finding in result.findings if finding.severity is Severity.ERROR)
            wrong.setdefault(case.architecture, set()).update(item.subject for each in errors for item in each.items)
    return wrong


def _forward_rows(newest: Report, *older: Report) -> Iterator[list[str]]:
    known = _wrong_plain_models(newest)
    yield [describe_target(newest), ", ".join(f"`{name}`" for name in known)]
    for report in older:
        further = {name: subjects - known.get(name, set()) for name, subjects in _wrong_plain_models(report).items()}
        cells = (
            f"`{name}` ({', '.join(sorted(each.removeprefix(f'{name}.') for each in subjects))})"
            for name, subjects in further.items()
            if subjects
        )
        yield [describe_target(report), "Also " + ", ".join(cells)]


def main() -> None:
    os.environ["PATH"] += f"{os.pathsep}{ORACLES / 'tools' / 'bin'}"
    jobs, targets = usable_cores(), ("llama-cpp-python", str(ORACLES / "b9222"), str(ORACLES / "b6191"), "gguf-py")
    reports = [run(target=target, baseline="none", jobs=jobs) for target in targets]
    rows = [_row(describe_target(report), report) for report in reports]
    imported = run(target=OLLAMA, cases=OLLAMA_CASES, jobs=jobs)
    rows.append(_row("Ollama 0.24.0", imported, run(target=OLLAMA, suites="convert", jobs=jobs)))
    paragraphs = [
        "Cases passed, of those that each [target](targets.md) supports, with no baseline, on Linux x86-64.",
        table(("Target", *(suite.name for suite in SUITES)), rows),
        wrap(
            "One defect can fail many cases: llama.cpp's saver drops the chat template, which most models have. The "
            "older builds are also charged with what was added after them. gguf-py is held to the specification only. "
            "Ollama's `load` and `split` are the `plain` models of six architectures, and its `reject` counts what the "
            "import lets in. [Converting](converting.md#run---suite-convert) has the results of llama.cpp's converter."
        ),
        "## What `forward` finds",
        wrap(
            "These `plain` models load and run, and give other outputs than [the reference](suites/forward.md). The "
            "newest build's are [traced](llama-cpp-defects.md). For an older one, the brackets hold the key or tensor "
            "that it ignores or the departure that it makes, or else the output that differs for a cause not traced."
        ),
        table(("Target", "Architectures"), _forward_rows(*reports[:3])),
    ]
    (ROOT / "docs" / "scoreboard.md").write_text(page("How implementations score", paragraphs, "scoreboard"), "utf-8")


if __name__ == "__main__":
    main()
