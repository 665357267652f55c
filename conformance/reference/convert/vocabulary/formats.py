"""The tokens and merges in tokenizer.json and in SentencePiece's tokenizer.model."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....architectures import keys as k
from ....architectures.keys.tokenizer_defaults import BYTE, NORMAL, UNKNOWN, UNUSED, USER_DEFINED
from ....container.text_file import read_bounded
from ....errors import ConformanceError, UnsupportedCheckpoint
from .pre_tokenizers import identify, steps
from .vocabulary import SPACE, Vocabulary, flag_key

_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")
# Below any merge's score, so that such a token is never made by merging.
UNMERGED = -1e9


def from_sentencepiece(path: Path) -> Vocabulary:
    from google.protobuf.message import DecodeError
    from sentencepiece import sentencepiece_model_pb2

    proto = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    try:
        proto.ParseFromString(read_bounded(path))
    except DecodeError:
        proto.Clear()
    except ValueError as error:
        raise ConformanceError(f"{path} is not a SentencePiece model: {error}") from None
    # The settings follow the pieces, so a file cut between two pieces has none.
    if not proto.pieces or not proto.HasField("trainer_spec"):
        raise ConformanceError(f"{path} is cut short or is not a SentencePiece model")
    # protobuf gives bytes for a string that it cannot decode.
    if damaged := [at for at, piece in enumerate(proto.pieces) if not isinstance(piece.piece, str)]:
        raise ConformanceError(f"{path} is damaged: piece {damaged[0]} is not UTF-8")
    is_unigram, normalizer = proto.trainer_spec.model_type == proto.trainer_spec.UNIGRAM, proto.normalizer_spec
    settings: dict[Any, Any] = {k.ADD_SPACE_PREFIX: normalizer.add_dummy_prefix}
    if is_unigram:
        settings[flag_key("remove_extra_whitespaces")] = normalizer.remove_extra_whitespaces
        settings[k.CHARSMAP] = list(normalizer.precompiled_charsmap) or None
    trainer = proto.trainer_spec
    ids = {"unknown": trainer.unk_id, "bos": trainer.bos_id, "eos": trainer.eos_id, "padding": trainer.pad_id}
    return Vocabulary(
        "t5" if is_unigram else "llama",
        [piece.piece for piece in proto.pieces],
        # GGUF numbers the token types as SentencePiece does. Its own pieces with a space are found by merging.
        [NORMAL if piece.type == USER_DEFINED and SPACE in piece.piece else piece.type for piece in proto.pieces],
        [piece.score for piece in proto.pieces],
        settings=settings,
        special_ids={role: token_id for role, token_id in ids.items() if 0 <= token_id < len(proto.pieces)},
    )


def from_json(document: Mapping[str, Any], architecture: str, pre_tokenizer: str | None) -> Vocabulary:
    """Without the added tokens."""
    model = document["model"]
    guessed = "BPE" if "merges" in model else "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
    kind = model.get("type", guessed)
    text_steps = [*steps(document.get("normalizer")), *steps(document.get("pre_tokenizer"))]
    if kind == "Unigram":
        return _unigram(model, text_steps)
    tokens, types = _by_id(model["vocab"])
    if kind == "WordPiece":
        return _wordpiece(model, text_steps, tokens, types)
    if kind != "BPE":
        raise UnsupportedCheckpoint(f"tokenizer.json has a {kind} model, which llama.cpp cannot run")
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    if model.get("byte_fallback") and all(step["type"] != "ByteLevel" for step in text_steps):
        return _byte_fallback(model, text_steps, Vocabulary("llama", tokens, types), pairs, architecture)
    name = pre_tokenizer or identify(document.get("pre_tokenizer"), bool(model.get("ignore_merges")), architecture)
    normalizers = {step["type"] for step in steps(document.get("normalizer"))}
    is_byte_level = any(step["type"] == "ByteLevel" for step in text_steps)
    if name is None or (not pre_tokenizer and (normalizers - {"NFC"} or not is_byte_level)):
        raise UnsupportedCheckpoint(
            "tokenizer.json prepares text in a way that matches no pre-tokenizer that we know; if llama.cpp has one "
            "for it, name it with --pre-tokenizer"
        )
    settings: dict[Any, Any] = {k.PRE_TOKENIZER: name, flag_key("normalizer.nfc"): "NFC" in normalizers or None}
    return Vocabulary("gpt2", tokens, types, merges=[f"{left} {right}" for left, right in pairs], settings=settings)


def padding_token(token_id: int) -> str:
    return f"[PAD{token_id}]"


def _by_id(ids: Mapping[str, int]) -> tuple[list[str], list[int]]:
    names = {token_id: token for token, token_id in ids.items()}
    if len(names) < len(ids) or min(names) < 0 or max(names) > 2 * len(names) + 4096:
        raise ValueError("its token ids repeat or are out of range")
    span = range(max(names) + 1)
    return [names.get(at, padding_token(at)) for at in span], [NORMAL if at in names else UNUSED for at in span]


def _adds_space(text_steps: list[dict[str, Any]]) -> bool:
    return any(
        step["type"] == "Prepend"
        or (
            step["type"] == "Metaspace" and step.get("prepend_scheme") != "never" and step.get("add_prefix_space", True)
        )
        for step in text_steps
    )


def _mark_unknown(vocabulary: Vocabulary, token: str | None) -> Vocabulary:
    if token in vocabulary.tokens:
        vocabulary.special_ids["unknown"] = token_id = vocabulary.tokens.index(token)
        vocabulary.types[token_id] = UNKNOWN
    return vocabulary


def _byte_fallback(
    model: Mapping[str, Any], text_steps: list[dict[str, Any]], found: Vocabulary, pairs: list[Any], architecture: str
) -> Vocabulary:
    found.types = [
        BYTE if _BYTE_TOKEN.fullmatch(t) else kind for t, kind in zip(found.tokens, found.types, strict=True)
    ]
    found.settings[k.ADD_SPACE_PREFIX] = _adds_space(text_steps)
    if architecture.startswith("gemma4"):
        found.model, found.merges = "gemma4", [f"{left} {right}" for left, right in pairs]
    else:
        # llama.cpp merges the pair that makes the best-scored token, so a token scores by its earliest merge.
        ranks = {left + right: -float(rank) for rank, (left, right) in reversed(list(enumerate(pairs)))}
        found.scores = [ranks.get(token, UNMERGED) for token in found.tokens]
    return _mark_unknown(found, model.get("unk_token"))


def _wordpiece(
    model: Mapping[str, Any], text_steps: list[dict[str, Any]], tokens: list[str], types: list[int]
) -> Vocabulary:
    bert = next((step for step in text_steps if step["type"] == "BertNormalizer"), {})
    kinds = {step["type"] for step in text_steps}
    lowercase = bool(bert.get("lowercase")) or "Lowercase" in kinds
    strips = bert.get("lowercase") if bert.get("strip_accents") is None else bert["strip_accents"]
    settings: dict[Any, Any] = {
        k.LOWERCASE: lowercase,
        flag_key("normalizer.strip_accents"): bool(strips) or "StripAccents" in kinds,
    }
    found = _mark_unknown(Vocabulary("bert", tokens, types, settings=settings), model.get("unk_token"))
    # llama.cpp marks the start of a word, where WordPiece marks the continuation.
    mark = model.get("continuing_subword_prefix") or "##"
    found.tokens = [
        token if kind != NORMAL else token.removeprefix(mark) if token.startswith(mark) else SPACE + token
        for token, kind in zip(tokens, types, strict=True)
    ]
    return found


def _unigram(model: Mapping[str, Any], text_steps: list[dict[str, Any]]) -> Vocabulary:
    tokens, scores = [str(token) for token, _ in model["vocab"]], [float(score) for _, score in model["vocab"]]
    charsmap = next((step["precompiled_charsmap"] for step in text_steps if step["type"] == "Precompiled"), None)
    squeezes = any(
        step["type"] == "WhitespaceSplit" or step.get("pattern") == {"Regex": " {2,}"} for step in text_steps
    )
    settings: dict[Any, Any] = {
        k.ADD_SPACE_PREFIX: _adds_space(text_steps),
        flag_key("remove_extra_whitespaces"): squeezes,
        k.CHARSMAP: list(base64.b64decode(charsmap)) if charsmap else None,
    }
    found = Vocabulary("t5", tokens, [NORMAL] * len(tokens), scores, settings=settings)
    return _mark_unknown(found, None if model.get("unk_id") is None else tokens[model["unk_id"]])
