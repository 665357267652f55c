"""`hybrid` on a tiny FP8 DeepSeek-V3, read back with the safetensors library."""

import json
import math

import numpy as np
import pytest
import safetensors

from gguf_conformance import ConformanceError, hybrid, split
from gguf_conformance.container import TENSOR_TYPES, Tensor
from gguf_conformance.reference.checkpoints.safetensors_file import write_safetensors
from gguf_conformance.reference.hybrid import layout as writer
from gguf_conformance.reference.quantize.dequantize import dequantize
from gguf_conformance.reference.quantize.encode import ENCODERS
from tests.support.command import command
from tests.support.drafts import Draft, held, text, u32

WIDTH, EXPERTS = 256, 3
EXPERT_TYPES = {"gate": "Q4_K", "up": "F32", "down": "Q6_K"}
# What KTransformers' loader turns each module's name into.
ATTENTION = {
    "self_attn.q_a_proj": "attn_q_a",
    "self_attn.q_b_proj": "attn_q_b",
    "self_attn.kv_a_proj_with_mqa": "attn_kv_a_mqa",
    "self_attn.kv_b_proj": "attn_kv_b",
    "self_attn.o_proj": "attn_output",
}
NORMS = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_a_layernorm": "attn_q_a_norm",
    "self_attn.kv_a_layernorm": "attn_kv_a_norm",
    # Qwen 3's.
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
}
DENSE = {"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down"}
SHARED = {f"mlp.shared_experts.{part}_proj": f"ffn_{part}_shexp" for part in EXPERT_TYPES}


class Sources:
    """A dense layer, an MoE layer and an MTP layer. `expected` is each output shard's tensors."""

    def __init__(self, seed):
        self.random, self.stored, self.expected, self.in_gguf = np.random.default_rng(seed), {}, [{}, {}, {}, {}], {}
        for source, name in (
            ("model.embed_tokens", "token_embd"),
            ("lm_head", "output"),
            ("model.norm", "output_norm"),
        ):
            self.expected[0][f"{name}.weight"] = self.floats(
                f"{source}.weight", (WIDTH,) if "norm" in name else (9, WIDTH)
            )
        for layer, shard in enumerate(self.expected[1:]):
            theirs, ours = f"model.layers.{layer}.", f"blk.{layer}."
            for source, name in NORMS.items():
                shard[f"{ours}{name}.weight"] = self.floats(f"{theirs}{source}.weight", (WIDTH,))
            for source, name in (ATTENTION | (SHARED if layer else DENSE)).items():
                pair = self.fp8(theirs + source, (136, WIDTH))
                shard[f"{ours}{name}.weight"], shard[f"{ours}{name}.weight_scale_inv"] = pair
            if layer:
                self.add_experts(theirs, ours, shard)
        del self.expected[3]

    def floats(self, name, shape, dtype="BF16"):
        self.stored[name] = dtype, shape, ENCODERS[dtype](self.random.uniform(0.5, 1, shape))
        return self.stored[name]

    def fp8(self, module, shape):
        codes = self.random.integers(0, 256, shape, np.uint8) & 0xBF
        self.stored[f"{module}.weight"] = "F8_E4M3", shape, codes.tobytes()
        grid = tuple(math.ceil(size / 128) for size in shape)
        return self.stored[f"{module}.weight"], self.floats(f"{module}.weight_scale_inv", grid, "F32")

    def add_experts(self, theirs, ours, shard):
        shard[f"{ours}ffn_gate_inp.weight"] = router = self.floats(f"{theirs}mlp.gate.weight", (EXPERTS, WIDTH))
        self.put(f"{ours}ffn_gate_inp.weight", (WIDTH, EXPERTS), "F32", dequantize(router[2], "BF16"))
        bias = self.floats(f"{theirs}mlp.gate.e_score_correction_bias", (EXPERTS,), "F32")
        shard[f"{ours}exp_probs_b.bias"] = shard[f"{ours}ffn_gate_inp.e_score_correction_bias"] = bias
        for part, type_name in EXPERT_TYPES.items():
            pairs = [self.fp8(f"{theirs}mlp.experts.{number}.{part}_proj", (8, WIDTH)) for number in range(EXPERTS)]
            weights = [
                dequantize(codes[2], "F8_E4M3").reshape(8, 2, 128) * dequantize(scales[2], "F32")[:, None]
                for codes, scales in pairs
            ]
            name = f"{ours}ffn_{part}_exps"
            data = self.put(f"{name}.weight", (WIDTH, 8, EXPERTS), type_name, np.stack(weights))
            shard[f"{name}.weight"] = "U8", (len(data),), data
            shard[f"{name}.ggml_type"] = "I64", (), {"Q4_K": 12, "F32": 0, "Q6_K": 14}[type_name].to_bytes(8, "little")

    def put(self, name, shape, type_name, weights):
        data = ENCODERS[type_name](weights)
        self.in_gguf[name] = held(Tensor(name, shape, TENSOR_TYPES[type_name], None), data)
        return data

    def checkpoint(self, folder, keep=lambda name: True):
        folder.mkdir(exist_ok=True)
        names = [name for name in self.stored if keep(name)]
        files = {name: f"model-0000{index % 2 + 1}-of-00002.safetensors" for index, name in enumerate(names)}
        for file in set(files.values()):
            own = {name: (*self.stored[name][:2], [self.stored[name][2]]) for name in names if files[name] == file}
            write_safetensors(folder / file, own)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
        quantization = {"quant_method": "fp8", "weight_block_size": [128, 128]}
        config = {"model_type": "deepseek_v3", "num_hidden_layers": 2, "quantization_config": quantization}
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def gguf(self):
        return Draft(
            {"general.architecture": text("deepseek2"), "deepseek2.nextn_predict_layers": u32(1)}, self.in_gguf
        )


@pytest.fixture(scope="module")
def sources():
    return Sources(0)


@pytest.fixture
def paths(sources, tmp_path):
    return sources.checkpoint(tmp_path / "fp8"), sources.gguf().write(tmp_path / "a.gguf"), tmp_path / "out"


def refused(message, checkpoint, gguf, out):
    with pytest.raises(ConformanceError, match=message):
        hybrid(checkpoint, gguf, out)
    return not out.exists()


def test_each_layer_has_what_ktransformers_asks_for(sources, paths, tmp_path):
    checkpoint, gguf, out = paths
    (tmp_path / "shards").mkdir()
    split(gguf, tmp_path / "shards/part", max_tensors=2)
    finished = command("hybrid", checkpoint, tmp_path / "shards", out)
    assert (finished.returncode, "layer 2 is for MTP" in finished.stdout) == (0, True)
    files = sorted(out.iterdir())
    assert [path.name for path in files] == [f"model-0000{number}-of-00002.safetensors" for number in range(3)]
    for path, expected in zip(files, sources.expected, strict=True):
        read = safetensors.deserialize(path.read_bytes())
        assert {name: (each["dtype"], tuple(each["shape"]), each["data"]) for name, each in read} == expected


@pytest.mark.parametrize("name", ["model.layers.1.self_attn.indexer.wk.weight", "model.visual.patch_embed.weight"])
def test_a_tensor_with_no_gguf_name_is_refused(paths, tmp_path, name):
    sources = Sources(0)
    sources.floats(name, (WIDTH,))
    assert refused(f"no GGUF name for {name}", sources.checkpoint(tmp_path / "other"), *paths[1:])


def test_its_own_output_is_refused_by_name(paths, tmp_path):
    checkpoint, gguf, out = paths
    hybrid(*paths)
    assert refused(f"{out} is already merged", out, gguf, tmp_path / "again")
    assert refused(f"{out} is already merged", checkpoint, out, tmp_path / "again")
    for taken in (out, checkpoint):
        with pytest.raises(ConformanceError, match="name another folder"):
            hybrid(checkpoint, gguf, taken)


def test_missing_weights_are_named(sources, paths, tmp_path):
    checkpoint, gguf, out = paths
    assert refused("has no weights.*the checkpoint comes first", tmp_path, checkpoint, out)
    for absent, message in (
        ("layers.1.mlp.experts.1.up", "lacks expert 1 of blk.1.ffn_up_exps"),
        (".experts.", "no routed experts"),
        ("layers.0.", "has no model.layers.0"),
    ):
        assert refused(message, sources.checkpoint(tmp_path / absent, lambda name, a=absent: a not in name), gguf, out)
    split(gguf, tmp_path / "part", max_tensors=4)
    (tmp_path / "part-00002-of-00002.gguf").unlink()
    assert refused("missing.*part-00002", checkpoint, tmp_path / "part-00001-of-00002.gguf", out)
    (checkpoint / "model-00002-of-00002.safetensors").unlink()
    assert refused("lacks 1 of 2 weight files: model-00002", *paths)


def test_another_model_is_refused(sources, paths):
    draft, router, experts = sources.gguf(), "blk.1.ffn_gate_inp.weight", "blk.1.ffn_up_exps.weight"
    tuned = dequantize(b"".join(draft.tensors[router].chunks()), "F32") * np.float32(1.02)
    for other, message in (
        (Sources(1).gguf(), "are unrelated"),
        (draft.with_tensor(held(draft.tensors[router], tuned.tobytes())), "another release or fine-tune"),
        (draft.without(experts), f"the GGUF has no {experts}"),
        (draft.reshaped(experts), "lacks expert 3"),
        (draft.keys({"deepseek2.nextn_predict_layers": None}), "no experts for blk.2"),
    ):
        other.write(paths[1])
        assert refused(f"not the same model: .*{message}", *paths)


def test_a_shard_that_reads_back_wrong_leaves_nothing(paths, monkeypatch):
    def faulty_disk(path, tensors):
        write_safetensors(path, tensors)
        if "blk.1.attn_norm.weight" in tensors:
            path.write_bytes(path.read_bytes()[:-16] + bytes(16))

    monkeypatch.setattr(writer, "write_safetensors", faulty_disk)
    assert refused("read back unlike its source", *paths)


KILLED_AFTER_A_SHARD = """
import os, signal
from gguf_conformance.reference.hybrid import layout as hybrid
hybrid.read_safetensors = lambda path: os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_run_leaves_nothing_that_looks_finished(paths):
    assert command("hybrid", *paths, prelude=KILLED_AFTER_A_SHARD).returncode == -9
    assert {path.suffix for path in paths[2].rglob("*")} == {".partial"}
