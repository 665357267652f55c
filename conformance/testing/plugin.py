"""The pytest plugin: the `gguf_case` fixture."""

# Every pytest run loads this module, and pytest 6 lacks the classes that the annotations name.
from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pytest

from . import TinyModel, tiny_models


@dataclass(frozen=True)
class GgufCase:
    id: str
    architecture: str
    variant: str
    path: Path


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gguf-arch", action="append", default=[], metavar="GLOB", help="limit gguf_case to these")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gguf_cases(architectures=GLOBS, variants=GLOBS): the models for gguf_case")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "gguf_case" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("gguf_cases")
    models = tiny_models(*marker.args, **marker.kwargs) if marker else tiny_models()
    if globs := metafunc.config.getoption("--gguf-arch"):
        allowed = {model.architecture for model in tiny_models(globs)}
        models = [model for model in models if model.architecture in allowed]
    metafunc.parametrize("gguf_case", models, ids=[model.id for model in models], indirect=True)


@pytest.fixture
def gguf_case(request: pytest.FixtureRequest, tmp_path: Path) -> GgufCase:
    """Each tiny model in turn, freshly written."""
    model: TinyModel = request.param
    return GgufCase(model.id, model.architecture, model.variant, model.write(tmp_path / "gguf-case.gguf"))
