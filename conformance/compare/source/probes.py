"""Token ids for a few texts, without BOS and EOS: from a checkpoint's own tokenizer, and from a model's keys."""

import json
from pathlib import Path

from ...architectures import ModelView
from ...container.text_file import read_bounded
from ...reference.convert.vocabulary.read import read_tokenizer, sentencepiece_file
from ...reference.tokenizing.special import SpecialTokens
from ...reference.tokenizing.tokenizer import ReferenceTokenizer

# Each has something that the pre-tokenizers disagree on.
PROBES = (
    "Hello world, the tiny model reads the tensors and then the saver writes everything.",
    "In 2024 it cost $1,234.5678, up 12% on 1999: 3 33 333 3333 33333",
    "I'VE said it's theirs, haven't I? We'LL see... (maybe) 'twas \"quoted\"!!!",
    "  two leading spaces,   three, a tab\tand\n\nblank lines \r\n\n    indented\n",
    "def camelCase(x_1):\n\treturn x_1<=2**8 or HTTPServer.get('/a/b')  # done\n",
    "Caf\u00e9 na\u00efve \u0395\u03bb\u03bb\u03ac\u03b4\u03b1 \u043c\u0438\u0440 \u0928\u092e\u0938\u094d\u0924\u0947",
    "\u65e5\u672c\u8a9e\u306etext\u3001\u4e2d\u6587123 \ud55c\uad6d\uc5b4 \U0001f999\U0001f680",
)


def ids_by_keys(view: ModelView) -> list[list[int]]:
    """Raises `NoReference` for a vocabulary that the libraries cannot run."""
    tokenizer = ReferenceTokenizer(view, SpecialTokens(view, ""))
    return [tokenizer.encode(text) for text in PROBES]


def ids_by_checkpoint(folder: Path) -> list[list[int]] | None:
    """None if the library refuses the file, as it does one that leaves out settings."""
    from sentencepiece import SentencePieceProcessor
    from tokenizers import Tokenizer

    try:
        document, _ = read_tokenizer(folder)
        if not document:
            return list(SentencePieceProcessor(model_proto=read_bounded(sentencepiece_file(folder))).encode([*PROBES]))
        tokenizer = Tokenizer.from_str(json.dumps(document))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None
        return [tokenizer.encode(text, add_special_tokens=False).ids for text in PROBES]
    except BaseException as error:
        # tokenizers raises plain `Exception`, and a panic in Rust is outside that class and cannot be imported.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            return None
        raise
