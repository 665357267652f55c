import re
import runpy

import pytest

from gguf_conformance import ConformanceError
from gguf_conformance.targets.llama.header import write_bindings

HEADER = """
#define WIDTH 3
#ifdef __cplusplus
extern "C" {
#endif
    struct opaque; /* struct params { wrong }; */
    typedef bool (*callback)(float progress, struct opaque * data);
    enum mode { FIRST = -1, SECOND = WIDTH };
    struct unrelated { undefined_type field; };
    struct params {
        %s
        enum mode mode; // a comment; with a semicolon
        callback progress;
        bool flag;
    };
    DEPRECATED(LLAMA_API struct params wanted(struct unrelated * pointer), "use another; or not");
    LLAMA_API undefined_type unwanted(void);
#ifdef __cplusplus
}
#endif
"""


@pytest.mark.parametrize(("extra_field", "offset"), [("", 16), ("int64_t added[WIDTH];", 40)])
def test_struct_layouts_follow_the_header(tmp_path, extra_field, offset):
    (tmp_path / "llama.h").write_text(HEADER % extra_field)
    write_bindings(tmp_path, tmp_path / "bindings.py", re.compile("wanted"))
    ffi = runpy.run_path(str(tmp_path / "bindings.py"))["ffi"]
    assert (ffi.offsetof("struct params", "flag"), ffi.integer_const("SECOND")) == (offset, 3)


def test_a_missing_header_is_named(tmp_path):
    with pytest.raises(ConformanceError, match=r"llama\.h is missing"):
        write_bindings(tmp_path, tmp_path / "bindings.py")
