"""Put one model through checks, and record what happens without judging it."""

from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from gguf_conformance.generators.models import write_model

from ...container.remote import Location
from ...targets.driver import Evaluation
from ...targets.script import Output, Script, Setup, Step
from ...targets.target import Session
from ...targets.worker import Failure
from ..bench import Bench
from ..specimens import Specimen
from ..trial import Trial
from .check import Check
from .measure import Errors, errors_of
from .untied import untied

Played = list[Output] | Failure


@dataclass
class Feeder:
    bench: Bench
    trial: Trial
    specimen: Specimen
    # How the model is run, and on which tokens.
    evaluation: Evaluation
    _loaded: tuple[Location, Session] | None = None

    def rounds(self, check: Check) -> bool:
        """A device may round to F16 in every check."""
        return check.rounds or self.trial.noise > 0

    def outcome(self, check: Check) -> Errors | Failure:
        changed = self.bench.once(_untied_file, self.specimen, self.rounds(check), check.setup.draft)
        path = changed or self.trial.model.path
        references, key = self.bench.once(_references), (path, check.reference)
        if key not in references:
            references[key] = self._play(path, *check.reference)
        if isinstance(expected := references[key], Failure):
            return expected
        actual = self._play(path, check.setup, tuple(check.steps))
        return actual if isinstance(actual, Failure) else errors_of(expected, actual, check.setup.pooling)

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].close()

    def _play(self, path: Location, setup: Setup, steps: tuple[Step, ...]) -> Played:
        """One call for each script, so that a crash costs no other."""
        if self._loaded is None or self._loaded[0] != path:
            self._loaded = path, self.trial.session(path)
        run = self.evaluation
        texts = tuple(tuple(islice(cycle(probe), setup.length)) for probe in run.sequences)
        script = Script(texts, setup, steps, run.process, run.gives, run.main_model, run.feature_width, run.state_width)
        played: Played = self._loaded[1].call("play", script)
        return played


def _references(bench: Bench) -> dict[object, Played]:
    """The expected outputs, which a model's cases share."""
    return {}


def _untied_file(bench: Bench, specimen: Specimen, rounds: bool, drafts: bool) -> Path | None:
    """None if the model itself serves."""
    recipe, noisy = specimen.recipe, bench.settings.target.noise > 0
    if recipe is None or (changed := untied(recipe, rounds=rounds, drafts=drafts, noisy=noisy)) == recipe:
        return None
    if rounds and changed == untied(recipe, rounds=False, drafts=drafts):
        return bench.once(_untied_file, specimen, False, drafts)
    path = bench.shared / f"untied{'-draft' * drafts}{'-rounded' * rounds}.gguf"
    write_model(changed, path)
    return path
