"""The kinds of vocabulary that have no merges."""

import re
import unicodedata
from collections.abc import Callable
from itertools import pairwise

from ...architectures import ModelView
from ...architectures import keys as k
from ...architectures.keys.tokenizer_defaults import BYTE, CONTROL, NORMAL, UNKNOWN, byte_alphabet
from ..convert.vocabulary.vocabulary import SPACE, flag_key
from .algorithm import Algorithm, NoReference, unescape_spaces

_BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
# PLaMo counts scores in whole ten-thousandths, and this is what a character without a token scores.
_PLAMO_UNITS, _PLAMO_UNKNOWN_SCORE = 1e4, -1e7
# PLaMo 3 lets no token cross the ends of these.
_PLAMO3_RUNS = re.compile(r"(.)\1{3,}| {2,}")


def _normal_ids(view: ModelView) -> dict[str, int]:
    types = view[k.TOKEN_TYPES]
    return {token: token_id for token, token_id in view.token_ids.items() if types[token_id] == NORMAL}


def sentencepiece(view: ModelView) -> Algorithm:
    """Both of its models: BPE by scores, which llama.cpp calls SPM, and Unigram."""
    from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

    is_unigram, unknown = view[k.TOKENIZER_MODEL] == "t5", view[k.SPECIAL_IDS["unknown"]]
    proto = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    trainer, normalizer = proto.trainer_spec, proto.normalizer_spec
    trainer.model_type = trainer.UNIGRAM if is_unigram else trainer.BPE
    trainer.byte_fallback = not is_unigram and all(token in view.token_ids for token in _BYTE_TOKENS)
    normalizer.add_dummy_prefix = view[k.ADD_SPACE_PREFIX]
    normalizer.remove_extra_whitespaces = is_unigram and view[flag_key("remove_extra_whitespaces")]
    normalizer.precompiled_charsmap = bytes(view[k.CHARSMAP]) if is_unigram else b""
    # Special tokens are found before the library sees the text, and it never matches those typed as control.
    types = {token: NORMAL for token in _normal_ids(view) if "\0" not in token}
    types |= dict.fromkeys(_BYTE_TOKENS if trainer.byte_fallback else (), BYTE)
    for token_id, (token, score) in enumerate(zip(view[k.TOKENS], view[k.SCORES], strict=True)):
        kind = UNKNOWN if token_id == unknown else types.get(token, CONTROL)
        proto.pieces.add(piece=token if kind != CONTROL else f"<control {token_id}>", score=score, type=kind)
    try:
        processor = SentencePieceProcessor(model_proto=proto.SerializeToString())
    except RuntimeError as error:
        raise NoReference(f"sentencepiece refuses this vocabulary: {error}") from None
    composes = is_unigram and view[flag_key("normalizer.nfc")]

    def encode(text: str) -> list[int]:
        return list(processor.encode(unicodedata.normalize("NFC", text) if composes else text))

    return Algorithm("unigram" if is_unigram else "spm", encode, unescape_spaces)


def bert_splitter(*, lowercase: bool, strip_accents: bool) -> Callable[[str], list[str]]:
    from tokenizers import normalizers, pre_tokenizers

    normalizer = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=strip_accents)
    splitter = pre_tokenizers.BertPreTokenizer()
    return lambda text: [word for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))]


def wordpiece(view: ModelView) -> Algorithm:
    from tokenizers import models

    if (unknown := view[k.SPECIAL_IDS["unknown"]]) < 0:
        raise NoReference("the vocabulary has no token for unknown words")
    # llama.cpp marks the start of a word, where BERT marks the continuation.
    ids = {token[1:] if token[0] == SPACE else f"##{token}": at for token, at in _normal_ids(view).items()}
    model = models.WordPiece(ids | {"[UNK]": unknown}, unk_token="[UNK]")
    split = bert_splitter(lowercase=view[k.LOWERCASE], strip_accents=view[flag_key("normalizer.strip_accents")])
    return Algorithm(
        "wordpiece", lambda text: [token.id for word in split(text) for token in model.tokenize(word)], unescape_spaces
    )


def rwkv(view: ModelView) -> Algorithm:
    """The longest token at each place, which is WordPiece over bytes with no mark for continuations."""
    from tokenizers import models

    alphabet = byte_alphabet()

    def as_word(data: bytes) -> str:
        return "".join(alphabet[byte] for byte in data)

    ids = {as_word(_unescape_bytes(token)): token_id for token, token_id in _normal_ids(view).items()}
    if not ids.keys() >= set(alphabet):
        raise NoReference("some bytes have no token")
    model = models.WordPiece(ids, continuing_subword_prefix="", max_input_chars_per_word=1 << 20)
    return Algorithm("rwkv", lambda text: [each.id for each in model.tokenize(as_word(text.encode()))], _unescape_bytes)


def _unescape_bytes(token: str) -> bytes:
    """RWKV's tokens are written as within one of Python's bytes literals."""
    return token.encode().decode("unicode_escape", "replace").encode("latin-1", "replace")


def plamo(view: ModelView) -> Algorithm:
    """Unigram with byte fallback. Its search runs from the end, which decides ties, so all is given in reverse."""
    from tokenizers import models

    kind, normal, scores = view[k.TOKENIZER_MODEL], _normal_ids(view), view[k.SCORES]
    if not all(token in view.token_ids for token in _BYTE_TOKENS):
        raise NoReference("some bytes have no token")
    scored = [(token[::-1], float(round(scores[token_id] * _PLAMO_UNITS))) for token, token_id in normal.items()]
    # The library scores an unknown character just below its lowest piece.
    model = models.Unigram([("<unknown piece>", _PLAMO_UNKNOWN_SCORE), *scored], 0, False)

    def encode(text: str) -> list[int]:
        runs = _PLAMO3_RUNS.finditer(text) if kind == "plamo3" else ()
        edges = [0, *(edge for run in runs for edge in run.span()), len(text)]
        found = []
        for start, stop in pairwise(edges):
            for token in reversed(model.tokenize(text[start:stop][::-1])):
                piece = token.value[::-1]
                found += (
                    [normal[piece]] if token.id else [view.token_ids[_BYTE_TOKENS[byte]] for byte in piece.encode()]
                )
        return found

    return Algorithm(kind, encode, str.encode)
