"""A whole suite, written outside the package: a target counts a model's parameters."""

from functools import partial

from gguf_conformance.reports import Severity
from gguf_conformance.rules.judgement import Judgement
from gguf_conformance.rules.rule import Blocked, Problem, rule
from gguf_conformance.suites.suite import Suite
from gguf_conformance.suites.trial import every_loading, on_loaded_model
from gguf_conformance.targets.target import Capability


@rule("toy.head", Severity.ERROR)
def has_its_own_head(trial):
    """The model has an output head."""
    if "output.weight" not in trial.model.tensors:
        yield Problem("output.weight", message="the head is tied")


@rule("toy.logits", Severity.ERROR)
def gives_logits(trial):
    """The target gives logits."""
    if "logits" in trial.original.failures:
        raise Blocked("the target runs nothing")
    return ()


@on_loaded_model
def judge(case, trial, bench):
    return Judgement().run([has_its_own_head, gives_logits], trial)


TOY = Suite(name="toy", needs=({Capability.LOAD},), cases=partial(every_loading, "toy"), judge=judge)
