"""Mend what `check` finds, where there is one right way to."""

from collections.abc import Callable, Iterable

from gguf_conformance.reports import Report

from ..baselines.marking import baseline_info
from ..baselines.waivers import find_waivers
from ..checking.files_read import settings_files, source_files
from ..compare.source.original import vetted
from ..compare.source.sources import find_source, source_name
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, expand, names, paths_of
from ..judging import Scope, require_choices
from ..plugin_loading import plugged_in
from ..repairing.folders import folder_files, repair_folder
from ..repairing.models import Job, repair_model
from ..reporting.verdict import make_report
from ..rewriting.files import require_not_inputs


def repair(
    path: PathLike,
    out: PathLike | None = None,
    *,
    source: PathLike | None = None,
    dry_run: bool = False,
    pre_tokenizer: str | None = None,
    kind: str = "model",
    profile: str = "llama.cpp",
    ignore: str | Iterable[str] = (),
    config: PathLike | None = None,
    plugins: PathLike | Iterable[PathLike] = (),
    strict: bool = False,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write a file, a shard set or a folder's models with their faults mended. The arguments are those of the command.

    Each result has the `changes`, the files `written`, and the findings that remain. A model that fails is not written.
    """
    asked = {"profile": profile, "kind": kind}
    require_choices(asked)
    if out is None and not dry_run:
        raise ConformanceError("name the output, or pass --dry-run")
    given, plugin_files = expand(path), paths_of(plugins)
    files = folder_files(given, out) if given.is_dir() else [existing_file(given)]
    with plugged_in(plugin_files) as plugged:
        found, notes = (None, ()) if source is None else vetted(find_source(source, pre_tokenizer))
        waivers = find_waivers(names(ignore), None if config is None else existing_file(config))
        inputs = [*files, *settings_files(config, None), *(source_files(found) if found else ()), *plugin_files]
        require_not_inputs([] if out is None else [expand(out)], inputs)
        job = Job(Scope(profile, "data", kind, found), waivers, inputs, strict, dry_run, force, progress)
        results = list(repair_folder(job, given, files, out)) if given.is_dir() else [repair_model(job, given, out)]
    return make_report(
        "repair",
        results,
        strict=strict,
        scope=asked | ({} if source is None else {"source": source_name(source)}),
        notes=notes,
        plugins=plugged,
        baseline=baseline_info(waivers, results) if waivers.defects else None,
    )
