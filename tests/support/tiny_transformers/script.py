"""llama.cpp's converter, run in this process, since a new one would spend seconds on importing torch."""

import importlib
import json
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from .configs import VOCABULARY

_PACKAGES = ("gguf", "conversion")


class Script:
    def __init__(self, llama_source):
        self._paths, self._modules = [str(llama_source), str(llama_source / "gguf-py")], {}

    def classes(self):
        """The names of those that it converts to a text model."""
        with self._imported() as conversion:
            return set(conversion.TEXT_MODEL_MAP)

    def convert(self, source, out, mtp=False):
        """To F32, with a made-up vocabulary, from config.json as it is written."""
        import torch

        config = (source / "config.json").read_text()
        # Some classes count or classify the tokens on their way to the tensors.
        tokenizer = {"model": {"type": "WordPiece", "vocab": _tokens(VOCABULARY)}, "added_tokens": []}
        (source / "tokenizer.json").write_text(json.dumps(tokenizer))
        with self._imported() as conversion, torch.inference_mode(), ExitStack() as patches:
            gguf = sys.modules["gguf"]
            name = conversion.get_model_architecture(json.loads(config), conversion.ModelType.TEXT)
            model_class = conversion.get_model_class(name)
            if model_class.is_mistral_format:
                (source / "model.safetensors").rename(source / "consolidated.safetensors")
            # Some architectures change this table for all later ones.
            patches.enter_context(patch.dict(gguf.TensorNameMap.block_mappings_cfg))
            for owner, attribute, value in (
                (conversion.ModelBase, "load_hparams", staticmethod(lambda *_, **__: json.loads(config))),
                (model_class, "no_mtp", model_class.supports_mtp_export and not mtp),
                (model_class, "_get_suppress_tokens", lambda _: None),
                # That package is Mistral's tokenizer.
                (conversion.base, "_mistral_common_installed", True),
                (gguf, "LlamaHfVocab", lambda _: SimpleNamespace(vocab_size=VOCABULARY)),
            ):
                patches.enter_context(patch.object(owner, attribute, value, create=True))
            converter = model_class(source, gguf.LlamaFileType.ALL_F32, out, model_name="tiny", eager=True)
            # Mistral 3's class hands the work to one of three others.
            converter = getattr(converter, "impl", converter)
            converter.set_vocab = lambda: _write_vocabulary(converter.gguf_writer, converter.hparams)
            converter.write()
        return out

    @contextmanager
    def _imported(self):
        """The script needs the `gguf` of its own tree, and other tests the installed one."""
        others, path = _take_modules(), sys.path[:]
        sys.modules.update(self._modules)
        sys.path[:0] = self._paths
        try:
            yield importlib.import_module("conversion")
        finally:
            self._modules, sys.path[:] = _take_modules(), path
            sys.modules.update(others)


def _take_modules():
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _PACKAGES}


def _tokens(count):
    needed = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    return [*needed, *(f"t{number}" for number in range(len(needed), count))]


def _write_vocabulary(writer, hparams):
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_tokens(hparams["vocab_size"]))
    # The script writes this hparam along with the vocabulary.
    writer.add_token_type_count(hparams.get("type_vocab_size", 1))
