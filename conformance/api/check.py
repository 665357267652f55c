"""Judge files, and certify them."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Report

from ..baselines.marking import apply_baseline, baseline_info
from ..baselines.waivers import find_waivers
from ..certificates.source import SourceFiles
from ..certificates.statement import certificate_text
from ..checking.candidates import find_candidates
from ..checking.examine import Examination, examine_all, settled
from ..checking.files_read import candidate_files, settings_files
from ..checking.fit import with_fit
from ..checking.ladder.judge import with_ladders
from ..checking.measuring import measuring_of, with_quality
from ..compare.source.original import vetted
from ..compare.source.sources import find_source, source_name
from ..inputs import PathLike, existing_file, names, paths_of
from ..judging import Scope, require_choices
from ..outputs import require_separate, require_writable, write_text
from ..plugin_loading import plugged_in
from ..quality.rules import Limits
from ..reporting.verdict import make_report
from ..targets.discovery import find_target


def check(
    paths: PathLike | Iterable[PathLike],
    *,
    depth: str = "data",
    kind: str = "model",
    profile: str = "llama.cpp",
    source: PathLike | None = None,
    pre_tokenizer: str | None = None,
    target: str | None = None,
    text: PathLike | None = None,
    max_kl_divergence: float | None = None,
    min_cosine_similarity: float | None = None,
    ignore: str | Iterable[str] = (),
    config: PathLike | None = None,
    certificate: PathLike | None = None,
    plugins: PathLike | Iterable[PathLike] = (),
    strict: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Judge models, and the files that go with them. The arguments are those of the command."""
    asked = {"profile": profile, "depth": depth, "kind": kind}
    require_choices(asked)
    limits = Limits(max_kl_divergence, min_cosine_similarity)
    measuring = measuring_of(source is not None and target is not None, text, limits)
    asked |= measuring.scope if measuring else {}
    candidates, plugin_files = find_candidates(paths), paths_of(plugins)
    with plugged_in(plugin_files) as plugged:
        notes: tuple[str, ...] = ()
        found = None
        if source is not None:
            found, notes = vetted(find_source(source, pre_tokenizer))
            asked["source"] = source_name(source)
        waivers = find_waivers(names(ignore), None if config is None else existing_file(config))
        source_files = None
        if certificate is not None:
            inputs = [*candidate_files(candidates), *settings_files(config, source), *plugin_files, text]
            require_separate([certificate], inputs)
            require_writable(certificate)
            source_files = SourceFiles.of(found)
        if target is not None and scheduler is None:
            # An unusable target is one error before any work, rather than one for each file.
            with tempfile.TemporaryDirectory() as scratch:
                find_target(target, Path(scratch))
        examination = Examination(Scope(profile, depth, kind, found), target, hashing=certificate is not None)
        examined = examine_all(candidates, examination, jobs, scheduler, progress)
        examined = with_quality(examined, examination, measuring, progress)

    readable = [each for each in examined if each.outline]
    results = [each.result if profile == "spec" else with_fit(each, readable) for each in examined]
    results = with_ladders(results, [each.rung for each in examined], has_source=source is not None)
    results = [settled(result) for result in apply_baseline(waivers, results)]
    report = make_report(
        "check",
        results,
        strict=strict,
        scope=asked,
        notes=notes,
        plugins=plugged,
        target=next((each.target for each in examined if each.target), None),
        baseline=baseline_info(waivers, results) if waivers.defects else None,
    )
    if certificate is not None and report.exit_code:
        return replace(report, notes=(*notes, "no certificate was written, since the check did not pass"))
    if certificate is not None:
        write_text(certificate, certificate_text(report, examined, source_files))
    return report
