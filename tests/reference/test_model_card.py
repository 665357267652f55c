"""The keys that `convert` takes from the model card."""

import pytest

from gguf_conformance import convert
from gguf_conformance.container import open_model
from tests.support.checkpoints import edit_json, tiny

CARD = """---
license: other
license_name: acme-1.0
language: [en, no]
base_model:
- acme/Base-1B
- /home/me/run-3
tags: null
---
# Not metadata
license: mit
"""


def labels(folder, case_id="llama/base", card=None, *, name="Tuned-1B", loaded_from=None):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    source = tiny(case_id, folder).rename(folder / name)
    edit_json(source / "config.json", {"_name_or_path": loaded_from})
    if card is not None:
        (source / "README.md").write_bytes(card if isinstance(card, bytes) else card.encode())
    notes = convert(source, folder / "out.gguf").notes
    metadata = open_model(folder / "out.gguf").metadata
    return {key.removeprefix("general."): metadata[key].data for key in metadata if key.startswith("general.")}, notes


@pytest.mark.parametrize("card", [CARD, "\ufeff" + CARD.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_the_card_is_carried_over(tmp_path, card):
    assert labels(tmp_path, card=card, loaded_from="acme/Base-1B")[0] == {
        "architecture": "llama",
        "name": "Tuned-1B",
        "size_label": "111K",
        "license": "other",
        "license.name": "acme-1.0",
        "base_model.count": 1,
        "base_model.0.name": "Base-1B",
        "base_model.0.organization": "acme",
        "base_model.0.repo_url": "https://huggingface.co/acme/Base-1B",
        "languages": ("en", "no"),
        "file_type": 1,
        "quantization_version": 2,
    }


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"loaded_from": "tmp/"}, "Tuned-1B"),
        ({"loaded_from": "acme/Base-1B"}, "Base-1B"),
        ({"loaded_from": "tmp/", "name": "checkpoint-500"}, None),
        ({"card": "---\nmodel-index:\n- name: e5\n---\n", "loaded_from": "tmp/"}, "e5"),
        ({"card": "---\nmodel_name: copied\n---\n", "name": "models--acme--Real-1B/snapshots/abc"}, "Real-1B"),
        # llama.cpp would look for Phi-3's tokens.
        ({"card": "", "name": "Distilled-from-Phi-3"}, None),
    ],
)
def test_the_name(tmp_path, options, name):
    assert labels(tmp_path, **options)[0].get("name") == name


@pytest.mark.parametrize(
    ("lstrip", "stated", "name"),
    [(True, "my-modern-bert", "my-modern-bert"), (True, "ModernBERT", "ModernBERT"), (False, "my-modern-bert", None)],
)
def test_a_name_may_say_modern_bert_if_the_mask_takes_spaces(tmp_path, lstrip, stated, name):
    source = tiny("modern-bert/base", tmp_path).rename(tmp_path / "tmp")
    edit_json(source / "config.json", {"_name_or_path": stated})
    edit_json(source / "tokenizer.json", lambda it: it["added_tokens"][-1].update(content="[MASK]", lstrip=lstrip))
    convert(source, tmp_path / "out.gguf")
    found = open_model(tmp_path / "out.gguf").metadata.get("general.name")
    assert (found and found.data) == name


def test_a_size_label_counts_the_experts(tmp_path):
    assert labels(tmp_path, "llama/mixtral")[0]["size_label"] == "6x112K"


@pytest.mark.parametrize("card", ["---\nlicense: [mit\n---\n", b"---\nlicense: \xff\n---\n"])
def test_a_damaged_card_costs_a_note(tmp_path, card):
    found, [note] = labels(tmp_path, card=card)
    assert ("license" in found, "README.md" in note) == (False, True)
