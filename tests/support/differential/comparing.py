"""Where `check` and llama.cpp disagree about a changed model."""

import random
from collections import defaultdict

import numpy as np

from gguf_conformance.architectures.variants import ALL_TENSORS
from gguf_conformance.container import open_model
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import Recipe, recipes_of
from gguf_conformance.judging import Scope, judge_model
from tests.support.drafts import Draft, rewrite, view_under
from tests.support.findings import subjects, warnings

from .changes import KINDS, TENSOR_TYPE, changes_of

# A warning is the right result where the main blocks run.
_OF_DRAFTING = {"keys.breaks-drafting", "tensors.type-side-use", "tensors.mtp-absent"}
_FLOAT_TYPES = ("as F32", "as F16", "as BF16")
# Rounding that sends a token to other experts gave up to 0.2. Bytes that are read as another type give about 1.
_NONSENSE = 0.5


def runnable_recipes(name):
    """In F32, and one that is wide enough for its vectors to be quantized."""
    recipes = recipes_of(name)
    plain = [each for each in recipes.values() if each.variant.tensor_type == "F32" and not each.variant.cannot_run]
    full = recipes[ALL_TENSORS.name]
    return [*plain, Recipe(full.architecture, full.variant.but(name="all-tensors-wide", wide=True))]


def sample(name, seed, recipes, each_kind):
    """Recipes, each with changes of every kind. A subject is drawn first, so that none crowds out the others."""
    chance = random.Random(f"{seed}/{name}")
    for recipe in chance.sample(runnable_recipes(name), recipes):
        by_kind = defaultdict(lambda: defaultdict(list))
        for change in changes_of(plan(recipe.architecture, recipe.variant)):
            by_kind[change.kind][change.subject].append(change)
        drawn = (each for kind in KINDS for each in chance.sample(list(by_kind[kind].values()), each_kind))
        yield recipe, [chance.choice(changes) for changes in drawn]


class Comparison:
    """Of the changes to one tiny model. A part of it that fails unchanged, by a known defect, is left out."""

    def __init__(self, runner, recipe):
        self._runner, self._recipe, self._draft = runner, recipe, Draft.of(recipe)
        self._path = rewrite(self._draft, runner.folder / "model.gguf")
        self._evaluations = runner.evaluations(recipe, view_under(recipe.architecture, self._draft))
        self.unchanged = {part: runner.run(self._path, each) for part, each in self._evaluations.items()}

    def disagreement(self, change):
        draft = change.apply(self._draft)
        judgement = judge_model(open_model(rewrite(draft, self._path)), Scope())
        errors, warned = subjects(judgement), warnings(judgement)
        if errors and change.kind != TENSOR_TYPE:
            return None
        view = view_under(self._recipe.architecture, draft)
        evaluations = self._evaluations if errors else self._runner.evaluations(self._recipe, view)
        parts = [part for part in evaluations if part in self.unchanged and not self.unchanged[part].failure]
        failures = {part: why for part in parts if (why := self._failure(change, part, evaluations[part]))}
        if errors:
            runs = parts == list(self._evaluations) and not failures
            return f"llama.cpp runs it, and check says {list(errors)}" if runs else None
        if warned.keys() & _OF_DRAFTING:
            failures.pop("draft", None)
        return next((f"check passes it with {list(warned)}, and llama.cpp: {why}" for why in failures.values()), None)

    def _failure(self, change, part, evaluation):
        outcome = self._runner.run(self._path, evaluation)
        if outcome.failure or change.kind != TENSOR_TYPE or change.to.startswith("as Q"):
            return outcome.failure
        before = self.unchanged[part].outputs.astype(np.float64)
        error = np.sum((outcome.outputs - before) ** 2) / np.sum(before**2)
        # No operation takes weights of the other types, so they run only where nothing reads them.
        return f"other outputs, by an NMSE of {error:.1g}" if error > _NONSENSE * (change.to in _FLOAT_TYPES) else None
