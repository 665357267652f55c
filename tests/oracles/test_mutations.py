"""`check` and llama.cpp's loader agree on every file that is one alteration away from a tiny model."""

import pytest

from gguf_conformance.architectures import keys
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.rules.judge import judge
from gguf_conformance.targets.driver import LoadOptions
from gguf_conformance.targets.worker import Failure
from tests.support.catalogue import every_architecture
from tests.support.drafts import Draft, rewrite, zeros
from tests.support.findings import subjects

# Rules for files that the loader accepts and that then do not work.
SILENT_RULES = {"tensors.incomplete", "keys.impossible", "keys.breaks-graph", "tokenizer.added-token-missing"}
# Every key of these is removed; of the other variants, only keys with a value not seen before.
THOROUGH = ("plain", "minimal", "all-keys")


def alterations(case, seen):
    """Each alteration, unless an earlier variant had the same one."""

    def is_new(*what):
        return what not in seen and not seen.add(what)

    draft, planned = Draft.of(case), plan(case.architecture, case.variant)
    yield "a stray tensor", draft.with_tensor(zeros("blk.0.attn_rot_embd.weight", (4,)))
    for slot in planned.slots:
        # Models deep enough to reach a loader's special case only repeat their first blocks.
        name = slot.name if (slot.block or 0) < 4 else f"blk.3.{slot.local_name}"
        if is_new("tensor", name, slot.need, slot.mtp, case.variant.part):
            yield f"without {slot.name}", draft.without(slot.name)
        if is_new("shape", slot.local_name, slot.shape, slot.need, slot.mtp, case.variant.part):
            yield f"{slot.name} reshaped", draft.reshaped(slot.name)
    # A key that all architectures read alike has its type tested on one.
    common = set() if case.architecture.name == "llama" else set(keys.COMMON)
    own = {planned.view.full_name(key) for key in case.architecture.keys.values() if key not in common}
    for name, value in draft.metadata.items():
        if is_new("key", name, value) or case.variant.name in THOROUGH:
            yield f"without {name}", draft.keys({name: None})
        if name in own and is_new("type", name, value.type):
            yield f"{name} as i8", draft.keys({name: Value(ValueType.I8, 1)})
        if value.item_type is not None and name.startswith(case.architecture.name) and is_new("length", name, value):
            yield f"{name} longer", draft.keys({name: Value.array(value.item_type, value.data + value.data[-1:])})


@pytest.mark.slow
@every_architecture
def test_check_agrees_with_the_loader(name, oracle, tmp_path):
    path, seen, disagreements = tmp_path / "model.gguf", set(), []
    for recipe in recipes_of(name).values():
        if recipe.variant.tensor_type != "F32":
            continue
        for what, draft in alterations(recipe, seen):
            errors = subjects(judge(open_model(rewrite(draft, path))).findings)
            outcome = oracle.ask("load", str(path), LoadOptions(mtp=True), timeout=60)
            if isinstance(outcome, Failure) and not errors:
                disagreements.append(f"{recipe.id}, {what}: missed; the loader says {outcome.message}")
            elif not isinstance(outcome, Failure) and set(errors) - SILENT_RULES:
                disagreements.append(f"{recipe.id}, {what}: the loader accepts it; check says {errors}")
    assert not disagreements, "\n".join(disagreements)
