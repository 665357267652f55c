"""Apply the rules about quality to one model after another."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from gguf_conformance.reports import Quality

from ..compare.source.sources import Source, SourceCheckpoint, SourceGguf
from ..container import Model, open_model
from ..errors import ConformanceError
from ..reference.convert.conversion import plan_conversion
from ..reference.convert.write import write_conversion
from ..rules.judgement import Judgement
from ..rules.rule import Blocked, Rule
from ..rules.subject import Subject
from ..suites.trial import failure_problem, model_runs
from ..targets.target import Capability, Target
from .passages import method_for
from .rules import Limits, Measurement, the_model_is_not_destroyed, the_model_is_within_the_limit
from .text import Text
from .yardstick import NotFinite, RunFailed, Yardstick, require_room


@dataclass(frozen=True)
class Measuring:
    """What the user asks of the measurement."""

    text: Text
    limits: Limits

    @property
    def scope(self) -> dict[str, str]:
        return {name: str(limit) for name, limit in asdict(self.limits).items() if limit is not None}

    @property
    def rules(self) -> list[Rule[Measurement]]:
        return [the_model_is_not_destroyed, *[the_model_is_within_the_limit] * bool(self.scope)]


@dataclass(frozen=True)
class Meter:
    """Nothing is done with the source until a model needs it."""

    measuring: Measuring
    source: Source
    target: Target
    scratch: Path
    # Called after each chunk of each model, with the number of chunks in the text.
    advance: Callable[[int], None]

    def judge(self, model: Model) -> tuple[Judgement, Quality | None]:
        judgement, rules = Judgement(), self.measuring.rules
        try:
            measurement = self._measure(Subject(model))
        except Blocked as reason:
            return judgement.block(rules, f"the quality was not measured: {reason}"), None
        except RunFailed as error:
            judgement.findings += model_runs.report([failure_problem("text", error.failure, "running the text")])
            return judgement.block(rules, "the quality was not measured: the target cannot run the model"), None
        return judgement.run(rules, measurement), measurement.quality

    def _measure(self, subject: Subject) -> Measurement:
        if reason := self.target.lacking({Capability.LOGITS}):
            raise Blocked(reason)
        method_for(subject, "the model")
        if isinstance(yardstick := self._yardstick, str):
            raise Blocked(yardstick)
        yardstick.require_comparable(subject)
        if isinstance(recorded := yardstick.recorded, str):
            raise Blocked(recorded)
        try:
            quality = yardstick.measure(subject, recorded)
        except NotFinite:
            quality = None
        return Measurement(quality, recorded.blind_distance, self.measuring.limits)

    @cached_property
    def _yardstick(self) -> Yardstick | str:
        """Or why the source gives none."""
        try:
            return Yardstick(self._source_model(), self.measuring.text, self.target, self.scratch, self.advance)
        except Blocked as reason:
            return str(reason)

    def _source_model(self) -> Model:
        if isinstance(self.source, SourceGguf):
            return open_model(self.source.path)
        if not isinstance(self.source, SourceCheckpoint):
            raise Blocked("the source is not supported")
        path = self.scratch / "source.gguf"
        conversion = plan_conversion(self.source.folder, pre_tokenizer=self.source.pre_tokenizer, mtp=False)
        size = 4 * sum(math.prod(slot.shape) for slot in conversion.tensors)
        require_room(self.scratch, size, "the converted source", "give a GGUF as the source")
        try:
            # With 16-bit weights, ggml would round the activations too.
            write_conversion(conversion, path, "F32")
        except ConformanceError as error:
            raise Blocked(f"the source cannot be converted: {error}") from None
        return open_model(path)
