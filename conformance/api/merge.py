"""Join a model's shards."""

from gguf_conformance.reports import Report

from ..container import resave
from ..container.atomic import atomic_set
from ..container.model import SPLIT_COUNT
from ..errors import ConformanceError
from ..inputs import PathLike
from ..rewriting.files import destinations, files_of, report_of, source_model


def merge(source: PathLike, out: PathLike, *, force: bool = False) -> Report:
    """Write the model that the shard `source` belongs to as one file."""
    with source_model(source) as model:
        count = model.metadata.get(SPLIT_COUNT)
        if count is None or not count.data:
            raise ConformanceError(f"{model.path} is a whole model, not a shard; there is nothing to merge")
        paths = destinations([out], files_of(model), force)
        with atomic_set(paths, replace=force) as [partial]:
            resave(model, partial)
    return report_of("merge", paths)
