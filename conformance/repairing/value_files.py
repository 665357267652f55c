"""Read a key's value from a file, such as a chat template in any of the forms in which it is published."""

import json
import re
from pathlib import Path

from ..container.text_file import read_text
from ..errors import ConformanceError
from ..rules.chat import TEMPLATE_KEY

_DEFAULT = "default"


def value_in(path: Path, key: str) -> str:
    try:
        text = read_text(path)
    except ValueError as error:
        raise ConformanceError(f"{path}: {error}") from None
    if "\0" in text:
        raise ConformanceError(f"{path} is not a text file")
    if key == TEMPLATE_KEY or key.startswith(f"{TEMPLATE_KEY}."):
        text = _template(path, text, key.removeprefix(TEMPLATE_KEY).removeprefix(".") or _DEFAULT)
    if not text.strip():
        raise ConformanceError(f"{path} is empty; to remove {key}, use --unset")
    return text


def _template(path: Path, text: str, name: str) -> str:
    """Jinja as it stands, a JSON string copied out of a config, or the config itself."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        # Jinja opens with two braces, or with a brace and a sign; a config, with a brace and a quote.
        if path.suffix.lower() == ".json" or re.match(r'\s*\{\s*"', text):
            raise ConformanceError(f"{path} is not valid JSON: {error}") from None
        return text
    stated = parsed.get("chat_template") if isinstance(parsed, dict) else parsed
    if isinstance(stated, str):
        return stated
    if isinstance(stated, list):
        stated = {str(each.get("name")): each.get("template") for each in stated if isinstance(each, dict)}
    if not stated or not isinstance(stated, dict):
        raise ConformanceError(f"{path} has no chat_template; newer checkpoints keep it in chat_template.jinja")
    if not isinstance(found := stated.get(name), str):
        raise ConformanceError(f"{path} has no template named {name}; it has {', '.join(stated)}")
    return found
