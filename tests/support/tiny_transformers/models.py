"""Build, save and run a tiny model in transformers."""

import json
import re

from .case import ABSENT
from .configs import VOCABULARY, tiny_config

# No padding token is among them: RoBERTa gives that no position.
TOKENS = tuple(3 + (97 * place**2 + 31 * place) % (VOCABULARY - 3) for place in range(32))
# The parts of a multimodal model that text does not go through.
_TOWER = re.compile(r"vision|visual|audio|vqmodel|(?<!vocab_)projector|aligner|generation_|merger|tokenizer_encoder")
# Stored as tensors, but they are settings.
_CONSTANT = re.compile(r"inv_freq|\.eps$|_decay$|slope_rate")


def random_model(case):
    import torch
    import transformers

    model_class = getattr(transformers, case.model)
    config = tiny_config(model_class.config_class, case)
    with torch.device("meta"):
        model = model_class._from_config(config, attn_implementation="eager", experts_implementation="eager")
    _drop_towers(model)
    model.to_empty(device="cpu")
    torch.manual_seed(0)
    with torch.no_grad():
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.zero_()
        model.init_weights()
        randomize(model)
        if case.constrain:
            case.constrain(model)
    return model.eval()


def save(model, case, folder):
    from safetensors.torch import load, save_file

    model.save_pretrained(folder)
    if case.stored:
        path = folder / "model.safetensors"
        save_file(case.stored(load(path.read_bytes())), path)
    config = model.config.to_dict()
    # transformers takes some settings under their published names, and then forgets those.
    if "text_config" in config:
        config["text_config"] = _as_published(case.settings | config["text_config"], case)
    config = _as_published(config if "text_config" in config else case.settings | config, case)
    (folder / "config.json").write_text(json.dumps(config, indent=1))
    return folder


def _as_published(config, case):
    config = config | {"architectures": [case.model], "id2label": case.settings.get("id2label")} | case.published
    return {key: value for key, value in config.items() if value is not ABSENT}


def _drop_towers(module, depth=2):
    for name, child in list(module.named_children()):
        if _TOWER.search(name):
            setattr(module, name, _nothing())
        elif depth > 1:
            _drop_towers(child, depth - 1)


def _nothing():
    import torch

    # Qwen2-Audio asks its tower for the device.
    module = torch.nn.Identity()
    module.device = torch.device("cpu")
    return module


def randomize(module):
    for name, tensor in module.state_dict().items():
        _randomize(name, tensor)


def _randomize(name, tensor):
    """Matrices keep the size of activations. Norms, biases and decays move off the values that they start with."""
    import torch

    if not tensor.is_floating_point() or _CONSTANT.search(name):
        return
    noise = torch.randn(tensor.shape)
    if name.endswith("A_log"):
        # A slow decay, so that the state holds every earlier token.
        tensor.copy_(0.5 * noise - 1.5)
    elif name.endswith(("dt_bias", "dt_proj.bias")):
        tensor.copy_(0.5 * noise - 0.5)
    elif tensor.squeeze().ndim < 2 or re.search(r"norm\.\w+$", name):
        tensor += 0.2 * noise
    else:
        tensor.copy_(noise / tensor.shape[-1] ** 0.5)
