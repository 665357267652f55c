import codecs

import pytest

from gguf_conformance import ConformanceError
from gguf_conformance.container.text_file import read_text
from gguf_conformance.reference.checkpoints.checkpoint import read_json
from gguf_conformance.toml_file import read_toml

FORMS = {
    "utf-8": (b"", "utf-8"),
    "utf-8-bom": (codecs.BOM_UTF8, "utf-8"),
    "utf-16-le-bom": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "utf-16-be-bom": (codecs.BOM_UTF16_BE, "utf-16-be"),
    "utf-16-le": (b"", "utf-16-le"),
    "utf-32-le-bom": (codecs.BOM_UTF32_LE, "utf-32-le"),
}
# In UTF-16, one byte of 上 is that of a line feed.
WORDS = "é 上 🦙"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("read", "text"),
    [(read_json, f'{{\n"a": "{WORDS}",\n"b": "x\\ny"\n}}\n'), (read_toml, f'# Note\na = "{WORDS}"\nb = """x\ny"""\n')],
    ids=["json", "toml"],
)
def test_a_file_opens_however_it_was_saved(tmp_path, read, text, form, newline):
    mark, encoding = FORMS[form]
    (tmp_path / "file").write_bytes(mark + text.replace("\n", newline).encode(encoding))
    assert read(tmp_path / "file") == {"a": WORDS, "b": "x\ny"}


@pytest.mark.parametrize("text", ["", "a", "é", "\n\n"])
def test_a_file_shorter_than_a_byte_order_mark_is_utf_8(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('{\n"é": 1}'.encode("cp1252"), "UTF-8"),
        (codecs.BOM_UTF8 + '{\n"é": 1}'.encode("cp1252"), "UTF-8"),
        ('{\n"é'.encode()[:-1], "UTF-8"),
        ('{\n"\ud800": 1}'.encode("utf-8", "surrogatepass"), "UTF-8"),
        ('{"上":\n1}'.encode("utf-16")[:-1], "UTF-16"),
        (codecs.BOM_UTF16_BE + '{"上":\n"\ud800"}'.encode("utf-16-be", "surrogatepass"), "UTF-16"),
    ],
)
def test_bytes_that_are_not_text_are_refused_with_the_file_and_line(tmp_path, content, encoding):
    (tmp_path / "config.json").write_bytes(content)
    with pytest.raises(ConformanceError, match=rf"config\.json .*line 2 is not {encoding}"):
        read_json(tmp_path / "config.json")
