"""The ways of loading a model. Each is a result of its own."""

from dataclasses import dataclass

from ..architectures import ModelView
from ..architectures.registry import is_declared
from ..targets.driver import LoadOptions


@dataclass(frozen=True)
class Mode:
    name: str = ""
    mtp: bool = False
    repack: bool = False

    def options(self, threads: int) -> LoadOptions:
        return LoadOptions(self.mtp, self.repack, threads)

    def result_id(self, suite: str, case_id: str) -> str:
        return "/".join(filter(None, (suite, case_id, self.name)))


def modes_for(*, has_mtp: bool, repack: bool) -> list[Mode]:
    """Weights stay as stored except in `repack`, so that a fault of repacking hides no other."""
    modes = [Mode("mtp-on", mtp=True), Mode("mtp-off")] if has_mtp else [Mode()]
    return [*modes, Mode("repack", mtp=has_mtp, repack=True)] if repack else modes


def has_mtp(view: ModelView) -> bool:
    """A declared architecture without MTP may use the key for something else, as graniteswitch does for its router."""
    may_have = view.architecture.mtp is not None or not is_declared(view)
    return may_have and view.main_block_count < view.block_count
