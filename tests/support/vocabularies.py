from gguf_conformance.architectures.registry import view_of
from gguf_conformance.container import open_model
from gguf_conformance.generators.tokenizing.catalogue import tiny_vocabularies
from gguf_conformance.reference.tokenizing.special import SpecialTokens
from gguf_conformance.reference.tokenizing.tokenizer import ReferenceTokenizer


def tiny_vocabulary(name, mode=""):
    return next(each for each in tiny_vocabularies() if (each.name, each.mode) == (name, mode))


def reference_for(path):
    model = open_model(path)
    view, name = view_of(model), model.metadata.get("general.name")
    return ReferenceTokenizer(view, SpecialTokens(view, name.data if name else ""))
