"""What transformers saves and computes for each family's tiny checkpoint, recorded for tests that have no torch.

    python -m tests.support.conversions [GLOB ...]

records the cases whose ids match, or with no glob those that have no record yet.
"""

import json
import sys
import tempfile
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from gguf_conformance.architectures.registry import architectures
from gguf_conformance.generators.checkpoints.case import tiny_weights
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.generators.checkpoints.forms import FORM_CASES
from gguf_conformance.reference.checkpoints.safetensors_file import read_safetensors
from tests.support.tiny_transformers.running import outputs_of, pretrained

RECORDS = Path(__file__).parents[1] / "reference/conversions"
# Longer than the tiny sliding windows.
TOKENS = (1, 270, 33, 301, 5, 120, 288, 77, 264, 9, 199, 310)
_FORMS = {case.id for case in FORM_CASES}
# transformers runs the assistant only inside another model's generation.
RUNNABLE = [
    name for name, case in CHECKPOINTS.items() if name not in _FORMS and case.architecture != "gemma4-assistant"
]


def record_path(case_id):
    return RECORDS / f"{case_id.replace('/', '.')}.json"


def read_record(case_id):
    assert record_path(case_id).exists(), f"run `python -m tests.support.conversions {case_id}`"
    return json.loads(record_path(case_id).read_text())


def sketch(outputs):
    """Three random mixtures of each position's outputs. Unlike newer generators, `RandomState` never changes."""
    return outputs @ np.random.RandomState(0).standard_normal((outputs.shape[1], 3))


def write_with_tensors(case_id, shapes, folder):
    """The tiny checkpoint with just these tensors, whichever ones the converter would ask for."""
    case = CHECKPOINTS[case_id]

    def change(contents):
        case.change(contents)
        own = {name: each for name, each in contents.tensors.items() if list(each.shape) == shapes.get(name)}
        others = {name: tiny_weights(name, tuple(shapes[name]), case_id) for name in shapes if name not in own}
        contents.tensors = own | others

    return replace(case, change=change).write(folder)


def make_record(case_id, folder):
    case = CHECKPOINTS[case_id]
    architecture = architectures()[case.architecture]
    pretrained(case.write(folder / "ours"), architecture).save_pretrained(folder / "saved")
    saved = read_safetensors(folder / "saved/model.safetensors")
    shapes = {name: list(saved[name].shape) for name in sorted(saved)}
    model = pretrained(write_with_tensors(case_id, shapes, folder / "theirs"), architecture)
    rows = sketch(outputs_of(model, TOKENS, architecture.run.gives))
    return {"tensors": shapes, "sketch": [[float(f"{number:.7g}") for number in row] for row in rows]}


def _as_text(record):
    tensors = ",\n".join(f'  "{name}": {shape}' for name, shape in record["tensors"].items())
    rows = ",\n".join(f"  {row}" for row in record["sketch"])
    return f'{{"tensors": {{\n{tensors}\n}}, "sketch": [\n{rows}\n]}}\n'


def main(globs):
    matching = [name for name in RUNNABLE if any(fnmatchcase(name, glob) for glob in globs)]
    for case_id in matching if globs else [name for name in RUNNABLE if not record_path(name).exists()]:
        with tempfile.TemporaryDirectory() as folder:
            record_path(case_id).write_text(_as_text(make_record(case_id, Path(folder))))
        print(f"recorded {case_id}")


if __name__ == "__main__":
    main(sys.argv[1:])
