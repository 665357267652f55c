"""Gather a tokenizer from the files among which a checkpoint spreads it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....architectures import keys as k
from ....architectures.keys import tokenizer_defaults as defaults
from ....architectures.keys.tokenizer_defaults import BYTE, CONTROL, NORMAL, UNKNOWN, UNUSED, USER_DEFINED
from ....container.text_file import read_text
from ....errors import ConformanceError, UnsupportedCheckpoint
from ...checkpoints.checkpoint import read_json
from ..config import Config
from .formats import UNMERGED, from_json, from_sentencepiece, padding_token
from .older import BERT_ROLES, t5_sentinels, wordpiece_document
from .pre_tokenizers import steps
from .vocabulary import SPACE, Vocabulary

Json = Mapping[str, Any]

_ROLES = {
    "bos": "bos",
    "cls": "bos",
    "eos": "eos",
    "unk": "unknown",
    "pad": "padding",
    "sep": "seperator",
    "mask": "mask",
}
# Markers that some tokenizers forget to call special.
_MARKER = re.compile(r"<[|｜].+[|｜]>|<unused\d+>|<(start|end)_of_turn>")
# Gemma 4 calls these special, and llama.cpp's chat parser must see them in the output.
_VISIBLE = ("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", '<|"|>')


def read_vocabulary(folder: Path, config: Config, architecture: str, pre_tokenizer: str | None = None) -> Vocabulary:
    """With one token for each row of the embedding."""
    if pre_tokenizer is not None and pre_tokenizer not in defaults.PRE_TOKENIZERS:
        raise ConformanceError(f"llama.cpp has no pre-tokenizer '{pre_tokenizer}'")
    try:
        return _read(folder, config, architecture, pre_tokenizer)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ConformanceError(f"{folder}: tokenizer.json or a file that goes with it is malformed: {cause}") from None


def _optional_json(path: Path) -> Json:
    return read_json(path) if path.exists() or path.is_symlink() else {}


def sentencepiece_file(folder: Path) -> Path:
    usual, of_t5 = folder / "tokenizer.model", folder / "spiece.model"
    return of_t5 if of_t5.exists() and not usual.exists() else usual


def read_tokenizer(folder: Path) -> tuple[Json, Json]:
    """tokenizer.json or what stands for it, which is empty for a SentencePiece model alone, and the settings."""
    document = _optional_json(folder / "tokenizer.json")
    stated = {
        name: value for name, value in _optional_json(folder / "tokenizer_config.json").items() if value is not None
    }
    settings = {**_optional_json(folder / "special_tokens_map.json"), **stated}
    if not document and (folder / "vocab.txt").exists() and not sentencepiece_file(folder).exists():
        return wordpiece_document(folder / "vocab.txt", settings), BERT_ROLES | settings
    return document, settings


def _read(folder: Path, config: Config, architecture: str, pre_tokenizer: str | None) -> Vocabulary:
    document, settings = read_tokenizer(folder)
    added: dict[int, Json] = {
        **{int(at): {"content": token} for token, at in _optional_json(folder / "added_tokens.json").items()},
        **{int(at): entry for at, entry in settings.get("added_tokens_decoder", {}).items()},
        **{int(entry["id"]): entry for entry in document.get("added_tokens") or ()},
    }
    found = _base(folder, document, added, architecture, pre_tokenizer)
    if not document and architecture.startswith("t5"):
        # T5's tokenizer class ends each text with EOS, and adds tokens for masked spans to the model's own.
        settings = {"add_eos_token": True, **settings}
        added = t5_sentinels(found.tokens, settings, added) | added
    if not document and "add_prefix_space" in settings:
        found.settings[k.ADD_SPACE_PREFIX] = bool(settings["add_prefix_space"])
    _resize(found, config.count("vocab_size"))
    _add_tokens(found, added, config)
    ids = {token: token_id for token_id, token in enumerate(found.tokens)}
    if len(ids) < len(found.tokens):
        repeated = next(token for token_id, token in enumerate(found.tokens) if ids[token] != token_id)
        raise ConformanceError(f"the tokenizer has {repeated!r} at two ids, which llama.cpp cannot load")
    _assign_roles(found, ids, settings, config)
    _assign_ends(found, ids, document, settings)
    _assign_stops(found, _optional_json(folder / "generation_config.json"), config)
    found.templates = _templates(folder, settings)
    has_phi3_tokens = all(token in ids for token in ("<unk>", "<s>", "</s>", "<|endoftext|>"))
    found.strips_like_phi3 = has_phi3_tokens and any(entry.get("rstrip") for entry in added.values())
    found.strips_before_mask = any(each.get("content") == "[MASK]" and each.get("lstrip") for each in added.values())
    return found


def _base(folder: Path, document: Json, added: Mapping[int, Json], architecture: str, pre: str | None) -> Vocabulary:
    model_file = sentencepiece_file(folder)
    if not document:
        if not model_file.exists():
            raise UnsupportedCheckpoint(
                f"{folder} has no tokenizer: none of tokenizer.json, tokenizer.model, spiece.model and vocab.txt"
            )
        return from_sentencepiece(model_file)
    found = from_json(document, architecture, pre)
    if found.model == "llama" and model_file.exists():
        # The scores themselves are better than those worked out from merges, if the two files are of one tokenizer.
        original = from_sentencepiece(model_file)
        pairs = enumerate(zip(original.tokens, found.tokens, strict=False))
        if len(original.tokens) == len(found.tokens) and all(a == b or at in added for at, (a, b) in pairs):
            found.scores = original.scores
    return found


def _resize(found: Vocabulary, rows: int) -> None:
    if len(found.tokens) > rows:
        raise ConformanceError(f"the tokenizer has {len(found.tokens)} tokens, and vocab_size in config.json is {rows}")
    if rows > 2 * len(found.tokens) + (1 << 20):
        raise ConformanceError(f"vocab_size in config.json is {rows}, far above the tokenizer's {len(found.tokens)}")
    spare = range(len(found.tokens), rows)
    found.tokens += map(padding_token, spare)
    found.types += [UNUSED] * len(spare)
    if found.scores is not None:
        found.scores += [UNMERGED] * len(spare)


def _add_tokens(found: Vocabulary, added: Mapping[int, Json], config: Config) -> None:
    for token_id, entry in added.items():
        token = str(entry["content"])
        if not 0 <= token_id < len(found.tokens):
            config.notes.append(f"the added token {token} has no row in the embedding, and is left out")
        elif found.types[token_id] not in (UNKNOWN, BYTE):
            is_control = (entry.get("special") or _MARKER.fullmatch(token)) and token not in _VISIBLE
            # llama.cpp looks for added tokens in the raw text, before it replaces spaces.
            found.tokens[token_id] = token if is_control or found.model == "gpt2" else token.replace(SPACE, " ")
            found.types[token_id] = CONTROL if is_control else USER_DEFINED


def _listed(ids: object) -> list[int]:
    return [each for each in (ids if isinstance(ids, list) else [ids]) if type(each) is int]


def _assign_roles(found: Vocabulary, ids: Mapping[str, int], settings: Json, config: Config) -> None:
    for name, role in _ROLES.items():
        token = settings.get(f"{name}_token")
        token = token["content"] if isinstance(token, dict) else token
        if isinstance(token, str) and token in ids:
            found.special_ids[role] = ids[token]
            if found.types[ids[token]] == NORMAL and len(token) > 2:
                found.types[ids[token]] = CONTROL
        elif stated := [at for at in _listed(config.get(f"{name}_token_id")) if 0 <= at < len(ids)]:
            found.special_ids.setdefault(role, stated[0])


def _assign_ends(found: Vocabulary, ids: Mapping[str, int], document: Json, settings: Json) -> None:
    """Which tokens go around a text: as the post-processor has it, or else as the config says."""
    first = last = None
    for step in steps(document.get("post_processor")):
        if step["type"] == "TemplateProcessing":
            first, last = (step["single"][end].get("SpecialToken", {}).get("id") for end in (0, -1))
        elif "cls" in step:
            first, last = step["cls"][0], step["sep"][0]
    if first is not None:
        found.special_ids["bos"] = ids[first]
    if last is not None:
        found.special_ids["seperator" if found.model == "bert" else "eos"] = ids[last]
    if found.model == "bert":
        return
    by_default = not document and found.model == "llama" and "bos" in found.special_ids
    found.settings[k.ADD_BOS] = first is not None or bool(settings.get("add_bos_token", by_default))
    found.settings[k.ADD_EOS] = last is not None or bool(settings.get("add_eos_token"))
    if last is not None and any(map(_doubles_separator, steps(document.get("post_processor")))):
        found.special_ids["seperator"], found.settings[k.ADD_SEP] = ids[last], True


def _doubles_separator(step: Json) -> bool:
    """RoBERTa puts two tokens between a pair of texts. For a reranker, llama.cpp writes them as EOS and SEP."""
    places = [at for at, piece in enumerate(step.get("pair", ())) if "Sequence" in piece]
    return bool(step["type"] == "RobertaProcessing" or (places and places[-1] - places[0] == 3))


def _assign_stops(found: Vocabulary, generation: Json, config: Config) -> None:
    """GGUF has one EOS id. Others stop generation by their spelling, or as the end of a turn or message."""
    if found.model == "bert":
        return
    stated = _listed(generation.get("eos_token_id", config.get("eos_token_id")))
    candidates = dict.fromkeys([*_listed(found.special_ids.get("eos")), *stated])
    found.stop_ids = [token_id for token_id in candidates if 0 <= token_id < len(found.tokens)]
    others = [token_id for token_id in found.stop_ids[1:] if found.tokens[token_id] not in defaults.STOP_SPELLINGS]
    found.special_ids |= zip(("eos", "eot", "eom"), found.stop_ids[:1] + others, strict=False)
    for token_id in others[2:]:
        config.notes.append(f"GGUF has no key left for the stop token {found.tokens[token_id]}")
        found.stop_ids.remove(token_id)


def _templates(folder: Path, settings: Json) -> dict[str, str]:
    """A file of its own wins, as in transformers."""
    stated = settings.get("chat_template") or _optional_json(folder / "chat_template.json").get("chat_template") or []
    found = {"default": stated} if isinstance(stated, str) else {each["name"]: each["template"] for each in stated}
    files = {path.stem: path for path in sorted(folder.glob("additional_chat_templates/*.jinja"))}
    for name, path in {"default": folder / "chat_template.jinja", **files}.items():
        try:
            found |= {name: read_text(path)} if path.exists() else {}
        except ValueError as error:
            raise ConformanceError(f"{path}: {error}") from None
    return {re.sub(r"\W", "_", name, flags=re.ASCII): str(text) for name, text in found.items()}
