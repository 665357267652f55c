"""What the source of llama.cpp's mtmd says of each projector type."""

import re
from collections import defaultdict

_GETTERS = {"u32": "u32", "i32": "i32", "f32": "f32", "string": "string", "arr_int": "i32[]", "arr_f32": "f32[]"}


class MtmdSource:
    def __init__(self, llama_source):
        def read(name):
            return re.sub(r"//.*", "", (llama_source / "tools" / "mtmd" / name).read_text("utf-8"))

        header, loader, context = read("mtmd-impl.h"), read("mtmd-model.cpp"), read("mtmd.cpp")
        self._macros = dict(re.findall(r'#define (\w+) +"(.*)"', header))
        self.names = dict(re.findall(r'\{ PROJECTOR_TYPE_(\w+), +"(.+?)" *\}', header))
        self.hparams = self._cases(loader, "void load_hparams")
        self.tensors = self._cases(loader, "void load_tensors")
        self.widths = self._cases(loader, "::n_mmproj_embd()")
        self.vision = self._cases(context, "void init_vision()")
        self.audio = self._cases(context, "void init_audio()")
        unlike = re.search(r"has_standard_layers = \((.*?)\);", loader, re.S)[1]
        self.without_blocks = {self.names[each] for each in re.findall(r"PROJECTOR_TYPE_(\w+)", unlike)}

    def _cases(self, source, function):
        """The code for each type, in the function's first switch."""
        switch = source[source.index(function) :].partition("switch (")[2].partition("default:")[0]
        found = defaultdict(str)
        for labels, code in re.findall(r"((?:\s*case \w+:)+)(.*?)(?=\s*case \w+:|\Z)", switch, re.S):
            for label in re.findall(r"PROJECTOR_TYPE_(\w+)", labels):
                if label in self.names:
                    found[self.names[label]] += code
        return dict(found)

    def _name(self, expression):
        """A number that is no literal, such as a block's, becomes `N`."""
        first, *arguments = (each.strip() for each in expression.removeprefix("mtmd_format(").rstrip(")").split(","))
        name = self._macros.get(first, first.strip('"'))
        for each in arguments:
            text = (
                each.strip('"') if each[0] == '"' or each.isdigit() else {"prefix": "a", "sp": "a.spk"}.get(each, "N")
            )
            name = re.sub("%[sd]", text, name, count=1)
        return name

    def keys(self, name):
        """Each key of the type's own, with its type and whether it is required: None if that depends."""
        calls = re.findall(r"get_(\w+)\((mtmd_format\(.*?\)|\w+), *[\w.]+(?:, *(.+))?\);", self.hparams[name])
        needs = {"": True, "true": True, "false": False}
        return {self._name(key): (_GETTERS[getter], needs.get(need.strip())) for getter, key, need in calls}

    def loads(self, name):
        """The variable, name and whether it is required, of each tensor of the type's own."""
        calls = re.findall(
            r"(\w+)(?:\[\w+\])? *= get_tensor\((mtmd_format\(.*?\)|[^,)]+)(, *[^)]+)?\);", self.tensors[name]
        )
        return [(variable, self._name(tensor), not need) for variable, tensor, need in calls]
