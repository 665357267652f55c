"""Write the generated pages and the digests. `make generated` runs this; a test fails when they are stale."""

import hashlib
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gguf_conformance.architectures import Architecture, Use, keys
from gguf_conformance.architectures.registry import DESCRIBES, NOT_LOADABLE, architectures
from gguf_conformance.baselines.baseline_file import Defect
from gguf_conformance.baselines.shipped import (
    Assessment,
    Harm,
    affected,
    description,
    example_of,
    pinned_baseline,
    ranked_defects,
)
from gguf_conformance.catalogue import all_rules
from gguf_conformance.generators.models import write_model
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.listings import list_cases
from gguf_conformance.reference.convert.families import FAMILIES, WRAPPERS
from gguf_conformance.reference.convert.family import Family
from gguf_conformance.reference.forward.definition import LLAMA_CPP, TRANSFORMERS, definition_of
from gguf_conformance.reports.json_format import to_json

ROOT = Path(__file__).parents[1]

_EVERYWHERE = ("plain", "minimal", "uniform-arrays", "all-keys", "all-tensors", "q8_0")


def page(title: str, paragraphs: Iterable[str], make: str = "generated") -> str:
    return "\n\n".join([f"# {title}", f"<!-- Written by `make {make}`. -->", *paragraphs]) + "\n"


def wrap(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False, break_long_words=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def rules_page() -> str:
    def paragraphs() -> Iterator[str]:
        yield "`gguf-conformance explain RULE` prints the same text."
        for each in all_rules().values():
            source = "the GGUF specification" if each.follows == "spec" else each.follows
            yield from (f"## `{each.id}`", f"{each.severity.capitalize()}; follows {source}.", each.documentation)

    return page("Rules", paragraphs())


def _limits(architecture: Architecture) -> Iterator[tuple[str, str, str]]:
    limited: dict[str, list[str]] = {}
    for variant, reason in architecture.without.items():
        limited.setdefault(f"Absent: {reason}", []).append(variant)
    for variant, recipe in recipes_of(architecture.name).items():
        if recipe.variant.cannot_run:
            limited.setdefault(f"Not run: {recipe.variant.cannot_run}", []).append(variant)
    return ((f"`{architecture.name}`", _code(variants), reason) for reason, variants in limited.items())


def _pinned(architecture: Architecture) -> list[str]:
    pinned = (key.name for key in architecture.keys.values() if key.use is Use.PINNED)
    return [name.removeprefix("attention.") for name in pinned if name != keys.ROPE_SECTION_ORDER.name]


def _written_from(architecture: Architecture) -> str:
    definition = definition_of(architecture)
    return "none" if definition is None else definition.after


def _forward_coverage(declared: Iterable[Architecture]) -> str:
    sources = Counter(definition.after for definition in map(definition_of, declared) if definition)
    published = sources.total() - sources[TRANSFORMERS] - sources[LLAMA_CPP]
    return (
        f"{sources.total()} have a [reference forward pass](suites/forward.md). {sources[TRANSFORMERS]} of those are "
        f"written from transformers and tested against it, and {published} from the code in the GitHub repository "
        f"named. The other {sources[LLAMA_CPP]} are written from reading llama.cpp, so a mistake that it has always "
        "made can be in the reference too."
    )


def architectures_page() -> str:
    declared = architectures().values()
    cases = sum(len(recipes_of(each.name)) for each in declared)
    with_mtp = [each for each in declared if each.mtp]
    zero_main = sum("zero-main" in recipes_of(each.name) for each in declared)
    rows = (
        (
            f"`{each.name}`",
            each.family,
            _written_from(each),
            ", ".join(variant for variant in recipes_of(each.name) if variant not in _EVERYWHERE),
            ", ".join(_pinned(each)),
        )
        for each in declared
    )
    return page(
        "Architectures",
        [
            wrap(
                f"The declarations describe {DESCRIBES}: {len(declared)} architectures, with {cases} tiny models. "
                f"{len(with_mtp)} have MTP blocks, and {zero_main} have a model with no main blocks. "
                "[Suites](suites.md#tiny-models) says what the variants are."
            ),
            wrap(
                f"Every architecture has {_code(_EVERYWHERE)}, unless [Limits](#limits) says otherwise. A pinned key "
                "is one that the loader reads and that the architecture cannot run with at any value but its default, "
                "so no tiny model has it. `rope.section_order` is pinned wherever there is no M-RoPE."
            ),
            wrap(_forward_coverage(declared)),
            table(("Architecture", "Module", "Forward pass from", "Further variants", "Pinned keys"), rows),
            "## Limits",
            table(("Architecture", "Why it has no tiny model"), ((f"`{n}`", why) for n, why in NOT_LOADABLE.items())),
            table(("Architecture", "Variants", "Limit"), (row for each in declared for row in _limits(each))),
        ],
    )


def _defects_table(defects: Iterable[tuple[Defect, Assessment]], kind: str) -> str:
    rows = (
        (
            f"[{defect.id}](#{defect.id})",
            each.harm.label,
            f"**{each.published.capitalize()}.** {each.evidence}",
            "<br>".join(f"{path}: {_code(functions)}" for path, functions in each.source.items()),
        )
        for defect, each in defects
    )
    return table(("Defect", kind, "Published models", "Source"), rows)


def _defect_details(defect: Defect, ids: Sequence[str]) -> str:
    affects = f" Affects {names}." if (names := affected(defect, ids)) else ""
    text = wrap(f"{description(defect)}{affects} Case: `{example_of(defect, ids)}`.")
    return f"### {defect.id}\n{text}"


def defects_page() -> str:
    ids = [case["id"] for case in list_cases()]
    defects = ranked_defects()
    faults = [(defect, each) for defect, each in defects if each.harm.is_fault]
    others = [(defect, each) for defect, each in defects if not each.harm.is_fault]
    return page(
        "llama.cpp defects",
        [
            wrap(
                f"The suite finds {len(faults)} faults in {DESCRIBES}. They are [ranked](#how-they-are-ranked) by harm:"
                f" those that affect published models first, and slight ones last. Another {len(others)} entries of "
                f"the [baseline](../fixtures/{pinned_baseline().name}) are [no fault](#no-fault). "
                "`gguf-conformance explain ID` prints one, with the command that reproduces it."
            ),
            _defects_table(faults, "Harm"),
            "## No fault",
            _defects_table(others, "Kind"),
            "## How they are ranked",
            table(("Harm or kind", "Means"), ((each.label, each.meaning) for each in Harm)),
            wrap(
                'Harm and published models are model-labelled, and only the rows that say "Run on" were tried on a '
                "published model's weights or vocabulary. A model named with no more said is one that llama.cpp's "
                "converter or source gives for the architecture or tokenizer. transformers' defaults are those of "
                "the model's config class in 5.27.1, which a checkpoint may override. Copies of a config are those in "
                "public code. **No** means that these sources show no such model, and **Unknown** that they do not "
                "settle it."
            ),
            wrap(
                "Defects of the saver reach only programs that call `llama_model_save_to_file`, such as "
                "llama-finetune. Where many graphs share a mistake, the source is a few of them."
            ),
            "## Details",
            wrap(
                "`gguf-conformance run --baseline none --case CASE` reproduces each, and `--keep DIR` keeps its files. "
                "The architectures are those of the cases that its entry in the baseline covers."
            ),
            *(_defect_details(defect, ids) for defect, _ in defects),
        ],
    )


def _with_siblings(family: Family) -> list[Family]:
    return [family, *(_with_siblings(family.sibling[1]) if family.sibling else ())]


def checkpoints_page() -> str:
    pairs = [(name, each) for name, family in FAMILIES.items() for each in _with_siblings(family)]
    with_mtp = {each.architecture for _, each in pairs if each.mtp_count}
    rows = [
        (
            f"`{architecture}`",
            _code(dict.fromkeys(name for name, each in pairs if each.architecture == architecture)),
            "yes" if architecture in with_mtp else "",
        )
        for architecture in sorted({each.architecture for _, each in pairs})
    ]
    wrappers = _code(sorted(WRAPPERS.keys() - FAMILIES.keys()))
    return page(
        "Checkpoints that convert",
        [
            wrap(
                f"[`convert` and `check --source`](converting.md) know {len(rows)} architectures. Where a `model_type` "
                "is in more than one row, the rest of the config decides."
            ),
            table(("Architecture", "`model_type`", "MTP blocks"), rows),
            wrap(f"These multimodal types give their text model too, if the table has its type: {wrappers}."),
        ],
    )


PAGES = {
    "docs/checkpoints.md": checkpoints_page,
    "docs/rules.md": rules_page,
    "docs/architectures.md": architectures_page,
    "docs/llama-cpp-defects.md": defects_page,
}


def digests(architecture: str) -> dict[str, str]:
    """The SHA-256 of each of an architecture's tiny models."""
    with tempfile.TemporaryDirectory() as folder:
        found, path = {}, Path(folder) / "model.gguf"
        for recipe in recipes_of(architecture).values():
            write_model(recipe, path)
            found[recipe.id] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found


if __name__ == "__main__":
    for name, write in PAGES.items():
        (ROOT / name).write_text(write(), "utf-8")
    everything = {case: digest for name in architectures() for case, digest in digests(name).items()}
    (ROOT / "fixtures" / "digests.json").write_text(to_json(everything), "utf-8")
