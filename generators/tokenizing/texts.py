"""The probe texts, by name. Each has one topic, so that a known defect in one hides little else."""

import json
from functools import cache

from gguf_conformance.fixtures import FOLDER

# A token of every tiny BPE vocabulary, to which no merge leads.
UNMERGED_WORD = "zqxj"

# No vocabulary is made from these.
_UNSEEN = {
    "word without merges": UNMERGED_WORD,
    "order of merges": "theremodelers",
    "characters without tokens": "a\u00f8\u03be\u4e9c\U0001f9a9b",
}
DNA = {"DNA": "a<dna>ACGTACttgacaACGNACGT</dna>b<dna> ACGTAC </dna>ACGTAC"}


@cache
def learnt_texts() -> dict[str, str]:
    """Those that the tiny vocabularies are made from."""
    texts: dict[str, str] = json.loads((FOLDER / "tokenize-probes.json").read_text("utf-8"))
    return texts


def probe_texts(tokenizer_model: str) -> dict[str, str]:
    return learnt_texts() | _UNSEEN | (DNA if tokenizer_model == "hybriddna" else {})
