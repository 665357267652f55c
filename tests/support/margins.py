"""Choose each tiny model's probes so that no router is near a tie. `make probes` rewrites the fixture with this."""

import tempfile
from contextlib import closing
from pathlib import Path

from gguf_conformance.container import TENSOR_TYPES
from gguf_conformance.generators.models import main_model_of, write_model
from gguf_conformance.generators.plan import plan, start
from gguf_conformance.generators.recipes import select_recipes
from gguf_conformance.reports.json_format import to_json
from gguf_conformance.suites.observe import TOKEN_IDS, steps_for
from gguf_conformance.suites.probes import numbered_probes
from gguf_conformance.suites.specimens import generated
from gguf_conformance.targets.target import Session
from gguf_conformance.targets.worker import Failure
from tests.support.oracles import start_oracle

# Of the spread of a router's scores. An F16 cache moves a score by about a tenth of this.
_MARGIN = 5e-3
_MOST_TRIES = 2000


def wanted_margin(recipe):
    """A deep model makes so many choices that some are closer. Its margin is still far above F32's rounding."""
    return _MARGIN * min(1, 3 / start(recipe.architecture, recipe.variant).block_count)


def routed_recipes(architectures=()):
    """Quantized activations are noisier than any margin that can be had."""
    for recipe in select_recipes(architectures):
        if not TENSOR_TYPES[recipe.variant.tensor_type].is_quantized:
            planned = plan(recipe.architecture, recipe.variant)
            if any("_exps" in slot.name for slot in planned.slots):
                yield recipe


def margins(recipe, candidates, oracle, folder):
    """For each pair of probes that `candidates` gives for a vocabulary's size; 1 where no router runs."""
    view, options = plan(recipe.architecture, recipe.variant).view, generated(recipe).whole
    write_model(recipe, folder / "model.gguf")
    if main_model := main_model_of(recipe, view):
        write_model(main_model, folder / "main.gguf")
    session = Session(oracle, folder / "model.gguf", options, 60)
    for probes in candidates(view.vocab):
        steps = steps_for(view, probes, options.mtp, main_model and folder / "main.gguf", recipe.variant.cannot_run)
        found = (session.call("routing_margin", call[1]) for name, call in steps.calls.items() if name != TOKEN_IDS)
        yield min((each for each in found if each is not None and not isinstance(each, Failure)), default=1.0)
    session.close()


def main():
    numbers = {}
    with tempfile.TemporaryDirectory() as folder, closing(start_oracle(Path(folder))) as oracle:
        for recipe in routed_recipes():
            tried = margins(
                recipe, lambda size: (numbered_probes(size, each) for each in range(_MOST_TRIES)), oracle, Path(folder)
            )
            # A little over, so that the test holds on any processor.
            enough = 1.1 * wanted_margin(recipe)
            numbers[recipe.id] = next((number for number, margin in enumerate(tried) if margin >= enough), None)
            if numbers[recipe.id] is None:
                print(f"no probes of {recipe.id} have the margin")
    path = Path(__file__).parents[2] / "fixtures" / "probe-numbers.json"
    path.write_text(to_json({name: number for name, number in numbers.items() if number}), "utf-8")


if __name__ == "__main__":
    main()
