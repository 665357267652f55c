"""Dead, huge and copied weights are told from what real models have."""

import numpy as np
import pytest

from tests.support.damage import data_findings, file_of, named, normal, start_of, stored
from tests.support.drafts import zeros


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def up(block):
    return f"blk.{block}.ffn_up.weight"


SCATTERED = np.flatnonzero(np.random.default_rng(0).random(512) < 0.4)
# The zero rows of a matrix of 512, how many of four blocks have them, and whether that is a fault.
ZERO_ROWS = {
    "a run": (slice(100, 110), 1, True),
    "the start": (slice(0, 64), 1, True),
    "the last quarter": (slice(384, None), 1, True),
    "every other row": (slice(0, None, 2), 1, True),
    "most of every block": (slice(100, None), 4, True),
    "a few together": (slice(100, 104), 1, False),
    "many dead neurons": (SCATTERED, 1, False),
    "padding": (slice(480, None), 1, False),
    "wide padding in every block": (slice(384, None), 4, False),
    "padding in each head": (np.arange(512) % 128 >= 80, 4, False),
}


@pytest.mark.parametrize("type_name", ["F16", "Q4_0"])
@pytest.mark.parametrize("case", ZERO_ROWS)
def test_zero_rows(path, case, type_name):
    rows, blocks, is_fault = ZERO_ROWS[case]
    weights = normal(4, 512, 64)
    weights[:blocks, rows] = 0
    findings = data_findings(file_of(path, *(stored(up(at), each, type_name) for at, each in enumerate(weights))))
    assert named(findings) == [("values.zero-rows", *map(up, range(blocks)))] * is_fault


def test_dead_experts_are_named_and_are_one_finding(path):
    weights = normal(8, 32, 64)
    weights[[0, 5, 6]] = 0
    [finding] = data_findings(file_of(path, stored("blk.0.ffn_down_exps.weight", weights, "Q8_0")))
    assert (finding.rule, finding.items[0].detail) == ("values.dead-expert", "experts 0, 5, 6 of 8")


def test_norms_of_zeros(path):
    first, second = (f"blk.{block}.attn_norm.weight" for block in range(2))
    dead = zeros(first, (64,)), zeros("blk.0.attn_norm.bias", (64,))
    assert named(data_findings(file_of(path, *dead, stored(second, normal(64))))) == [("values.idle-norm", first)]
    assert named(data_findings(file_of(path, *dead, zeros(second, (64,))))) == [("values.zero-norm", first, second)]
    assert data_findings(file_of(path, *dead, architecture="centred-on-zero")) == []


@pytest.mark.parametrize(
    ("name", "weight", "rule"),
    [
        (up(0), 300, None),
        (up(0), -2000, "values.large"),
        (up(0), 1e30, "values.magnitude"),
        ("token_embd.weight", 2000, None),
        ("token_embd.weight", -3e4, "values.magnitude"),
        ("blk.0.attn_q_norm.weight", 3e4, None),
        ("blk.0.attn_q_norm.weight", 1e9, "values.magnitude"),
        ("blk.0.attn_k.bias", 1e9, "values.magnitude"),
        ("blk.0.exp_probs_b.bias", -1e30, None),
        ("blk.0.ssm_a", -1e30, None),
    ],
)
def test_magnitudes(path, name, weight, rule):
    weights = normal(8, 64)
    weights[3, 5] = weight
    found = [(each.rule, each.items[0].detail) for each in data_findings(file_of(path, stored(name, weights)))]
    assert found == ([(rule, f"at byte {start_of(path, name) + 4 * (3 * 64 + 5)} of {path.name}")] if rule else [])


def test_copies(path):
    def findings(*seeds, alter=lambda weights: weights):
        names = [f"blk.{block}.{name}.weight" for block in (2, 10) for name in ("attn_q", "ffn_gate_inp")]
        weights = [normal(32, 64, seed=seed) for seed in seeds]
        weights[2] = alter(weights[2])
        return [each.items for each in data_findings(file_of(path, *map(stored, names, weights)))]

    def nudged(weights):
        weights[20, 20] *= 1.001
        return weights

    [[whole]], [[one]] = findings(0, 1, 0, 1), findings(0, 1, 0, 2)
    assert (whole.subject, whole.detail) == ("blk.10", "every matrix equals that of blk.2")
    assert (one.subject, one.detail) == ("blk.10.attn_q.weight", "equals blk.2.attn_q.weight")
    assert findings(0, 1, 0, 1, alter=nudged) == findings(0, 1, 0, 1, alter=np.flipud) == []
