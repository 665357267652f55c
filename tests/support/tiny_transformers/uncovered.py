"""Classes that both transformers and llama.cpp's script name, and that have no case."""

_NOT_REGISTERED = "the script lists it as a text model, but registers it only for its audio encoder"
_OWN_FORMAT = "the script reads only Kyutai's own checkpoints, whose tensors transformers names and orders otherwise"

UNCOVERED = {
    "Gemma3nForConditionalGeneration": "it cannot be built without timm and Pillow; its text model has a case",
    "GraniteSpeechForConditionalGeneration": _NOT_REGISTERED,
    "GraniteSpeechPlusForConditionalGeneration": _NOT_REGISTERED,
    "MoshiModel": _OWN_FORMAT,
    "PocketTTSModel": _OWN_FORMAT,
    "MuseGlimmerAssistantModel": "it drafts from another model's hidden states, not from tokens",
}
