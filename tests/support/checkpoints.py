import json
import os
import subprocess
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path

import safetensors.numpy

from gguf_conformance import convert
from gguf_conformance.generators.checkpoints.case import tiny_weights, write_weights
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from tests.support.oracles import missing_oracle

_HUB = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
    "smolvlm": ("HuggingFaceTB/SmolVLM-256M-Instruct", "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"),
    "distilgpt2": ("distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
    "ms-marco": ("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a"),
    "xlm-roberta": ("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089"),
    "flan-t5": ("google/flan-t5-small", "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"),
    "t5": ("google-t5/t5-small", "df1b051c49625cf57a3d0d8d3863ed4d13564fe4"),
}


@cache
def real_checkpoint(name):
    from huggingface_hub import snapshot_download

    repository, revision = _HUB[name]
    try:
        patterns = ["*.json", "*.txt", "spiece.model", "sentencepiece.bpe.model", "model.safetensors"]
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except OSError as error:
        missing_oracle(f"cannot download {repository}: {error}")


def tiny(case_id, folder, **options):
    return CHECKPOINTS[case_id].write(folder / case_id, **options)


def converted(source, **options):
    """The GGUF of a tiny checkpoint, beside its folder."""
    out = source.with_name(f"{source.name}-{os.urandom(4).hex()}.gguf")
    convert(source, out, **{"type": "f32", **options})
    return out


def with_modules(source, *widths, activation="Identity", bias=False):
    """Adds mean pooling, and Dense modules from each width to the next. Returns each one's tensors."""
    modules, layers = {"": "Transformer", "1_Pooling": "Pooling"}, []
    (source / "1_Pooling").mkdir()
    edit_json(source / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    for number, (inputs, outputs) in enumerate(pairwise(widths), 2):
        (folder := source / f"{number}_Dense").mkdir()
        settings = {"in_features": inputs, "out_features": outputs, "bias": bias}
        edit_json(folder / "config.json", settings | {"activation_function": f"torch.nn.{activation}"})
        shapes = {"linear.weight": (outputs, inputs)} | ({"linear.bias": (outputs,)} if bias else {})
        layers.append({name: tiny_weights(name, shape, folder.name) for name, shape in shapes.items()})
        write_weights(folder / "model.safetensors", layers[-1])
        modules[folder.name] = "Dense"
    modules[f"{len(modules)}_Normalize"] = "Normalize"
    listing = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules.items()]
    (source / "modules.json").write_text(json.dumps(listing))
    return layers


def embedding_gemma(folder):
    source = tiny("gemma3/base", folder)
    edit_json(source / "config.json", {"architectures": ["Gemma3TextModel"], "use_bidirectional_attention": True})
    return source


def cross_encoder(folder):
    source = tiny("bert/base", folder)
    edit_json(source / "config.json", {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "score"}})
    shapes = {"bert.pooler.dense": (64, 64), "classifier": (1, 64)}
    head = {f"{stem}.weight": shape for stem, shape in shapes.items()}
    head |= {f"{stem}.bias": shape[:1] for stem, shape in shapes.items()}
    body = {f"bert.{name}": each for name, each in safetensors.numpy.load_file(source / "model.safetensors").items()}
    write_weights(source / "model.safetensors", body | {name: tiny_weights(name, head[name], "head") for name in head})
    return source


def by_the_script(llama_source, source, out, *options):
    command = [sys.executable, llama_source / "convert_hf_to_gguf.py", source, "--outfile", out, *options]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-2000:]
    return out


def edit_json(path, change):
    """`change` is a function of the document, or keys to set."""
    document = json.loads(path.read_text("utf-8")) if path.exists() else {}
    change(document) if callable(change) else document.update(change)
    path.write_text(json.dumps(document), "utf-8")
