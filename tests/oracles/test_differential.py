"""No single change to a tiny model passes `check` and then fails in llama.cpp, and no type that runs is refused.

`DIFFERENTIAL_SEED` draws other changes.
"""

import os
import re
from contextlib import closing
from dataclasses import dataclass

import pytest

from gguf_conformance.architectures.registry import architectures
from gguf_conformance.generators.faults import FAULTS
from gguf_conformance.generators.plan import plan
from tests.support.catalogue import every_architecture
from tests.support.differential.changes import KINDS, changes_of
from tests.support.differential.comparing import Comparison, runnable_recipes, sample
from tests.support.differential.running import Runner
from tests.support.drafts import rewrite, view_under

pytestmark = pytest.mark.slow

SEED = os.getenv("DIFFERENTIAL_SEED", "0")
RECIPES, EACH_KIND = 2, 3


@dataclass(frozen=True)
class Known:
    reason: str
    # Over "recipe: change: disagreement".
    pattern: str
    recipe: str
    change: str


KNOWN = (
    Known(
        "The file is sound, and llama.cpp has no graph for it. `check` warns, since another runtime may run it.",
        r"'graph\.unsupported'",
        "afmoe/plain",
        "attention.sliding_window removed",
    ),
    Known(
        "The defect `mtp-scales-unclaimed`: the file is sound, and loads when its MTP blocks are asked for.",
        r"mtp.*: blk\.\d+\.\S+scale added: .*wrong number of tensors",
        "qwen35/mtp",
        "blk.2.attn_q.scale added",
    ),
    Known(
        "A graph skips this weight in some blocks or files only, and the slot keeps the type that the others need.",
        r"^(kimi-linear/.*attn_output\.scale|qwen4exp/(mtp-only|zero-main): (per_layer|output_hc)\S+) as .*runs it",
        "kimi-linear/all-tensors",
        "blk.0.attn_output.scale as F16",
    ),
    Known(
        "An assistant reads its main model's cache, so the right number of KV heads is in another file.",
        r"^gemma4-assistant/.*: attention\.head_count(_kv)? ",
        "gemma4-assistant/plain",
        "attention.head_count_kv = 4",
    ),
)
# By known defects: plm-flash-attention, plamo2-rope-length and mtp-scales-unclaimed.
FAIL_UNCHANGED = r"^plm/|^plamo2/headless-mixers|/mtp-all-tensors"


@pytest.fixture(scope="module")
def runner(llama, tmp_path_factory):
    with closing(Runner(llama, tmp_path_factory.mktemp("differential"))) as started:
        yield started


def test_there_are_enough_changes():
    assert len(architectures()) * RECIPES * len(KINDS) * EACH_KIND >= 3000


@every_architecture
def test_check_agrees_with_llama_cpp(name, runner):
    found = []
    for recipe, changes in sample(name, SEED, RECIPES, EACH_KIND):
        comparison = Comparison(runner, recipe)
        if not re.search(FAIL_UNCHANGED, recipe.id):
            assert not any(each.failure for each in comparison.unchanged.values()), recipe.id
        found += [f"{recipe.id}: {change}: {why}" for change in changes if (why := comparison.disagreement(change))]
    unknown = [each for each in found if not any(re.search(known.pattern, each) for known in KNOWN)]
    assert not unknown, "\n".join(unknown)


@pytest.mark.parametrize("known", KNOWN, ids=lambda known: known.recipe)
def test_each_known_disagreement_still_holds(known, runner):
    [recipe] = [each for each in runnable_recipes(known.recipe.partition("/")[0]) if each.id == known.recipe]
    [change] = [each for each in changes_of(plan(recipe.architecture, recipe.variant)) if str(each) == known.change]
    assert re.search(known.pattern, f"{recipe.id}: {change}: {Comparison(runner, recipe).disagreement(change)}")


_BREAKS = {
    "tensors.type": "main",
    "keys.breaks-graph": "main",
    "tensors.type-side-use": "draft",
    "keys.breaks-drafting": "draft",
}


@pytest.mark.parametrize("fault", [each for each in FAULTS if each.rule in _BREAKS], ids=lambda fault: fault.name)
def test_the_corpus_fails_where_its_rule_says(fault, runner):
    [recipe] = [each for each in runnable_recipes(fault.architecture) if each.id == fault.base]
    path = rewrite(fault.make(fault.draft()), runner.folder / "fault.gguf")
    evaluations = runner.evaluations(recipe, view_under(recipe.architecture, fault.draft()))
    failing = [part for part, each in evaluations.items() if runner.run(path, each).failure]
    assert failing[:1] == [_BREAKS[fault.rule]]
