"""Write the tiny models to a folder."""

from collections.abc import Callable, Iterable

from gguf_conformance.generators.writers import WRITERS
from gguf_conformance.reports import Report, Result, Status
from gguf_conformance.reports.json_format import to_json

from ..container.atomic import atomic_tree, atomic_write, files_under
from ..errors import ConformanceError
from ..inputs import PathLike, names, paths_of
from ..outputs import named_place
from ..plugin_loading import plugged_in
from ..reporting.verdict import make_report
from ..rewriting.files import require_not_inputs
from ..suites.expected.corpus import writers_with_logits
from ..version import VERSION

MANIFEST_SCHEMA = 1
_MANIFEST = "manifest.json"


def generate(
    out: PathLike,
    *,
    kind: str = "models",
    architectures: str | Iterable[str] = (),
    seed: int = 0,
    logits: bool = False,
    plugins: PathLike | Iterable[PathLike] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write tiny models, tiny checkpoints or the fault corpus, and `OUT/manifest.json`, with a result for each case.

    `logits` adds token ids and the reference's outputs beside each tiny model.
    """
    if kind not in WRITERS:
        raise ConformanceError(f"there is no kind '{kind}'; use {' or '.join(WRITERS)}")
    if logits and kind != "models":
        raise ConformanceError("--logits is for tiny models; leave out --kind")
    folder, plugin_files = named_place(out, "a folder"), paths_of(plugins)
    with plugged_in(plugin_files) as plugged, atomic_tree(folder, _MANIFEST) as staged:
        writers = (writers_with_logits if logits else WRITERS[kind])(staged, names(architectures), seed)
        entries = []
        for write in writers:
            entries.append(write())
            if progress:
                progress(len(entries), len(writers))
        tool = {"name": "gguf-conformance", "version": VERSION}
        manifest = {"schema": MANIFEST_SCHEMA, "tool": tool, "kind": kind, "seed": seed, "cases": entries}
        manifest |= {"plugins": plugged} if plugged else {}
        with atomic_write(staged / _MANIFEST) as stream:
            stream.write(to_json(manifest).encode())
        require_not_inputs((folder / file for file in files_under(staged)), plugin_files)
    results = [Result(id=str(folder / entry["path"]), status=Status.PASS) for entry in entries]
    return make_report("generate", results, strict=False, plugins=plugged)
