"""What llama.cpp does with a file."""

from dataclasses import dataclass

import numpy as np

from gguf_conformance.generators.drafts import Draft
from gguf_conformance.generators.models import main_model_of
from gguf_conformance.processes.worker import Worker
from gguf_conformance.suites.observe import MTP_LOGITS, steps_for
from gguf_conformance.suites.probes import numbered_probes
from gguf_conformance.targets.logs import explain
from tests.support.drafts import rewrite

_TOKENS = 12


@dataclass(frozen=True)
class Outcome:
    """Of the main blocks, or of drafting."""

    failure: str | None
    outputs: np.ndarray | None = None


class Runner:
    def __init__(self, llama, folder):
        self.folder = folder
        self._worker = Worker(f"{__package__}.driver:DefaultsDriver", llama.arguments, {"GGML_NO_BACKTRACE": "1"})

    def close(self):
        self._worker.close()

    def evaluations(self, recipe, view):
        """By part, "main" or "draft": each way in which such a model can be run."""
        main_path = None
        if main_model := main_model_of(recipe, view):
            main_path = rewrite(Draft.of(main_model), self.folder / "main-model.gguf")
        probes = (numbered_probes(view.vocab, 0)[0][:_TOKENS],)
        calls = steps_for(view, probes, True, main_path, recipe.variant.cannot_run).calls
        return {
            "draft" if name == MTP_LOGITS else "main": argument
            for name, (method, argument) in calls.items()
            if method == "evaluate"
        }

    def run(self, path, evaluation):
        answer = self._worker.call("attempt", str(path), evaluation)
        if isinstance(answer, str):
            return Outcome(f"{answer}: {explain(self._worker.output)}")
        outputs = np.frombuffer(answer, np.float32)
        return Outcome(None if np.isfinite(outputs).all() else "NaN or infinite outputs", outputs)
