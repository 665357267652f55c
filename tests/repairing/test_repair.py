"""`repair` on faults that the corpus lacks, and what it promises about its outputs."""

import io
import json
import random
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from gguf_conformance import ConformanceError, check, repair
from gguf_conformance.cli.commands import app
from gguf_conformance.container import TENSOR_TYPES, Value, ValueType, open_model
from gguf_conformance.container.spliced import SplicedFile, computed, literal, stretch
from gguf_conformance.generators.faults.files import moved_last_tensor
from gguf_conformance.reports import text as text_report
from gguf_conformance.reports.reading import from_dict
from tests.support.drafts import Draft, f32, held, text, u32, zeros

BLOCKS, HEADS, EPSILON = "llama.block_count", "llama.attention.head_count", "llama.attention.layer_norm_rms_epsilon"
UP, EMBEDDING = "blk.1.ffn_up.weight", "token_embd.weight"
BUFFER = zeros("blk.0.attn_rot_embd", (8,))


@pytest.fixture(scope="module")
def sound():
    return Draft.of("llama/plain")


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def repaired(tmp_path, content, **options):
    """The output's bytes, or None if it was refused."""
    path, out = put(tmp_path / "in.gguf", content), tmp_path / "out.gguf"
    report = repair(path, out, **options)
    assert sorted(tmp_path.iterdir()) == ([path] if report.exit_code else [path, out])
    assert report.exit_code in (0, 1)
    return None if report.exit_code else out.read_bytes()


def big_endian(draft):
    swapped = (
        held(each, np.frombuffer(draft.data(name), "<f4").byteswap().tobytes()) for name, each in draft.tensors.items()
    )
    return draft.with_tensor(*swapped)


def with_key_twice(draft, value):
    stand_in = BLOCKS[:-1] + "~"
    return draft.keys({stand_in: value}).encode().replace(stand_in.encode(), BLOCKS.encode())


def with_tensor_twice(draft, copy):
    return Draft(draft.metadata, {**draft.tensors, "again": copy})


def joined(draft, order):
    shards = list(draft.shards([0, 7]).values())
    return b"".join(shards[number].encode() for number in order)


def test_faults_that_hide_one_another_are_all_mended(sound, tmp_path):
    faulty = sound.with_tensor(BUFFER).keys({BLOCKS: Value(ValueType.I64, 2), "llama.feed_forward_length": u32(16)})
    swapped = big_endian(faulty)
    shards = with_tensor_twice(swapped, swapped.tensors[UP]).shards([3, 7]).values()
    assert repaired(tmp_path, b"".join(each.encode(byte_order="big") for each in shards)) == sound.encode()


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda d: with_key_twice(d, u32(2)), id="key-twice"),
        pytest.param(lambda d: joined(d, (2, 0, 1)), id="joined-out-of-order"),
        pytest.param(lambda d: d.keys({BLOCKS: f32(2)}), id="count-as-float"),
        pytest.param(lambda d: d.keys({BLOCKS: text("2")}), id="count-as-text"),
        pytest.param(lambda d: d.keys({BLOCKS: Value.array(ValueType.I32, [2])}), id="count-in-an-array"),
        pytest.param(lambda d: d.keys({EPSILON: replace(d.metadata[EPSILON], type=ValueType.F64)}), id="exact-f64"),
    ],
)
def test_the_sound_file_comes_back(sound, tmp_path, damage):
    assert repaired(tmp_path, damage(sound)) == sound.encode()


def changed_in_the_middle(draft):
    data = bytearray(draft.data(EMBEDDING))
    data[len(data) // 2] ^= 1
    return with_tensor_twice(draft, held(draft.tensors[EMBEDDING], bytes(data)))


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda d: with_key_twice(d, u32(1)), id="two-values"),
        pytest.param(changed_in_the_middle, id="two-tensors"),
        pytest.param(lambda d: joined(d, (0, 1)), id="joined-without-the-last"),
        pytest.param(lambda d: joined(d, (0, 2, 2)), id="joined-with-one-twice"),
        pytest.param(lambda d: d.keys({BLOCKS: f32(2.5)}), id="fraction"),
        pytest.param(lambda d: d.keys({"llama.context_length": Value(ValueType.BOOL, True)}), id="flag-for-a-size"),
        pytest.param(lambda d: d.keys({"llama.context_length": Value(ValueType.I32, -1)}), id="negative"),
        pytest.param(lambda d: d.keys({EPSILON: Value(ValueType.F64, 1e-60)}), id="too-small-for-f32"),
        pytest.param(lambda d: d.keys({HEADS: Value.array(ValueType.U32, [4, 2, 4])}), id="pruned-unlike-blocks"),
        pytest.param(lambda d: d.without(*(each for each in d.tensors if "blk.1." in each)), id="last-block-lost"),
        pytest.param(lambda d: d.with_tensor(zeros("blk.0.acme_gate.weight", (48,))), id="unknown-tensor"),
        pytest.param(lambda d: d.with_tensor(zeros("blk.0.inv_freq.weight", (8, 8))), id="matrix-named-as-a-buffer"),
        pytest.param(lambda d: moved_last_tensor(d, 4), id="offset-of-no-writer"),
        pytest.param(lambda d: d.with_tensor(BUFFER).without(UP), id="one-of-two-faults"),
    ],
)
def test_nothing_is_guessed(sound, tmp_path, damage):
    assert repaired(tmp_path, damage(sound)) is None


def test_a_head_that_cannot_be_untied_goes_only_if_it_is_a_copy(tmp_path):
    tied = Draft.of("gemma2/plain")
    head = replace(tied.tensors[EMBEDDING], name="output.weight")
    assert repaired(tmp_path / "copy", tied.with_tensor(head)) == tied.encode()
    assert repaired(tmp_path / "own", tied.with_tensor(head).with_data(head.name, bytes(4))) is None


def test_a_bf16_norm_keeps_its_values(sound, tmp_path):
    norm = sound.tensors["output_norm.weight"]
    bits = np.frombuffer(sound.data(norm.name), "<u4") & 0xFFFF0000
    halves = held(replace(norm, type=TENSOR_TYPES["BF16"]), (bits >> 16).astype("<u2").tobytes())
    assert repaired(tmp_path, sound.with_tensor(halves)) == sound.with_data(norm.name, bits.tobytes()).encode()


def test_an_mtp_entry_that_the_tensors_do_not_tell_is_not_made_up(tmp_path):
    mtp, key = Draft.of("qwen35/mtp"), "qwen35.attention.head_count_kv"
    whole = mtp.keys({key: Value.array(ValueType.U32, [2, 2, 2])})
    assert repaired(tmp_path / "alike", mtp.keys({key: Value.array(ValueType.U32, [2, 2])})) == whole.encode()
    key = "qwen35.feed_forward_length"
    width = mtp.metadata[key].data
    assert repaired(tmp_path / "unlike", mtp.keys({key: Value.array(ValueType.U32, [width, 2 * width])})) is None


def test_a_hybrids_arrays_are_extended_together(tmp_path):
    hybrid = Draft.of("nemotron_h_moe/mtp")
    arrays = {name: hybrid.metadata[name] for name in hybrid.metadata if name.endswith(("kv", ".feed_forward_length"))}
    short = hybrid.keys({name: replace(array, data=array.data[:-1]) for name, array in arrays.items()})
    assert len(arrays) == 2
    assert repaired(tmp_path, short) == hybrid.encode()


def test_a_tail_is_dropped_only_by_leave(sound, tmp_path):
    signed = sound.encode() + b"signature"
    assert repaired(tmp_path / "sound", signed) == signed
    faulty = sound.with_tensor(BUFFER).encode() + b"signature"
    assert repaired(tmp_path / "kept", faulty) is None
    assert repaired(tmp_path / "waived", faulty, ignore="container.trailing-data") == sound.encode()


def test_a_warning_without_a_mend_stops_only_a_strict_repair(sound, tmp_path):
    warned = sound.keys({"tokenizer.chat_template": text("chatml")})
    assert repaired(tmp_path / "lax", warned.with_tensor(BUFFER)) == warned.encode()
    assert repaired(tmp_path / "strict", warned.with_tensor(BUFFER), strict=True) is None


def test_what_is_waived_is_left(sound, tmp_path):
    labelled = sound.keys({"general.file_type": u32(7)})
    assert repaired(tmp_path, labelled.with_tensor(BUFFER), ignore="label.*") == labelled.encode()


def test_an_unknown_architecture_cannot_pass(sound, tmp_path):
    path = put(tmp_path / "in.gguf", with_key_twice(sound.keys({"general.architecture": text("acme")}), u32(2)))
    assert repair(path, tmp_path / "out.gguf").exit_code == 2
    assert list(tmp_path.iterdir()) == [path]
    assert repair(path, tmp_path / "out.gguf", profile="spec").exit_code == 0


def test_a_shard_set_stays_one(sound, tmp_path):
    shards = [put(tmp_path / name, shard) for name, shard in sound.with_tensor(BUFFER).shards([0, 7]).items()]
    [result] = repair(shards[1], tmp_path / "mended.gguf").results
    wanted = sound.shards([0, 7], "mended")
    assert result.written == tuple(str(tmp_path / name) for name in wanted)
    assert all((tmp_path / name).read_bytes() == shard.encode() for name, shard in wanted.items())
    with pytest.raises(ConformanceError, match="never overwritten"):
        repair(shards[0], tmp_path / "model.gguf", force=True)


def test_no_input_and_no_older_output_is_overwritten(sound, tmp_path):
    path, older = put(tmp_path / "in.gguf", sound.with_tensor(BUFFER)), put(tmp_path / "older.gguf", sound)
    (tmp_path / "link.gguf").symlink_to(path)
    for given, out, source in ((path, tmp_path / "link.gguf", None), (path, older, older), (tmp_path, tmp_path, None)):
        with pytest.raises(ConformanceError, match="never overwritten"):
            repair(given, out, source=source, force=True)
    with pytest.raises(ConformanceError, match="--force"):
        repair(path, older)
    assert repair(put(path, sound.without(UP)), older, force=True).exit_code == 1
    assert older.read_bytes() == sound.encode()


def test_an_input_that_changes_meanwhile_gives_no_output(sound, tmp_path):
    path = put(tmp_path / "in.gguf", sound.with_tensor(BUFFER))

    def append(done, total):
        with path.open("ab") as stream:
            stream.write(b"\0")

    with pytest.raises(OSError, match="changed while"):
        repair(path, tmp_path / "out.gguf", progress=append)
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_is_done_file_by_file(sound, tmp_path):
    models = {"a/buffer.gguf": sound.with_tensor(BUFFER), "b/lost.gguf": sound.without(UP), "sound.gguf": sound}
    for name, draft in models.items():
        put(tmp_path / name, draft)
    out = tmp_path / "mended"
    assert repair(tmp_path, out, dry_run=True).exit_code == 1
    assert not out.exists()
    for force in (False, True):
        assert [each.status for each in repair(tmp_path, out, force=force).results] == ["pass", "fail", "pass"]
    assert sorted(str(each.relative_to(out)) for each in out.rglob("*")) == ["a", "a/buffer.gguf", "sound.gguf"]
    assert {each.read_bytes() for each in out.rglob("*.gguf")} == {sound.encode()}


def test_check_says_what_repair_can_mend(sound, tmp_path):
    report = check(put(tmp_path / "in.gguf", sound.with_tensor(BUFFER).without(UP)))
    found = {each["rule"]: each.get("repairable") for each in report.to_dict()["results"][0]["findings"]}
    assert found == {"tensors.missing": None, "tensors.unexpected": True}
    assert " ".join(text_report.render(report).split()).count("`repair` can mend this") == 1


def test_the_command_reports_each_change(sound, tmp_path):
    path, out = put(tmp_path / "in.gguf", sound.with_tensor(BUFFER)), tmp_path / "out.gguf"
    dry = CliRunner().invoke(app, ["repair", str(path), str(out), "--dry-run"])
    assert (dry.exit_code, out.exists()) == (0, False)
    assert "would mend tensors.unexpected" in dry.output
    assert f"dropped the tensor {BUFFER.name}" in dry.output
    [result] = from_dict(
        json.loads(CliRunner().invoke(app, ["repair", str(path), str(out), "--json", "-"]).output)
    ).results
    assert [(each.rule, each.subject) for each in result.changes] == [("tensors.unexpected", BUFFER.name)]
    assert result.written == (str(out),)
    assert BUFFER.name not in open_model(out).tensors


def test_a_spliced_file_reads_as_its_bytes(tmp_path):
    chance = random.Random(0)
    data = chance.randbytes(300)
    pieces = [data[start : start + 7] for start in range(100, 240, 7)]
    parts = [
        literal(data[:100]),
        literal(b""),
        computed(140, lambda: pieces),
        stretch(put(tmp_path / "a", data), 240, 60),
    ]
    with SplicedFile("a", parts).open("rb") as spliced:
        plain = io.BytesIO(data)
        for _ in range(300):
            if chance.random() < 0.5:
                place = chance.choice([0, 100, 240, 300, chance.randrange(320)])
                assert spliced.seek(place) == plain.seek(place)
            count = chance.randrange(150)
            assert spliced.read(count) == plain.read(count)


def test_a_source_settles_what_the_file_cannot(sound, tmp_path):
    source = put(tmp_path / "source.gguf", sound)
    assert repaired(tmp_path / "key", with_key_twice(sound, u32(1)), source=source) is not None
    assert open_model(tmp_path / "key/out.gguf").metadata == sound.metadata
    other = zeros(UP, sound.tensors[UP].shape)
    assert repaired(tmp_path / "tensor", with_tensor_twice(sound, other), source=source) is not None
    assert open_model(tmp_path / "tensor/out.gguf").tensor_hashes == open_model(source).tensor_hashes
    # What is set aside and does not come back would be lost.
    vendors = with_tensor_twice(sound.with_tensor(zeros("acme", (4,))), zeros("acme", (8,)))
    assert repaired(tmp_path / "vendor", vendors, source=source) is None


def test_another_model_lends_nothing(sound, tmp_path):
    source = put(tmp_path / "source.gguf", Draft.of("llama/plain", seed=1))
    assert repaired(tmp_path / "key", sound.keys({EPSILON: None}), source=source) is None
    assert repaired(tmp_path / "tensor", sound.without(UP), source=source) is None


@pytest.mark.parametrize(("changes", "needs_source"), [({EPSILON: None}, True), ({BLOCKS: f32(2)}, None)])
def test_check_says_when_a_mend_needs_the_source(sound, tmp_path, changes, needs_source):
    report = check(put(tmp_path / "in.gguf", sound.keys(changes)), source=put(tmp_path / "source.gguf", sound))
    [finding] = report.results[0].findings
    assert (finding.repairable, finding.needs_source) == (True, needs_source)
