"""What the converter assumes where config.json is silent, against the config classes of transformers."""

import json
from copy import deepcopy

import pytest

from gguf_conformance import ConformanceError
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.reference.convert.families import FAMILIES, family_of
from tests.support.conversions import RUNNABLE

pytestmark = pytest.mark.slow


def understood(document):
    try:
        family, config = family_of(document)
        found = {key.name: value for key, value in family.hparams(config).items() if value is not None}
        # T5's classes always claim a tie, and then keep a head that differs from the embedding.
        tied = family.has_head and family.architecture != "t5" and config.flag("tie_word_embeddings")
        return found | {"vocab_size": config.count("vocab_size"), "tied": tied, "notes": set(config.notes)}
    except ConformanceError as error:
        return {"refused": str(error)}


def filled_in(transformers, document):
    """The config with every setting spelled out, or None if transformers refuses it."""
    from huggingface_hub.errors import StrictDataclassError

    try:
        config = transformers.CONFIG_MAPPING[document["model_type"]].from_dict(deepcopy(document))
    except (StrictDataclassError, ValueError, KeyError, TypeError, ZeroDivisionError):
        return None
    return json.loads(config.to_json_string(use_diff=False)) | {"model_type": document["model_type"]}


def differences(document, full):
    """Each hparam, as we take it from the short config and from the full one."""
    ours, theirs = understood(document), understood(full)
    if "refused" in ours or "refused" in theirs:
        return {} if ours.keys() == theirs.keys() else {"refused": (ours.get("refused"), theirs.get("refused"))}
    return {name: (ours.get(name), theirs.get(name)) for name in ours | theirs if ours.get(name) != theirs.get(name)}


# The assistant's class has no default for its text model.
@pytest.mark.parametrize("model_type", [name for name in FAMILIES if name != "gemma4_assistant"])
def test_an_empty_config_has_the_defaults_of_its_class(transformers, model_type):
    document = {"model_type": model_type}
    assert differences(document, filled_in(transformers, document)) == {}


@pytest.mark.parametrize("case_id", RUNNABLE)
def test_each_setting_that_is_left_out_has_the_default_of_its_class(transformers, case_id):
    whole, found = dict(CHECKPOINTS[case_id].config), {}
    assert differences(whole, filled_in(transformers, whole)) == {}
    for name in whole.keys() - {"model_type", "architectures"}:
        document = {other: value for other, value in whole.items() if other != name}
        if (full := filled_in(transformers, document)) and (unlike := differences(document, full)):
            found[name] = unlike
    assert found == {}
