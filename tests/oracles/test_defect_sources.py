"""The places that we give for llama.cpp's defects are in its source."""

import re

import pytest

from gguf_conformance.baselines.shipped import assessments

pytestmark = pytest.mark.slow


def defines(text, function):
    """Whether a line starts its definition. A call or a declaration meets a semicolon before any brace."""
    *scopes, name = function.split("::")
    definition = rf"(?m)^[\w:<>*& ]*\b{name}\([^;{{]*\{{"
    return all(re.search(rf"\b{scope}\b", text) for scope in scopes) and bool(re.search(definition, text))


def test_each_named_file_defines_the_function(llama_source):
    missing = [
        (name, path, function)
        for name, assessment in assessments().items()
        for path, functions in assessment.source.items()
        for function in functions
        if not defines((llama_source / path).read_text("utf-8"), function)
    ]
    assert missing == []


def test_a_function_that_a_file_only_calls_is_not_taken_for_its_own(llama_source):
    text = (llama_source / "src/models/phi3.cpp").read_text("utf-8")
    assert "build_ffn(" in text
    assert not defines(text, "build_ffn")
    assert not defines(text, "graph_mtp::graph")
