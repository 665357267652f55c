"""Run a model of transformers, and hold the reference forward pass against it."""

import numpy as np

from gguf_conformance.architectures.registry import view_of
from gguf_conformance.compare.outputs import nmse
from gguf_conformance.container import open_model
from gguf_conformance.reference.forward.compute import Reference


def architecture_of(path):
    return view_of(open_model(path)).architecture


def reference_of(path):
    model = open_model(path)
    return Reference(model, view_of(model))


def pretrained(source, architecture):
    """The model in a checkpoint, of the kind that gives what the architecture does."""
    import torch
    import transformers

    loader = transformers.AutoModel if architecture.run.gives == "embeddings" else transformers.AutoModelForCausalLM
    if "vision_config" in (source / "config.json").read_text():
        loader = transformers.AutoModelForImageTextToText
    if architecture.run.process == "encode-decode":
        loader = transformers.AutoModelForSeq2SeqLM
    if "ForSequenceClassification" in (source / "config.json").read_text():
        loader = transformers.AutoModelForSequenceClassification
    if architecture.name == "t5encoder":
        loader = transformers.AutoModelForTextEncoding
    model, loading = loader.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not [name for name in loading["missing_keys"] if not name.startswith(("pooler.", "model.visual."))]
    return model.eval()


def reference_error(model, path, tokens):
    """The NMSE of what the reference computes from the GGUF at `path`."""
    reference = reference_of(path)
    return error_between(outputs_of(model, tokens, reference.view.architecture.run.gives), reference.main([tokens]))


def error_between(expected, computed):
    # transformers rules a token out with the lowest float32, and the reference with minus infinity.
    ruled_out = (expected == np.finfo(np.float32).min) & np.isneginf(computed.outputs[0])
    error = nmse(expected[~ruled_out], computed.outputs[0][~ruled_out])
    print(f"NMSE of the reference {error:.1e}")
    return error


def outputs_of(model, tokens, gives="logits"):
    """The logits or the embeddings, with a row for each position."""
    import torch

    run = _SPECIAL.get(model.config.model_type, _embeddings if gives == "embeddings" else _logits)
    with torch.no_grad():
        return run(model, torch.tensor([tokens]))[0].numpy().astype(np.float64)


def _embeddings(model, ids):
    return model.base_model(input_ids=ids).last_hidden_state


def _logits(model, ids):
    """A class without a head is given the embedding table as one. A decoder starts as it does in our targets."""
    inputs, scale = {"input_ids": ids, "use_cache": False}, 1.0
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"], scale = ids.clone(), model.config.d_model**-0.5
        inputs["decoder_input_ids"][0, 0] = model.config.decoder_start_token_id
    output = model(**inputs)
    if "logits" in output:
        return output.logits
    return scale * output.last_hidden_state @ model.get_input_embeddings().weight.T


def _voxtral_realtime(model, ids):
    """The class adds audio to every token, so this goes past it to the text model."""
    delay = model.model.time_embedding(ids.new_full((1,), model.config.default_num_delay_tokens).float())
    return model.lm_head(model.model.language_model(input_ids=ids, t_cond=delay[None]).last_hidden_state)


def _wavtokenizer(model, ids):
    """The file ends before the inverse Fourier transform."""
    return model.head.linear(model.backbone(model.encoder_model.quantizer.decode(ids), ids.new_zeros(1)))


_SPECIAL = {"voxtral_realtime": _voxtral_realtime, "wavtokenizer": _wavtokenizer}
