"""`edit`: what it writes, and what it refuses."""

import json
from functools import cache

import pytest

from gguf_conformance import ConformanceError, check, edit
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.container.edits import PutTensor, SetKey
from gguf_conformance.container.saver import encode_entries
from gguf_conformance.repairing.revision import apply, revision_of
from gguf_conformance.repairing.writing import output_paths, write
from tests.support.command import command
from tests.support.drafts import Draft, f32, text, u32, zeros
from tests.support.shards import write_shards

TEMPLATE_KEY, TOKENS, TYPES = "tokenizer.chat_template", "tokenizer.ggml.tokens", "tokenizer.ggml.token_type"
KV_HEADS, BASE = "llama.attention.head_count_kv", "llama.rope.freq_base"
TEMPLATE = '{% for m in messages %}\n<é role="{{ m.role }}">{{ m.content }}\n{% endfor %}\n'


@cache
def llama():
    """Without a template, which takes a process to render."""
    return Draft.of("llama/plain").keys({TEMPLATE_KEY: None})


@pytest.fixture
def model(tmp_path):
    return llama().write(tmp_path / "in.gguf")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "edited.gguf"


def array(item_type, *items):
    return Value.array(ValueType[item_type], items)


def is_empty(out):
    return not list(out.parent.iterdir())


@pytest.mark.parametrize(
    ("given", "key", "expected"),
    [
        (f"{BASE}=1000000", BASE, f32(1e6)),
        ("llama.context_length=4e3", "llama.context_length", u32(4000)),
        ("general.name=a=b, c", "general.name", text("a=b, c")),
        ("general.author=7", "general.author", text("7")),
        ("general.base_model.3.name=[x]", "general.base_model.3.name", text("[x]")),
        ("general.sampling.top_k=-1", "general.sampling.top_k", Value(ValueType.I32, -1)),
        ("general.tags=a, b", "general.tags", array("STRING", "a", "b")),
        ('general.tags=["a,b", "c=d"]', "general.tags", array("STRING", "a,b", "c=d")),
        ("general.file_type=q8_0", "general.file_type", u32(7)),
        ("tokenizer.ggml.add_bos_token=False", "tokenizer.ggml.add_bos_token", Value(ValueType.BOOL, False)),
        (f"{KV_HEADS}=2,2", KV_HEADS, array("U32", 2, 2)),
        (f"{KV_HEADS}[1]=2", KV_HEADS, array("U32", 2, 2)),
        ("my.id:uint64=18446744073709551615", "my.id", Value(ValueType.U64, 2**64 - 1)),
        ("my.list:f32[]=0.5", "my.list", array("F32", 0.5)),
        ({BASE: 5}, BASE, f32(5.0)),
        ({KV_HEADS: [2, 2]}, KV_HEADS, array("U32", 2, 2)),
    ],
)
def test_a_value_takes_its_keys_type_and_all_else_stays(model, out, given, key, expected):
    assert edit(model, out, set=given).exit_code == 0
    assert out.read_bytes() == llama().keys({key: expected}).write(model.with_name("wanted.gguf")).read_bytes()


def test_the_declared_type_wins_over_the_stored_one_which_serves_for_other_keys(tmp_path, out):
    stored = {"llama.context_length": text("288"), "my.count": Value(ValueType.I16, 1)}
    edit(llama().keys(stored).write(tmp_path / "in.gguf"), out, set=["llama.context_length=288", "my.count=-2"])
    assert [open_model(out).metadata[key] for key in stored] == [u32(288), Value(ValueType.I16, -2)]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"set": "llama.context_length=-1"}, "u32.*0 to 4294967295"),
        ({"set": "llama.context_length=4294967296"}, "does not fit"),
        ({"set": "llama.context_length=1.5"}, "does not fit"),
        ({"set": "llama.context_length=1,2"}, "does not fit"),
        ({"set": {"llama.context_length": True}}, "does not fit"),
        ({"set": {"general.name": 3}}, "takes text"),
        ({"set": f"{BASE}=nan"}, "finite"),
        ({"set": f"{BASE}=1e39"}, "finite"),
        ({"set": f"{BASE}=1e-60"}, "does not fit"),
        ({"set": "tokenizer.ggml.add_bos_token=maybe"}, "true or false"),
        ({"set": f"{KV_HEADS}=[2, 2"}, "takes an array"),
        ({"set": f"{KV_HEADS}=2,x"}, r"head_count_kv\[1\] is u32"),
        ({"set": f"{KV_HEADS}[2]=2"}, "has 2 entries"),
        ({"set": f"{BASE}[0]=2"}, "not an array"),
        ({"set": f"{BASE}:u32=2"}, "is f32, not u32"),
        ({"set": "my.key:word=2"}, "not a type"),
        ({"set": "my.key=2"}, "my.key:u32=VALUE"),
        ({"set": "llama.rope.freq_bsae=2"}, f"did you mean {BASE}"),
        ({"set": "llama.ssm.state_size=2"}, "for other architectures, and not for llama"),
        ({"set": "context_length=2"}, "did you mean llama.context_length"),
        ({"set": "general.name"}, "takes KEY=VALUE"),
        ({"set": "general.name=a", "unset": "general.name"}, "changed twice"),
        ({"unset": "general.nmae"}, "did you mean general.name"),
        ({"token_type": "99999=control"}, "the ids go from 0"),
        ({"token_type": "<0x41>>=control"}, "did you mean <0x41>"),
        ({"token_type": "3=special"}, "not a token type"),
        ({"drop_tensor": "output_norm"}, "did you mean output_norm.weight"),
        ({"rename_tensor": "output_norm.weight=token_embd.weight"}, "another tensor has that name"),
        ({}, "nothing to change"),
    ],
)
def test_a_mistake_is_named(model, out, asked, said):
    with pytest.raises(ConformanceError, match=said):
        edit(model, out, **asked)
    assert is_empty(out)


@pytest.mark.parametrize(
    ("asked", "rule"),
    [
        ({"set": "llama.block_count=3"}, "keys.contradicts-tensors"),
        ({"set": f"{KV_HEADS}=2,2,2"}, "keys.array-length"),
        ({"set": "general.alignment=24"}, "container.alignment"),
        ({"set": "general.architecture=lama"}, "keys.architecture"),
        ({"unset": "llama.context_length"}, "keys.missing"),
        ({"drop_tensor": "output_norm.weight"}, "tensors.missing"),
        ({"token_text": "<0x41>=<0x42>"}, "tokenizer.duplicate-token"),
    ],
)
def test_an_added_error_is_refused_unless_the_user_insists(model, out, asked, rule):
    refused = edit(model, out, **asked)
    assert refused.exit_code == 1
    assert rule in [finding.rule for finding in refused.results[0].findings]
    assert is_empty(out)
    insisted = edit(model, out, **asked, allow_errors=True)
    assert insisted.exit_code == 0
    assert any(note.startswith(f"new error: {rule}") for note in insisted.notes)
    assert check(out, depth="header").exit_code


def test_an_added_warning_stops_only_a_strict_edit(model, out):
    assert edit(model, out, set="tokenizer.ggml.eos_token_id=99999", strict=True).exit_code == 1
    assert is_empty(out)
    assert (
        "new warning: tokenizer.special-id-range" in edit(model, out, set="tokenizer.ggml.eos_token_id=99999").notes[1]
    )
    assert out.exists()


def test_old_errors_do_not_stop_an_edit_nor_excuse_another_of_their_rule(tmp_path, out):
    faulty = Draft(llama().metadata, {**llama().tensors, "stray": zeros("stray", (4,))}).write(tmp_path / "in.gguf")
    assert edit(faulty, out, rename_tensor="output.weight=head").exit_code == 1
    assert "the input had too: tensors.unexpected: stray" in edit(faulty, out, set="general.name=x").notes[1]
    assert edit(faulty, out, drop_tensor="str*", force=True).notes == ("dropped the tensor stray",)
    assert check(out, depth="header").exit_code == 0


def test_an_error_behind_a_mended_one_is_old_and_a_wrong_mend_is_new(tmp_path, out):
    tensors = {**llama().tensors, "stray": zeros("stray", (4,))}
    faulty = Draft(llama().metadata, tensors).keys({"llama.block_count": None}).write(tmp_path / "in.gguf")
    assert edit(faulty, out, set="llama.block_count=0").exit_code == 1
    assert "the input had too: tensors.unexpected" in edit(faulty, out, set="llama.block_count=2").notes[1]


def test_a_repeated_key_stays_until_it_is_named(tmp_path, out):
    entries = [*llama().metadata.items(), ("general.name", text("again"))]
    pieces = encode_entries(entries, [*llama().tensors.values()], version=2, byte_order="big")
    (faulty := tmp_path / "in.gguf").write_bytes(b"".join(pieces))
    edit(faulty, out, set=f"{BASE}=100")
    assert out.read_bytes() == faulty.read_bytes()
    edit(faulty, out, set="general.name=one", force=True)
    assert list(open_model(out).files[0].entries) == list(llama().keys({"general.name": text("one")}).metadata.items())


@pytest.mark.parametrize(
    ("damage", "said"), [(lambda data: data[:-99], "cut short"), (lambda data: data[:-99] + data, "appended")]
)
def test_a_bad_download_is_not_given_a_clean_copy(model, out, damage, said):
    model.write_bytes(damage(model.read_bytes()))
    with pytest.raises(ConformanceError, match=said):
        edit(model, out, set="general.name=x")


def test_tokens_go_by_id_or_by_their_text_in_the_input(model, out):
    last = len(llama().metadata[TOKENS].data) - 1
    old = llama().metadata[TOKENS].data[last]
    edit(model, out, token_text=f"{last}=<a=b>", token_type={old: "user-defined"})
    wanted = llama().items(TOKENS, {last: "<a=b>"}).items(TYPES, {last: 4})
    assert open_model(out).metadata == wanted.metadata
    edit(out, model, set="tokenizer.ggml.eos_token_id=<a=b>", force=True)
    assert open_model(model).metadata["tokenizer.ggml.eos_token_id"] == u32(last)


def test_merges_that_keep_a_tokens_old_text_are_counted(tmp_path, out):
    merges = array("STRING", "<0x4 1>", "<0x41> b", "b <0x41>", "x<0x41> b")
    model = llama().keys({"tokenizer.ggml.merges": merges}).write(tmp_path / "in.gguf")
    assert "still in 3 merges" in edit(model, out, token_text="<0x41>=<0x4a>").notes[1]


@pytest.mark.slow
def test_a_template_that_does_not_parse_is_a_new_warning(model, out):
    assert edit(model, out, set={TEMPLATE_KEY: "{% for %}"}).notes[1].startswith("new warning: chat.syntax")


def test_two_tensors_exchange_their_names(model, out):
    gate, up = "blk.0.ffn_gate.weight", "blk.0.ffn_up.weight"
    edit(model, out, rename_tensor={gate: up, up: gate})
    before = open_model(model).tensor_hashes
    assert open_model(out).tensor_hashes == before | {gate: before[up], up: before[gate]} != before


NAMED = [{"name": "rag", "template": "other"}, {"name": "default", "template": TEMPLATE}]


@pytest.mark.parametrize(
    "saved",
    [
        TEMPLATE.encode(),
        TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"),
        TEMPLATE.encode("utf-16"),
        json.dumps(TEMPLATE).encode(),
        json.dumps({"chat_template": TEMPLATE}).encode(),
        json.dumps({"chat_template": NAMED}).encode(),
    ],
    ids=["plain", "notepad", "powershell", "quoted", "config", "named"],
)
def test_a_template_is_read_however_it_was_saved(model, out, saved):
    (file := model.with_name("template")).write_bytes(saved)
    edit(model, out, set_file={TEMPLATE_KEY: file})
    assert open_model(out).metadata[TEMPLATE_KEY] == text(TEMPLATE)


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (b"\n", "is empty"),
        (b'{"a": 1}', "has no chat_template"),
        (b'{"a": ', "not valid JSON"),
        (b"ab\xe9d", "not UTF-8"),
    ],
)
def test_a_file_without_a_template_is_refused(model, out, saved, said):
    (file := model.with_name("template")).write_bytes(saved)
    with pytest.raises(ConformanceError, match=said):
        edit(model, out, set_file=f"{TEMPLATE_KEY}={file}")


def test_a_config_that_is_not_json_is_not_taken_for_jinja(model, out):
    (file := model.with_name("tokenizer_config.json")).write_text('// mine\n{"chat_template": "a"}')
    with pytest.raises(ConformanceError, match="not valid JSON"):
        edit(model, out, set_file={TEMPLATE_KEY: file})


def test_no_input_is_replaced_and_an_output_only_by_force(model, out):
    out.write_text("mine")
    for target, asked in ((model, {"set": "general.name=x"}), (out, {"set_file": {"general.name": out}})):
        with pytest.raises(ConformanceError, match="never overwritten"):
            edit(model, target, **asked, force=True)
    with pytest.raises(ConformanceError, match="--force"):
        edit(model, out, set="general.name=x")
    assert edit(model, out, set="general.name=x", dry_run=True, force=True).notes[0].endswith('-> "x"')
    assert out.read_text() == "mine"


def test_an_input_that_changes_meanwhile_leaves_nothing(model, out):
    def grow(done, total):
        with model.open("ab") as stream:
            stream.write(b"\0")

    with pytest.raises(OSError, match="changed while"):
        edit(model, out, set="general.name=x", progress=grow)
    assert is_empty(out)


@pytest.fixture
def shards(tmp_path):
    return write_shards(llama(), tmp_path, [0, 5])


def test_shards_keep_their_division(shards, out):
    report = edit(shards[2], out, drop_tensor="output.weight", set="general.alignment=64")
    assert [result.id for result in report.results] == [
        str(out.parent / f"edited-0000{n}-of-00003.gguf") for n in (1, 2, 3)
    ]
    written = open_model(next(out.parent.iterdir()))
    for before, after in zip(open_model(shards[0]).files, written.files, strict=True):
        assert after.tensor_hashes() == {
            name: each for name, each in before.tensor_hashes().items() if name != "output.weight"
        }
    assert check(written.path).exit_code == 0


@pytest.mark.parametrize("answer", [True, False])
def test_a_written_set_is_judged_before_it_takes_its_names(shards, out, answer):
    draft, _ = apply(
        revision_of(open_model(shards[0])), [SetKey("general.name", text("x")), PutTensor(zeros("new", (4,)))]
    )
    paths = output_paths(draft, out, shards, False)

    def accept(path):
        assert not any(each.exists() for each in paths)
        assert [finding.rule for finding in check(path, depth="header").results[0].findings] == ["tensors.unexpected"]
        return answer

    assert write(draft, paths, accept=accept) is answer
    assert sorted(out.parent.iterdir()) == (paths if answer else [])


@pytest.mark.slow
def test_the_command_has_three_exit_codes(model, out):
    assert command("edit", model, out, "--set", "llama.block_count=x").returncode == 2
    refused = command("edit", model, out, "--unset", "llama.block_count")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--allow-errors" in refused.stderr
    done = command("edit", model, out, "--set", "general.name=\x1b[2J", "--unset", BASE)
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        f"wrote {out}",
        f"removed {BASE}, which was 100",
        r'set general.name: "Tiny model (plain)" -> "\x1b[2J"',
    ]
