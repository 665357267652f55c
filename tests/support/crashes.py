"""Real llama.cpp, which dies at one step with every model."""

import os
from dataclasses import replace

from gguf_conformance.reports import TargetInfo
from gguf_conformance.targets.llama.driver import LlamaDriver


class CrashingLlama(LlamaDriver):
    def __init__(self, bindings, folder, step):
        super().__init__(bindings, folder)
        self.step, self.has_saved = step, False

    def _reach(self, step):
        if step == self.step:
            os._exit(9)

    def load(self, path, options):
        self._reach("reload" if "saved" in os.path.basename(path) else "load")
        return super().load(path, options)

    def tokenize(self, texts):
        self._reach("tokenize")
        return super().tokenize(texts)

    def evaluate(self, evaluation):
        self._reach("evaluate")
        return super().evaluate(evaluation)

    def save(self, path):
        self._reach("save")
        self.has_saved = True
        super().save(path)

    def unload(self):
        if self.model:
            self._reach("unload")
        if self.has_saved:
            self._reach("unload after saving")
        super().unload()


def crashing(llama, step):
    info = TargetInfo(name="crashing", version="1")
    return replace(llama, info=info, driver=f"{__name__}:CrashingLlama", arguments=(*llama.arguments, step))
