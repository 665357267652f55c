"""`make fuzz`: coverage-guided fuzzing with atheris. Arguments after the subject are libFuzzer's."""

import sys
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["gguf_conformance"]):
    from gguf_conformance.architectures.registry import architectures
    from gguf_conformance.container.saver import encode
    from tests.support import mutants
    from tests.support.drafts import Draft
    from tests.support.oracles import start_oracle

    architectures()


def container(folder):
    """Our verdict on a header is ggml's."""
    oracle, path = start_oracle(folder), folder / "mutant.gguf"

    def attempt(data):
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        mutants.assert_agrees_with_ggml(oracle, path)

    return [mutants.SMALL.encode()], attempt, None


def model(folder):
    """The input is the header of a model, which the rules and the comparison then see."""
    drafts = [Draft.of(case) for case in ("llama/bpe", "qwen35/mtp", "gemma4/plain", "deepseek2/mtp", "bert/plain")]
    original, path = drafts[0].write(folder / "original.gguf"), folder / "mutant.gguf"
    headers = [next(encode(draft.metadata, list(draft.tensors.values()))) for draft in drafts]

    def attempt(data):
        path.unlink(missing_ok=True)
        path.write_bytes(data + bytes(1 << 20))
        mutants.assert_is_handled(original, path)

    return headers, attempt, lambda random, data: mutants.damaged(random, data, len(data))


def checkpoint(folder):
    """The first byte picks a config or a tokenizer file, and the rest replaces it."""
    checkpoints = mutants.Checkpoints(folder)
    files = checkpoints.files

    def attempt(data):
        if data:
            checkpoints.assert_is_handled(files[data[0] % len(files)], data[1:])

    seeds = [bytes([number]) + path.read_bytes() for number, path in enumerate(files)]
    return seeds, attempt, lambda random, data: data[:1] + mutants.mutated(random, data[1:])


def baseline(folder):
    return [mutants.BASELINE], lambda data: mutants.assert_baseline_is_handled(folder / "a.toml", data), mutants.mutated


def main():
    subjects = {each.__name__: each for each in (container, model, checkpoint, baseline)}
    if len(sys.argv) < 2 or sys.argv[1] not in subjects:
        sys.exit(f"name a subject: {', '.join(subjects)}")
    # libFuzzer exits without unwinding, and the next run can use the corpus.
    folder = Path(__file__).parents[2] / ".cache" / "fuzz" / sys.argv[1]
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    seeds, attempt, alter = subjects[sys.argv[1]](folder)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)

    def mutate(data, most, seed):
        random = Random(seed)
        return alter(random, data)[:most] if alter and data and random.random() < 0.8 else atheris.Mutate(data, most)

    # Under instrumentation the process gains about 30 kB with each checkpoint. Without it, memory stays flat.
    bounds = ["-rss_limit_mb=4096", "-runs=100000"] if sys.argv[1] == "checkpoint" else ["-rss_limit_mb=1024"]
    options = ["-timeout=10", *bounds, f"-artifact_prefix={folder}/", *sys.argv[2:], str(corpus)]
    atheris.Setup([sys.argv[0], *options], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
