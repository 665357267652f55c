"""Small working tokenizers, as the files that transformers saves."""

import base64
import string
from typing import Any

from gguf_conformance.architectures.keys.tokenizer_defaults import BYTE, CONTROL, NORMAL, UNKNOWN, byte_alphabet
from gguf_conformance.reference.convert.vocabulary.pre_tokenizers import KNOWN
from gguf_conformance.reference.convert.vocabulary.vocabulary import SPACE

from ..vocabularies import CHAT_TEMPLATE, learn_merges, tiny_charsmap

Files = dict[str, Any]

# Every tiny tokenizer is padded to this many tokens. Mamba's converter wants a multiple of 16.
VOCAB_SIZE = 384
BOS_ID, EOS_ID = 1, 2
_SPECIAL = ("<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>")
_BYTES = tuple(f"<0x{byte:02X}>" for byte in range(256))
_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "additional_special_tokens": _SPECIAL[3:]}
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}


def _padded(tokens: list[str]) -> list[str]:
    return tokens + [f"zq{index}" for index in range(VOCAB_SIZE - len(tokens))]


def _pieces(space: str) -> list[str]:
    return [left + right for left, right in learn_merges(space)]


def added_token(token_id: int, token: str, *, special: bool = True) -> dict[str, Any]:
    switches = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": token_id, "content": token, **switches, "special": special}


def _wrapping(tokens: list[str], first: str | None, last: str | None = None) -> dict[str, Any]:
    before, after = ([{"SpecialToken": {"id": end, "type_id": 0}}] if end else [] for end in (first, last))
    single = [*before, {"Sequence": {"id": "A", "type_id": 0}}, *after]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}, *after],
        "special_tokens": {
            end: {"id": end, "ids": [tokens.index(end)], "tokens": [end]} for end in (first, last) if end
        },
    }


def _json(model: dict[str, Any], special: tuple[str, ...], settings: dict[str, Any], **parts: Any) -> Files:
    absent = dict.fromkeys(("truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder"))
    added = [added_token(token_id, token) for token_id, token in enumerate(special)]
    return {
        "tokenizer.json": {"version": "1.0", **absent, **parts, "added_tokens": added, "model": model},
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **settings},
    }


def _ids(tokens: list[str]) -> dict[str, int]:
    return {token: token_id for token_id, token in enumerate(tokens)}


def byte_level(pre_tokenizer: str) -> Files:
    alphabet, splitter = byte_alphabet(), KNOWN[pre_tokenizer]
    tokens = _padded([*_SPECIAL, *alphabet, *_pieces(alphabet[0x20]), "12", "Ġ1"])
    # The last two apply or not according to how the pre-tokenizer splits numbers.
    merges = [*map(list, learn_merges(alphabet[0x20])), ["Ġ", "1"], ["1", "2"]]
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in splitter.patterns
    ]
    return _json(
        {"type": "BPE", "ignore_merges": splitter.ignores_merges, "vocab": _ids(tokens), "merges": merges},
        _SPECIAL,
        {**_ROLES, "chat_template": CHAT_TEMPLATE},
        pre_tokenizer={"type": "Sequence", "pretokenizers": [*splits, _BYTE_LEVEL]},
        decoder=_BYTE_LEVEL,
    )


def _fallback_tokens() -> list[str]:
    return _padded([*_SPECIAL, *_BYTES, *_pieces(SPACE), SPACE, *string.ascii_lowercase])


def byte_fallback(*, adds_space: bool) -> Files:
    tokens = _fallback_tokens()
    model = {"type": "BPE", "unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True, "vocab": _ids(tokens)}
    prepend = [{"type": "Prepend", "prepend": SPACE}] if adds_space else []
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE}
    restore = {"type": "Replace", "pattern": {"String": SPACE}, "content": " "}
    return _json(
        model | {"merges": [*map(list, learn_merges(SPACE))]},
        _SPECIAL,
        {**_ROLES, "chat_template": CHAT_TEMPLATE},
        normalizer={"type": "Sequence", "normalizers": [*prepend, replace]},
        post_processor=_wrapping(tokens, "<s>"),
        decoder={"type": "Sequence", "decoders": [restore, {"type": "ByteFallback"}, {"type": "Fuse"}]},
    )


def sentencepiece(*, adds_space: bool) -> Files:
    from sentencepiece import sentencepiece_model_pb2

    proto = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    types = {**dict.fromkeys(_SPECIAL, CONTROL), "<unk>": UNKNOWN, **dict.fromkeys(_BYTES, BYTE)}
    for token_id, token in enumerate(_fallback_tokens()):
        proto.pieces.add(piece=token, score=0 if token in types else -token_id, type=types.get(token, NORMAL))
    proto.trainer_spec.model_type, proto.trainer_spec.byte_fallback = proto.trainer_spec.BPE, True
    proto.normalizer_spec.name = "identity"
    proto.normalizer_spec.add_dummy_prefix, proto.normalizer_spec.remove_extra_whitespaces = adds_space, False
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "add_prefix_space": adds_space}
    return {
        "tokenizer.model": proto.SerializeToString(),
        "tokenizer_config.json": {**settings, **_ROLES, "chat_template": CHAT_TEMPLATE},
    }


def wordpiece() -> Files:
    special, characters = ("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"), string.ascii_lowercase + string.digits
    words = [piece[1:] if piece[0] == SPACE else f"##{piece}" for piece in _pieces(SPACE)]
    tokens = _padded([*dict.fromkeys([*special, *characters, *".,!?'", *(f"##{each}" for each in characters), *words])])
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    switches = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    return _json(
        model | {"max_input_chars_per_word": 100, "vocab": _ids(tokens)},
        special,
        {f"{token[1:-1].lower()}_token": token for token in special},
        normalizer={"type": "BertNormalizer", **switches},
        pre_tokenizer={"type": "BertPreTokenizer"},
        post_processor=_wrapping(tokens, "[CLS]", "[SEP]"),
    )


def unigram(first: str | None = None) -> Files:
    tokens = _padded([*_SPECIAL, *_pieces(SPACE), SPACE, *string.ascii_letters, *string.digits, *string.punctuation])
    scored = [[token, 0.0 if token in _SPECIAL else -1 - token_id / 64] for token_id, token in enumerate(tokens)]
    return _json(
        {"type": "Unigram", "unk_id": 0, "vocab": scored},
        _SPECIAL,
        _ROLES,
        pre_tokenizer={"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "always", "split": True},
        post_processor=_wrapping(tokens, first, "</s>"),
    )


def spiece() -> Files:
    """T5's: a Unigram tokenizer in both formats."""
    from sentencepiece import sentencepiece_model_pb2

    files, proto = unigram(), sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    types = {**dict.fromkeys(_SPECIAL, CONTROL), "<unk>": UNKNOWN}
    for token, score in files["tokenizer.json"]["model"]["vocab"]:
        proto.pieces.add(piece=token, score=score, type=types.get(token, NORMAL))
    proto.trainer_spec.model_type = proto.trainer_spec.UNIGRAM
    proto.normalizer_spec.name, proto.normalizer_spec.remove_extra_whitespaces = "identity", False
    return files | {"spiece.model": proto.SerializeToString()}


def wrapped_unigram() -> Files:
    """XLM-RoBERTa's, with a token at each end of a text and a normalizer."""
    files, charsmap = unigram(first="<s>"), base64.b64encode(bytes(tiny_charsmap())).decode()
    files["tokenizer.json"]["normalizer"] = {"type": "Precompiled", "precompiled_charsmap": charsmap}
    files["tokenizer_config.json"] = {**files["tokenizer_config.json"], "add_prefix_space": True}
    return files


def vocab_txt() -> Files:
    lines = "".join(f"{token}\n" for token in wordpiece()["tokenizer.json"]["model"]["vocab"])
    return {"vocab.txt": lines, "tokenizer_config.json": {"tokenizer_class": "BertTokenizer", "do_lower_case": True}}


def wrapped_byte_level() -> Files:
    """RoBERTa's, with a token at each end of a text."""
    files = byte_level("gpt-2")
    ends = {"cls": ["<s>", BOS_ID], "sep": ["</s>", EOS_ID], "trim_offsets": True, "add_prefix_space": False}
    files["tokenizer.json"]["post_processor"] = {"type": "RobertaProcessing", **ends}
    del files["tokenizer_config.json"]["chat_template"]
    return files
