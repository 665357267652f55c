"""Run a model with llama.cpp's default settings. This runs in the worker."""

import multiprocessing
import resource
import signal
from contextlib import suppress

from gguf_conformance.processes.worker import ending
from gguf_conformance.targets.driver import LoadOptions, Refused
from gguf_conformance.targets.llama.context import Context
from gguf_conformance.targets.llama.driver import LlamaDriver

_SECONDS, _MEMORY = 20, 3 << 30
_FORKING = multiprocessing.get_context("fork")


class DefaultsDriver(LlamaDriver):
    """Runs go to a fork, since many of them crash and a new worker is slow to start."""

    _fork = None

    def attempt(self, path, evaluation):
        """The outputs, or the words for how it failed. A failure ends the fork, so that it harms no later run."""
        if self._fork is None:
            self._pipe, far_end = _FORKING.Pipe()
            self._fork = _FORKING.Process(target=self._serve, args=(far_end,), daemon=True)
            self._fork.start()
            far_end.close()
        try:
            self._pipe.send((path, evaluation))
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            answer = None
        if isinstance(answer, bytes):
            return answer
        code = self._end_fork()
        return answer or ending(code)

    def _end_fork(self):
        fork, self._fork = self._fork, None
        self._pipe.close()
        fork.join()
        return fork.exitcode

    def _serve(self, pipe):
        self._pipe.close()
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
        with suppress(EOFError):
            while True:
                request = pipe.recv()
                signal.alarm(_SECONDS)
                pipe.send(self._outputs(*request))
                signal.alarm(0)

    def _outputs(self, path, evaluation):
        defaults = self.lib.llama_context_default_params()
        settings = {name: getattr(defaults, name) for name in ("type_k", "type_v", "flash_attn_type")}
        try:
            self.load(path, LoadOptions(mtp=evaluation.draft, repack=True))
            [outputs] = self._evaluate(evaluation, **settings)
            if (evaluation.takes, evaluation.gives) == ("tokens", "embeddings"):
                outputs += self._pooled(evaluation, pooling_type=defaults.pooling_type, **settings)
            self.unload()
        except Refused as error:
            return str(error)
        return outputs

    def _pooled(self, evaluation, **settings):
        """The first number of the whole text's embedding, if the model pools."""
        with Context(self.lib, self.model, 1, embeddings=True, **settings) as context:
            context.feed(evaluation.sequences[0], encode=evaluation.process == "encode")
            pooled = self.lib.llama_get_embeddings_seq(context.handle, 0)
            return self.lib.ffi.buffer(pooled, 4)[:] if pooled else b""
