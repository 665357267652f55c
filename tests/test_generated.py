"""Generated pages and digests are current. `make generated` rewrites them."""

import json
import re
import statistics

import pytest

from docs.generate import PAGES, ROOT, digests
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.container import open_model
from gguf_conformance.fixtures import FOLDER
from gguf_conformance.generators.models import write_model
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import find_recipe, recipes_of
from gguf_conformance.generators.weights import tensor_for
from tests.support.catalogue import every_architecture

DIGESTS = json.loads((FOLDER / "digests.json").read_text("utf-8"))


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=pytest.mark.slow if "defects" in str(page) else ()) for page in PAGES]
)
def test_pages(page):
    assert (ROOT / page).read_text("utf-8") == PAGES[page]()


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
        assert [target for target in targets if not (page.parent / target).exists()] == [], page.name


@every_architecture
def test_models_match_their_digests(name):
    assert digests(name) == {case: digest for case, digest in DIGESTS.items() if case.startswith(f"{name}/")}


def test_the_median_model_is_under_2_mb():
    def data_bytes(case):
        tensors = (
            tensor_for(slot, case.variant.tensor_type, "") for slot in plan(case.architecture, case.variant).slots
        )
        return sum(tensor.type.byte_count(tensor.shape) for tensor in tensors)

    sizes = [data_bytes(recipe) for name in architectures() for recipe in recipes_of(name).values()]
    assert len(sizes) == len(DIGESTS)
    # A header takes under 100 kB.
    assert statistics.median(sizes) < 1_900_000


def test_each_seed_case_and_tensor_has_its_own_weights(tmp_path):
    hashes = []
    for case, seed in (("llama/plain", 0), ("llama/plain", 1), ("llama/tied", 0)):
        write_model(find_recipe(case), tmp_path / "model.gguf", seed)
        hashes += [tensor.sha256() for tensor in open_model(tmp_path / "model.gguf").tensors.values()]
    assert len(set(hashes)) == len(hashes) == 62
