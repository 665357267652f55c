"""The converter and the forward pass together, against what transformers saved and computed."""

import numpy as np
import pytest

from gguf_conformance.compare.outputs import nmse
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.reference.convert.families import FAMILIES, family_of
from tests.support.checkpoints import converted
from tests.support.conversions import RECORDS, RUNNABLE, TOKENS, read_record, record_path, sketch, write_with_tensors
from tests.support.tiny_transformers.running import reference_of


@pytest.mark.parametrize("case_id", RUNNABLE)
def test_a_converted_checkpoint_computes_what_transformers_did(tmp_path, case_id):
    record = read_record(case_id)
    path = converted(write_with_tensors(case_id, record["tensors"], tmp_path / "source"))
    [outputs] = reference_of(path).main([TOKENS]).outputs
    assert nmse(np.array(record["sketch"]), sketch(outputs)) < 1e-6


def test_every_architecture_has_a_checkpoint_and_no_record_is_stale():
    tried = {family_of(case.config)[0].architecture for case in CHECKPOINTS.values()}
    assert {family.architecture for family in FAMILIES.values()} <= tried
    assert set(RECORDS.iterdir()) == set(map(record_path, RUNNABLE))
