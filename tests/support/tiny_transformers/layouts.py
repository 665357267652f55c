"""For the script's sake: weights that a file can hold, and tensors laid out as in published checkpoints."""

import re

# The values of an FP4 code, by which DeepSeek V4 stores its experts, and the exponent that all are given here.
_FP4 = (0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6)
_EXPONENT = -4


def renamed(*rules):
    """Each rule is a pattern and its replacement."""

    def name_for(name):
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return name

    return lambda tensors: {name_for(name): tensor for name, tensor in tensors.items()}


def without(pattern):
    return lambda tensors: {name: tensor for name, tensor in tensors.items() if not re.search(pattern, name)}


def transposed_experts(tensors):
    return {name: each.mT.contiguous() if ".experts." in name else each for name, each in tensors.items()}


def own_head(model):
    """transformers ties every T5's head, until it loads a checkpoint that has one."""
    import torch

    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 8)


def ternary(model):
    """The script rounds BitNet's matrices, by their mean magnitude. It leaves those without a zero as they are."""
    for name, weight in model.named_parameters():
        if name.endswith("_proj.weight"):
            weight.copy_(weight.sign() / 8)


def same_norm_for_every_head(model):
    """As in Chameleon's checkpoints. The script keeps the first head's."""
    for name, weight in model.named_parameters():
        if re.search(r"\.[qk]_norm\.", name):
            weight.copy_(weight[:1].clone())


def fp4_experts_and_hashes(model):
    import torch

    for name, tensor in model.state_dict().items():
        if ".experts." in name:
            tensor.copy_(torch.tensor(_FP4)[torch.randint(16, tensor.shape)] * 2.0**_EXPONENT)
        elif name.endswith("tid2eid"):
            tensor.copy_(torch.rand(len(tensor), model.config.n_routed_experts).argsort()[:, : tensor.shape[1]])


def deepseek4(tensors):
    import torch

    rules = (r"^model\.", ""), ("embed_tokens", "embed"), (r"hc_head\.hc_", "hc_head_"), (r"attn\.norm", "attn.kv_norm")
    tensors = renamed(*rules)(tensors)
    for name in [name for name in tensors if ".experts." in name]:
        codes = (tensors[name][..., None] / 2.0**_EXPONENT - torch.tensor(_FP4)).abs().argmin(-1).to(torch.uint8)
        tensors[name] = codes[:, ::2] | codes[:, 1::2] << 4
        tensors[name.replace(".weight", ".scale")] = torch.full_like(codes[:, ::32], 127 + _EXPONENT)
    return tensors


def unused_keys_and_values(tensors):
    """Gemma 3n's published checkpoints have these in the blocks that share a cache too, and llama.cpp asks for them."""
    for name in [name for name in tensors if name.endswith("q_proj.weight")]:
        for part in ("k_proj", "v_proj", "k_norm"):
            tensors.setdefault(name.replace("q_proj", part), tensors[f"model.layers.0.self_attn.{part}.weight"].clone())
    return tensors


def wavtokenizer(tensors):
    """The decoder for the first bandwidth, with what is added to each channel as a column."""
    tensors = renamed(
        (r".*codebook\.embed$", "backbone.embedding.weight"),
        ("pos_net", "posnet"),
        (r"posnet\.5", "posnet.5.norm"),
        (r"head\.linear", "head.out"),
        ("gamma", "gamma.weight"),
    )(tensors)
    result = {}
    for name, tensor in without("^encoder")(tensors).items():
        if re.search(r"norm\.(scale|shift)", name):
            name, tensor = name.replace("scale.", "").replace("shift.weight", "bias"), tensor[0].clone()
        is_column = tensor.ndim == 1 and re.search(r"posnet|dwconv|embed\.", name)
        result[name] = tensor[:, None] if is_column else tensor
    return result
