"""Hash a model's files, and find the certificate's entry for them."""

from collections.abc import Sequence

from gguf_conformance.reports import Result, Status

from ..checking.candidates import Candidate
from ..checking.examine import unusable
from ..container.model import shard_paths
from ..container.remote import Location
from ..container.scan import file_sha256
from ..errors import describe
from ..rules.certificates import Certified, Claim, files_are_the_certified_ones, the_check_was_a_full_one
from ..rules.judgement import Judgement


def verify_candidate(candidate: Candidate, certified: Sequence[Certified]) -> Result:
    if candidate.error:
        return unusable(candidate, candidate.error)
    shards = shard_paths(candidate.files[0])
    name = candidate.label or str(shards[0])
    try:
        files = {shard.name: _hash(shard, shard in candidate.files) for shard in shards}
    except OSError as error:
        return Result(id=name, status=Status.ERROR, reason=describe(error))
    # A whole model may be named like a shard.
    present = {shard: sha256 for shard, sha256 in files.items() if sha256}
    if any(each.sha256s == tuple(present.values()) for each in certified):
        files = dict(present)

    def likeness(each: Certified) -> tuple[object, ...]:
        return len(set(each.sha256s) & set(files.values())), each.name.rpartition("/")[2] in files

    claim = Claim(max(certified, key=likeness), files)
    judgement = Judgement().run([files_are_the_certified_ones], claim)
    if not judgement.findings:
        judgement.run([the_check_was_a_full_one], claim)
    return judgement.result(name)


def _hash(shard: Location, was_named: bool) -> str | None:
    return file_sha256(shard) if was_named or shard.exists() else None
