"""Change a model's keys, tokens or tensors."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gguf_conformance.reports import Report, Result, Severity, Status

from ..container import FormatError
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, expand, names, paths_of
from ..plugin_loading import plugged_in
from ..repairing.consequences import caveats, consequences, in_words, open_editable
from ..repairing.request import Request, carry_out
from ..repairing.token_edits import Token
from ..repairing.writing import output_paths, write
from ..reporting.verdict import make_report
from ..rewriting.files import files_of

# A mapping, or texts such as `KEY=VALUE`.
Pairs = Mapping[Any, Any] | str | Iterable[str]


def edit(
    source: PathLike,
    out: PathLike,
    *,
    set: Pairs = (),
    set_file: Pairs = (),
    unset: str | Iterable[str] = (),
    token_text: Pairs = (),
    token_type: Pairs = (),
    drop_tensor: str | Iterable[str] = (),
    rename_tensor: Pairs = (),
    allow_errors: bool = False,
    strict: bool = False,
    dry_run: bool = False,
    force: bool = False,
    plugins: PathLike | Iterable[PathLike] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write `source` with the changes, which the notes list. If they add an error, it fails, and nothing is written."""
    request = Request(
        values=_pairs(set, "--set", "KEY=VALUE"),
        files=[(key, expand(path)) for key, path in _pairs(set_file, "--set-file", "KEY=FILE")],
        unset=names(unset),
        token_texts=_token_pairs(token_text, "--token-text", "TOKEN=TEXT"),
        token_types=_token_pairs(token_type, "--token-type", "TOKEN=TYPE", at_last=True),
        drops=names(drop_tensor),
        renames=_pairs(rename_tensor, "--rename-tensor", "OLD=NEW"),
    )
    if not any(vars(request).values()):
        raise ConformanceError("there is nothing to change; give --set, --unset or another edit")
    path, plugin_files = existing_file(source), paths_of(plugins)
    with plugged_in(plugin_files) as plugged:
        model = open_editable(path)
        edited = carry_out(request, model, insists=allow_errors)
        inputs = [*files_of(model), *(file for _, file in request.files), *plugin_files]
        paths = output_paths(edited.revision, out, inputs, force)
        found = consequences(model, edited.model, edited.subjects)
        notes = [*(edited.lines or ["nothing changes: the file already is as asked"]), *caveats(model, edited.model)]
    refusing = [each for each in found.added if (not allow_errors if each.severity is Severity.ERROR else strict)]
    notes += [f"new {each.severity}: {in_words(each)}" for each in found.added]
    notes += [f"error that the input had too: {in_words(each)}" for each in found.remaining]
    if refusing:
        is_error = any(each.severity is Severity.ERROR for each in refusing)
        advice = "an error; pass --allow-errors to insist" if is_error else "a warning, which --strict refuses"
        notes.append(f"nothing was written, since the edit adds {advice}")
        results = [Result(id=str(paths[0]), status=Status.FAIL, findings=tuple(found.added))]
    else:
        results = [Result(id=str(each), status=Status.PASS) for each in paths]
    if not (refusing or dry_run):
        try:
            write(edited.revision, paths, replace=force, sources=model.files, progress=progress)
        except FormatError as error:
            raise ConformanceError(f"{path} changed while it was being read: {error}") from None
    return make_report("edit", results, strict=strict, notes=tuple(notes), plugins=plugged)


def _pairs(given: Pairs, option: str, form: str, *, at_last: bool = False) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    pairs = []
    for text in names(given):
        name, equals, value = text.rpartition("=") if at_last else text.partition("=")
        if not (name and equals):
            raise ConformanceError(f"{option} takes {form}, not '{text}'")
        pairs.append((name, value))
    return pairs


def _token_pairs(given: Pairs, option: str, form: str, *, at_last: bool = False) -> list[tuple[Token, Any]]:
    """In a text, digits are an id. A mapping tells the two apart by type."""
    pairs = _pairs(given, option, form, at_last=at_last)
    if isinstance(given, Mapping):
        return pairs
    return [(int(token) if token.isascii() and token.isdigit() else token, value) for token, value in pairs]
