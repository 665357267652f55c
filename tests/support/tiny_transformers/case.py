from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace

# In `published`, for a key that published configs do not have.
ABSENT = object()


@dataclass(frozen=True)
class Case:
    architecture: str
    # The name of a class in transformers.
    model: str
    variant: str = ""
    # For the text model's config, over what the shrinker chooses.
    settings: Mapping = field(default_factory=dict)
    # For its RoPE parameters; where those go by the type of block, for the blocks with full attention.
    rope: Mapping = field(default_factory=dict)
    # For the config of a multimodal wrapper.
    wrapper: Mapping = field(default_factory=dict)
    # The `model_type` of the text model, if it is not the class's usual one.
    text_type: str = ""
    # What the script expects in config.json, where transformers has it built in or under another name.
    published: Mapping = field(default_factory=dict)
    # Changes the random model in place, to weights that a file can hold.
    constrain: Callable | None = None
    # From the tensors as transformers saves them, to the layout that the script takes.
    stored: Callable | None = None

    @property
    def id(self):
        return "/".join(filter(None, (self.architecture, self.model, self.variant)))

    @property
    def registered(self):
        """The name by which the script knows the class."""
        return self.published.get("architectures", [self.model])[0]

    def but(self, variant, **changes):
        """Mappings are merged. A keyword that is not a field is a setting."""
        given = {each.name: changes.pop(each.name) for each in fields(self) if each.name in changes}
        given["settings"] = changes
        merged = {name: getattr(self, name) | new if isinstance(new, dict) else new for name, new in given.items()}
        return replace(self, variant=variant, **merged)


def case(architecture, model, variant="", **changes):
    return Case(architecture, model).but(variant, **changes)
