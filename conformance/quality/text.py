"""The text that models are measured on."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.fixtures import FOLDER

from ..container.text_file import read_text
from ..errors import ConformanceError

SHIPPED = FOLDER / "quality.txt"
# About four million tokens, whose ids are all held at once.
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Text:
    path: Path
    content: str
    sha256: str


def open_text(path: Path) -> Text:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB; give a part of it")
        content = read_text(path)
        if "\0" in content:
            raise ValueError("it holds NUL characters; save it as plain text in UTF-8")
        if not content.strip():
            raise ValueError("it is empty")
    except ValueError as error:
        raise ConformanceError(f"{path} cannot be the text to measure on: {error}") from None
    # llama-perplexity drops a file's last line end too.
    return Text(path, content.removesuffix("\n"), hashlib.sha256(content.encode()).hexdigest())
