"""Put text from a file into GitHub's Markdown, where it must stay text."""

import re

from .display import clip, printable

# GitHub finds these in the rendered text, where a backslash is gone, and leaves only code alone: mentions and
# addresses, references to issues and commits, and emoji.
_LINKED = re.compile(r"@|#\d|gh-\d|://|www\.|(?<![^\W_])[0-9a-f]{7,40}(?![^\W_])|:[\w+-]+:", re.I)
# An underscore within a word is no emphasis, and no tag starts with a digit.
_MARKUP = re.compile(r"[\\`*\[\]&|~$]|<(?!\d)|(?<![^\W_])_|_(?![^\W_])")
# A name that is already marked as code, as in a defect's reason.
_QUOTED = re.compile(r"(\(?)`([^`]+)`((?:'s)?[).,;:]*)")


def code(name: str, width: int = 300) -> str:
    """A code span, inside which nothing is markup, a link or a mention."""
    name = clip(printable(name), width).replace("|", "\\x7c")
    fence, padding = _fence(name, 1), " " * ("`" in name)
    return f"{fence}{padding}{name}{padding}{fence}" if name.strip() else ""


def text(sentence: str, width: int = 1000) -> str:
    """For anywhere but the start of a line."""
    return " ".join(map(_word, clip(printable(sentence), width).split(" ")))


def _word(word: str) -> str:
    if quoted := _QUOTED.fullmatch(word):
        return quoted[1] + code(quoted[2]) + quoted[3]
    if not _LINKED.search(word):
        return _MARKUP.sub(r"\\\g<0>", word)
    name = word.lstrip("(").rstrip(").,;")
    return word.replace(name, code(name), 1)


def value(shown: str, width: int = 100) -> str:
    """A name or number is code, and a phrase is not."""
    return text(shown, width) if " " in shown else code(shown, width)


def block(lines: str, language: str) -> str:
    """`lines` must be printable already. No run of backticks in them is long enough to end the block."""
    fence = _fence(lines, 3)
    return f"{fence}{language}\n{lines}\n{fence}"


def _fence(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])
