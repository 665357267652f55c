"""MTP heads and Gemma 4's assistants, run as transformers runs them when it drafts."""

from dataclasses import replace

import numpy as np

from . import layouts
from .case import case
from .cases import BY_ID
from .configs import BLOCKS, WIDTH
from .models import randomize, save
from .settings import FULL, GEMMA4, INDEXED, SLIDING

_LAST = f"model.layers.{BLOCKS}."
# From where DeepSeek V3 has its MTP block to where Qwen has.
_APART = (
    (_LAST + "eh_proj", "mtp.fc"),
    (_LAST + "enorm", "mtp.pre_fc_norm_embedding"),
    (_LAST + "hnorm", "mtp.pre_fc_norm_hidden"),
    (_LAST + "shared_head.norm", "mtp.norm"),
    (_LAST + "e_proj", "mtp.fc_embedding"),
    (_LAST + "h_proj", "mtp.fc_hidden"),
    (_LAST + "hyper_connection_mixer", "mtp.hyper_connection_mixer"),
    (_LAST, "mtp.layers.0."),
)
# These heads take the last block's output as it is. For Step that is as in vLLM and llama.cpp, and not as transformers
# drafts, which norms it first.
_BEFORE_THE_NORM = ("qwen4_exp_text", "step3p7")


def _with_head(case_id, *renames, attention=FULL, feed_forward="sparse"):
    counts = {"num_nextn_predict_layers": 1, "mtp_num_hidden_layers": 1}
    kinds = {"mtp_layer_types": [attention], "mtp_mlp_layer_types": [feed_forward]}
    return BY_ID[case_id].but("mtp", published=counts, stored=layouts.renamed(*renames), **kinds)


HEADS = [
    _with_head("bailingmoe3/BailingHybridForCausalLM", ("shared_head.norm", "final_layernorm")),
    _with_head("deepseek2/Glm4MoeLiteForCausalLM"),
    _with_head("deepseek32/DeepseekV32ForCausalLM", attention=INDEXED),
    _with_head("glm4moe/Glm4MoeForCausalLM"),
    _with_head("hy_v3/HYV3ForCausalLM", ("shared_head.norm", "final_layernorm")),
    _with_head("mellum/MellumForCausalLM", *_APART),
    _with_head("qwen35/Qwen3_5ForCausalLM", *_APART),
    _with_head("qwen35moe/Qwen3_5MoeForCausalLM", *_APART),
    _with_head("qwen4exp/Qwen4ExpForCausalLM", *_APART, attention=INDEXED),
    _with_head("step35/Step3p7ForConditionalGeneration", feed_forward="dense"),
]

_SHARES_EVERYTHING = GEMMA4 | {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_kv_shared_layers": 2,
    "layer_types": [SLIDING, FULL],
    "final_logit_softcapping": None,
    "wrapper": {"backbone_hidden_size": WIDTH},
}
_NO_PER_LAYER_INPUT = {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
# Each with the model that it drafts for.
ASSISTANTS = [
    (
        case(
            "gemma4-assistant",
            "Gemma4AssistantForCausalLM",
            text_type="gemma4_text",
            num_experts=None,
            **_SHARES_EVERYTHING,
            **_NO_PER_LAYER_INPUT,
        ),
        BY_ID["gemma4/Gemma4ForCausalLM"],
    ),
    (
        case(
            "gemma4-assistant",
            "Gemma4UnifiedAssistantForCausalLM",
            text_type="gemma4_unified_text",
            **_SHARES_EVERYTHING,
        ),
        BY_ID["gemma4/Gemma4UnifiedForConditionalGeneration"],
    ),
]


def random_head(model):
    from transformers.modeling_layers import MtpModel

    model.config.get_text_config().num_mtp_layers = 1
    head = MtpModel(model, 1)
    randomize(head.layers)
    return head.eval()


def save_with_head(model, head, case, folder):
    """The head's block is saved as one more of the model's, so that its tensors get their published names."""
    [layer], blocks = head.layers, model.get_decoder().layers
    around = layouts.without("^mtp_block")(layer.state_dict())
    around = layouts.renamed(("post_norm", "shared_head.norm"), ("^", _LAST))(around)
    blocks.append(layer.mtp_block)
    save(model, replace(case, stored=lambda tensors: case.stored(tensors | around)), folder)
    del blocks[-1]
    return folder


def head_logits(model, head, tokens):
    """For each token but the first."""
    import torch

    ids = torch.tensor([tokens])
    options = {"tie_last_hidden_states": False} if model.config.model_type in _BEFORE_THE_NORM else {}
    with torch.no_grad():
        states = model(ids[:, :-1], output_hidden_states=True, use_cache=False, **options).hidden_states[-1]
        drafted = head.forward_layer(0, states, torch.arange(1, len(tokens))[None], None, input_ids=ids[:, 1:])
        return head.shared_head(drafted)[0].numpy().astype(np.float64)


def assistant_logits(main, assistant, tokens):
    """For the last token."""
    import torch

    ids = torch.tensor([tokens])
    with torch.no_grad():
        before = main(ids[:, :-1], output_hidden_states=True, return_shared_kv_states=True)
        joined = torch.cat([main.get_input_embeddings()(ids[:, -1:]), before.hidden_states[-1][:, -1:]], dim=-1)
        position = torch.tensor([[len(tokens) - 1]])
        output = assistant(inputs_embeds=joined, position_ids=position, shared_kv_states=before.shared_kv_states)
    return output.logits[0].numpy().astype(np.float64)
