"""Tokenizers that were saved before tokenizer.json, with what transformers adds to their files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....container.text_file import read_text
from ....errors import UnsupportedCheckpoint

# Other classes read a vocab.txt too, and split words in ways of their own.
_BERT_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")
BERT_ROLES = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}


def wordpiece_document(path: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """From a vocab.txt, with a token on each line. `settings` are those of tokenizer_config.json."""
    kind = str(settings.get("tokenizer_class", _BERT_CLASSES[0]))
    if kind.removesuffix("Fast") not in _BERT_CLASSES:
        raise UnsupportedCheckpoint(f"{path} is for a {kind}, and llama.cpp splits words only as BertTokenizer does")
    # Not `splitlines`: some vocabularies have U+2028 as a token.
    lines = read_text(path).replace("\r\n", "\n").removesuffix("\n").split("\n")
    ids = {token: token_id for token_id, token in enumerate(lines)}
    stated = {name: settings.get(name, usual) for name, usual in BERT_ROLES.items()}
    roles = {name: token["content"] if isinstance(token, dict) else token for name, token in stated.items()}
    if lacking := [roles[name] for name in ("unk_token", "cls_token", "sep_token") if roles[name] not in ids]:
        raise ValueError(f"{path.name} has no {lacking[0]}")
    switches = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": ids[token], "content": token, "special": True, **switches}
            for token in roles.values()
            if token in ids
        ],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            **{role: [roles[f"{role}_token"], ids[roles[f"{role}_token"]]] for role in ("cls", "sep")},
        },
        "model": {
            "type": "WordPiece",
            "unk_token": roles["unk_token"],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }


def t5_sentinels(
    pieces: Sequence[str], settings: Mapping[str, Any], added: Mapping[int, Mapping[str, Any]]
) -> dict[int, Mapping[str, Any]]:
    """By id, numbered backwards after the pieces. There are none to add if the files already list them."""
    if any("<extra_id_" in token for token in (*pieces, *(entry["content"] for entry in added.values()))):
        return {}
    count = min(int(settings.get("extra_ids", 100)), len(pieces))
    return {len(pieces) + at: {"content": f"<extra_id_{count - 1 - at}>", "special": True} for at in range(count)}
