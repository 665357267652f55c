"""Edited files in real llama.cpp and in gguf-py."""

from contextlib import closing

import gguf
import pytest

from gguf_conformance import edit
from gguf_conformance.container import open_model
from gguf_conformance.targets.driver import Evaluation, LoadOptions
from gguf_conformance.targets.worker import Failure
from tests.support.drafts import Draft, f32, zeros
from tests.support.shards import write_shards

pytestmark = pytest.mark.slow

PROBE = Evaluation(((3, 9, 27, 81, 5),))
TEMPLATE = "{% for m in messages %}é{{ m.content }}\n{% endfor %}"


@pytest.fixture(scope="module")
def worker(llama):
    with closing(llama.worker()) as started:
        yield started


def load(worker, path, **options):
    return worker.ask("load", str(path), LoadOptions(**options), timeout=60)


def logits(worker, path):
    assert not isinstance(load(worker, path), Failure)
    return worker.ask("evaluate", PROBE, timeout=60)


def test_both_read_the_new_values(worker, tmp_path):
    model, out = Draft.of("llama/plain").write(tmp_path / "in.gguf"), tmp_path / "out.gguf"
    (tmp_path / "chat.jinja").write_text(TEMPLATE, "utf-16")
    last = len(open_model(model).metadata["tokenizer.ggml.tokens"].data) - 1
    edit(
        model,
        out,
        set=["llama.context_length=999", "llama.attention.head_count_kv=2,2", "general.alignment=256", "a.b:i8[]=-1,2"],
        set_file={"tokenizer.chat_template": tmp_path / "chat.jinja"},
        unset="general.name",
        token_text={last: "<|new|>"},
        token_type={last: "control"},
    )
    assert logits(worker, out) == logits(worker, model)
    assert load(worker, out)["n_ctx_train"] == 999
    assert worker.ask("tokenize", ["<|new|>"], timeout=60)[0][0][-1] == last
    reader = gguf.GGUFReader(out)
    read = {name: field.contents() for name, field in reader.fields.items()}
    assert (read["llama.context_length"], read["llama.attention.head_count_kv"], read["a.b"]) == (999, [2, 2], [-1, 2])
    assert (read["tokenizer.ggml.tokens"][last], read["tokenizer.ggml.token_type"][last]) == ("<|new|>", 3)
    assert read["tokenizer.chat_template"] == TEMPLATE
    assert "general.name" not in read
    assert [each.data.tobytes() for each in reader.tensors] == [
        each.data.tobytes() for each in gguf.GGUFReader(model).tensors
    ]


def test_a_mended_shard_set_computes_what_the_sound_model_does(worker, tmp_path):
    sound = Draft.of("llama/plain")
    tensors = {**sound.tensors, "blk.0.attn_rot_embd": zeros("blk.0.attn_rot_embd", (8,))}
    [first, *_] = write_shards(
        Draft(sound.metadata, tensors).keys({"llama.rope.freq_base": f32(7.0)}), tmp_path, [0, 5]
    )
    assert isinstance(load(worker, first), Failure)
    wanted = logits(worker, sound.write(tmp_path / "sound.gguf"))
    dropped = edit(first, tmp_path / "dropped", drop_tensor="*.attn_rot_embd").results[0].id
    assert logits(worker, dropped) != wanted
    mended = edit(dropped, tmp_path / "mended", set="llama.rope.freq_base=100").results[0].id
    assert logits(worker, mended) == wanted


@pytest.mark.parametrize(
    "asked",
    [
        {"unset": "llama.embedding_length"},
        {"set": "llama.context_length:u64=288"},
        {"set": "general.architecture=lama"},
        {"rename_tensor": "output_norm.weight=norm.weight"},
    ],
)
def test_llama_cpp_refuses_what_only_insisting_writes(worker, tmp_path, asked):
    model, out = Draft.of("llama/plain").write(tmp_path / "in.gguf"), tmp_path / "out.gguf"
    assert any(note.startswith("new error") for note in edit(model, out, **asked, allow_errors=True).notes)
    assert isinstance(load(worker, out), Failure)


def test_a_real_vocabulary_gets_a_new_marker(worker, llama_source, tmp_path):
    source, out = llama_source / "models" / "ggml-vocab-gemma-4.gguf", tmp_path / "out.gguf"
    marker = open_model(source).metadata["tokenizer.ggml.tokens"].data.index("<unused7>")
    edit(
        source,
        out,
        token_text="<unused7>=<stop>",
        token_type="<unused7>=control",
        set={"tokenizer.ggml.eos_token_id": marker},
    )
    assert load(worker, out, vocabulary_only=True)["eos"] == marker
    assert worker.ask("tokenize", ["<stop>"], timeout=60)[0][0][-1] == marker
