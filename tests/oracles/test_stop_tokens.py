"""Our account of which tokens stop generation, held against `llama_vocab_is_eog`."""

import random
import re

import pytest

from gguf_conformance.architectures import keys
from gguf_conformance.architectures.keys import tokenizer_defaults as defaults
from gguf_conformance.architectures.keys.stop_tokens import LoadedTokens
from gguf_conformance.architectures.registry import view_of
from gguf_conformance.container import open_model
from gguf_conformance.targets.driver import LoadOptions
from tests.support.drafts import Draft, text, u32

pytestmark = pytest.mark.slow

# Those whose part depends on other tokens, on an id or on the pre-tokenizer.
ENTANGLED = ("<|end|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "</s>", "<|plamo:eos|>", "<|user|>")
TYPES = (defaults.NORMAL, defaults.CONTROL, defaults.USER_DEFINED, defaults.UNUSED)


def test_vocabularies_of_the_tokens_that_the_loader_singles_out(llama_source, oracle, tmp_path):
    source = (llama_source / "src" / "llama-vocab.cpp").read_text("utf-8")
    spellings = sorted({*re.findall(r't\.first == "([^"]+)"', source), defaults.WITH_PLAIN_END_TAG} - {*ENTANGLED})
    base, chance = Draft.of("llama/bpe"), random.Random(0)
    last = len(base.metadata[keys.TOKENS.name].data) - 1
    for number in range(300):
        chosen = dict(zip(range(last, 0, -1), chance.sample(ENTANGLED, 4) + chance.sample(spellings, 4), strict=False))
        roles = chance.sample(("eos", "eot", "eom", "fim_pre", "fim_pad", "fim_rep", "fim_sep"), 2)
        draft = base.items(keys.TOKENS.name, chosen)
        draft = draft.items(keys.TOKEN_TYPES.name, {token_id: chance.choice(TYPES) for token_id in chosen})
        draft = draft.keys({keys.SPECIAL_IDS[role].name: u32(chance.choice(list(chosen))) for role in roles})
        draft = draft.keys({keys.PRE_TOKENIZER.name: text(chance.choice(("qwen2", "flint")))})
        path = draft.write(tmp_path / f"{number}.gguf")
        ours = LoadedTokens(view_of(open_model(path)))

        oracle.ask("load", str(path), LoadOptions(), timeout=60)
        [stops] = oracle.ask("ask_vocabulary", "stop_ids", [()], timeout=60)
        assert set(stops) - ours.undecided == ours.stops - ours.undecided, chosen

        # A marker is of use only if its text becomes the one token.
        decided = [token_id for token_id in chosen if token_id not in ours.undecided]
        parsed = oracle.ask(
            "ask_vocabulary", "token_ids", [(chosen[each], False, True) for each in decided], timeout=60
        )
        whole = {token_id for token_id, ids in zip(decided, parsed, strict=True) if ids == [token_id]}
        assert whole == {*decided} & {*ours.of_type(defaults.CONTROL, defaults.USER_DEFINED)}, chosen
