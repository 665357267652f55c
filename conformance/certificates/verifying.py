"""Hash the files at hand, and hold them against a certificate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Result, Status

from ..checking.candidates import Candidate
from ..checking.examine import unusable
from ..container import FormatError
from ..container.model import first_shard, shard_paths
from ..container.scan import file_sha256
from ..errors import ConformanceError, describe
from ..rules.certificates import (
    Certified,
    certified_models_are_present,
    files_are_the_certified_ones,
    files_have_their_certified_names,
    the_check_was_a_full_one,
)
from ..rules.judgement import Judgement
from .matching import Hashes, Matcher


def verify_all(candidates: Sequence[Candidate], certified: Sequence[Certified], *, in_folder: bool) -> list[Result]:
    """A result for each model found, and in a folder one for each certified model that is not."""
    matcher = Matcher(certified)
    results = [result for candidate in candidates for result in _verify(candidate, matcher, in_folder)]
    return results + [_absent(model) for model in matcher.absent if in_folder]


def _verify(candidate: Candidate, matcher: Matcher, in_folder: bool) -> Iterator[Result]:
    if candidate.error:
        matcher.unreadable(Path(str(candidate.label)))
        yield unusable(candidate, candidate.error)
        return
    try:
        models = _hashed(candidate, matcher)
    except (OSError, ConformanceError, FormatError) as error:
        matcher.unreadable(first := first_shard(candidate.files[0]))
        yield Result(id=candidate.label or str(first), status=Status.ERROR, reason=describe(error))
        return
    for hashes in models:
        claim = matcher.claim(hashes, in_folder=in_folder)
        judgement = Judgement().run([files_are_the_certified_ones], claim)
        if not judgement.findings:
            judgement.run([files_have_their_certified_names, the_check_was_a_full_one], claim)
        yield judgement.result(candidate.label or str(next(iter(hashes))))


def _hashed(candidate: Candidate, matcher: Matcher) -> list[Hashes]:
    """Usually one model, but whole models may be named like shards."""
    named = {file: file_sha256(file) for file in candidate.files}
    if all(map(matcher.is_whole_model, named.values())):
        return [{file: sha256} for file, sha256 in named.items()]
    shards = shard_paths(candidate.files[0])
    return [{shard: named.get(shard) or (file_sha256(shard) if shard.exists() else None) for shard in shards}]


def _absent(model: Certified) -> Result:
    # Another model's bytes may be there under this very name, and ids are unique.
    result = Judgement().run([certified_models_are_present], model).result(f"{model.names[0]} (absent)")
    return replace(result, status=Status.BLOCKED, reason="there is nothing to hash")
