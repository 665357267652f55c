"""Write and read certificates: in-toto statements about a model's files. docs/certifying.md describes them."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gguf_conformance.reports import Report, Result, Severity, State
from gguf_conformance.reports.display import clip
from gguf_conformance.reports.json_format import to_json

from ..checking.examine import LONGEST_NAME, Examined
from ..container.remote import Location
from ..container.text_file import read_text
from ..errors import ConformanceError
from ..rules.certificates import Certified
from .source import SourceFiles

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:gguf-conformance:certificate"
SCHEMA = 1


def certificate_text(report: Report, examined: Sequence[Examined], source: SourceFiles | None) -> str:
    """For a report whose verdict is a pass."""
    return to_json(_statement(report, examined, source))


def _statement(report: Report, examined: Sequence[Examined], source: SourceFiles | None) -> dict[str, Any]:
    names = _names([location for each in examined for location, _ in each.hashes])
    models = [_model(report, result, each, names) for result, each in zip(report.results, examined, strict=True)]
    return {
        "_type": STATEMENT_TYPE,
        "subject": [
            {"name": names[location], "digest": {"sha256": sha256}}
            for location, sha256 in dict(pair for each in examined for pair in each.hashes).items()
        ],
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "schema": SCHEMA,
            "tool": report.tool,
            "result": "partial" if any(model["limits"] for model in models) else "pass",
            **(report.scope or {}),
            **(source.fields() if source else {}),
            "strict": report.strict,
            "target": report.target and replace(report.target, given=None),
            "plugins": [replace(plugin, given=None) for plugin in report.plugins or ()],
            "models": models,
        },
    }


def _names(locations: Sequence[Location]) -> dict[Location, str]:
    """Paths from the folder that holds them all, so that nothing is said of this machine."""
    local = {each: Path(os.path.abspath(each)) for each in locations if isinstance(each, Path)}
    root = os.path.commonpath([path.parent for path in local.values()]) if local else ""
    return {
        each: local[each].relative_to(root).as_posix() if isinstance(each, Path) else str(each) for each in locations
    }


def _model(report: Report, result: Result, examined: Examined, names: dict[Location, str]) -> dict[str, Any]:
    reasons = report.baseline.defects if report.baseline else {}
    waivers = [
        {"rule": finding.rule, "subjects": [item.subject for item in finding.items], "reason": reasons[finding.defect]}
        for finding in result.findings
        if finding.defect
    ]
    full = {"profile": "llama.cpp", "depth": "data", "kind": "model"}
    limits = [f"{name} {value}" for name, value in (report.scope or {}).items() if value != full.get(name, value)]
    limits += ["findings waived"] * bool(waivers) + ["rules not run"] * bool(result.blocked)
    architecture = examined.outline and examined.outline.architecture
    # Such a plugin may ask less of the model than llama.cpp does.
    limits += [f"declaration replaced by {each.name}" for each in report.plugins or () if architecture in each.replaces]
    warned = (
        finding for finding in result.findings if (finding.severity, finding.state) == (Severity.WARNING, State.NEW)
    )
    return {
        "files": [names[location] for location, _ in examined.hashes],
        "architecture": architecture and clip(architecture, LONGEST_NAME),
        "digest": {"sha256": examined.digest},
        "limits": limits,
        "warnings": sorted({finding.rule for finding in warned}),
        "waivers": waivers,
        "rules_not_run": result.blocked or {},
        **({"quality": result.quality} if result.quality else {}),
    }


def read_certificate(path: Path) -> list[Certified]:
    try:
        document = json.loads(read_text(path))
        if (document["_type"], document["predicateType"]) != (STATEMENT_TYPE, PREDICATE_TYPE):
            raise ValueError("it is a statement of another kind")
        predicate = document["predicate"]
        if predicate["schema"] != SCHEMA:
            raise ValueError(f"it has schema {predicate['schema']!r}, and this release reads {SCHEMA}")
        if not predicate["models"]:
            raise ValueError("it certifies no models")
        digests = {subject["name"]: _sha256(subject["digest"]["sha256"]) for subject in document["subject"]}
        # A blob that two tags of a store share is listed for each.
        models = {(tuple(model["files"]), tuple(map(str, model["limits"]))): None for model in predicate["models"]}
        if not all(names for names, _ in models):
            raise ValueError("it has a model with no files")
        return [
            Certified(tuple(map(str, names)), tuple(digests[name] for name in names), limits)
            for names, limits in models
        ]
    except KeyError as error:
        raise ConformanceError(f"{path} is not a valid certificate: it lacks {error}") from None
    except (ValueError, TypeError, IndexError, RecursionError) as error:
        raise ConformanceError(f"{path} is not a valid certificate: {error}") from None


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError(f"{text!r:.80} is not a SHA-256")
    return text.lower()
