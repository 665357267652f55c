"""`make bench`: each job beside the tool that it replaces, then at two sizes. docs/performance.md has the method."""

import argparse
import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path

from tabulate import tabulate

from gguf_conformance import convert, split
from tests.benchmarks.forward import forward_times
from tests.benchmarks.measure import measure, ours
from tests.support.checkpoints import real_checkpoint
from tests.support.large import large_checkpoint, sparse_deepseek_v3

ORACLES = Path(__file__).parents[2] / ".cache"
TOOLS, SOURCE = ORACLES / "b9222" / "bin", ORACLES / "llama.cpp"
_WIDE = {"hidden_size": 1024, "num_attention_heads": 8}


class Inputs:
    """Each is made when a job first needs it."""

    def __init__(self, folder):
        self.folder = folder

    @cached_property
    def smollm2(self):
        convert(real_checkpoint("smollm2"), self.folder / "smollm2.gguf")
        return self.folder / "smollm2.gguf"

    @cached_property
    def copy(self):
        return shutil.copy(self.smollm2, self.folder / "copy.gguf")

    def scaled(self, times):
        """A checkpoint of 100 MB times this, whose largest tensor grows with it; its GGUF; and that in shards."""
        source, model = self.folder / f"x{times}", self.folder / f"x{times}.gguf"
        if not source.exists():
            convert(large_checkpoint("llama/base", source, intermediate_size=7680 * times, **_WIDE), model)
        return source, model

    def shards(self, times):
        return split(self.scaled(times)[1], self.folder / f"shard{times}", max_tensors=8).results[0].id


def _certifying(inputs, times):
    model = inputs.scaled(times)[1]
    return ours("check", model, "--certificate", "out.json"), ["openssl", "dgst", "-sha256", model]


def _pairs(inputs, archs):
    """By name: what the row says, and a function that gives our command and the peer's."""
    vocabulary, peer = SOURCE / "models" / "ggml-vocab-gemma-4.gguf", archs and [archs]
    hash_both = '"$0" --sha256 "$1" && "$0" --sha256 "$2"'
    script = [sys.executable, SOURCE / "convert_hf_to_gguf.py", "--outtype", "f16", "--outfile", "out.gguf"]
    return {
        "resave": (
            "`run --suite load --suite resave`",
            "test-llama-archs",
            lambda: (ours("run", "--suite", "load", "--suite", "resave"), peer),
        ),
        "quick": ("`run --quick`", "test-llama-archs", lambda: (ours("run", "--quick"), peer)),
        "run": ("`run`", "test-llama-archs", lambda: (ours("run"), peer)),
        "header": (
            "`check --depth header`, 262,144 tokens",
            "gguf-dump",
            lambda: (
                ours("check", vocabulary, "--depth", "header", "--kind", "vocab"),
                [Path(sys.executable).with_name("gguf-dump"), vocabulary],
            ),
        ),
        "certificate": ("`check --certificate`, 1 GB", "openssl", lambda: _certifying(inputs, 11)),
        "certificate-4": ("`check --certificate`, 4 GB", "openssl", lambda: _certifying(inputs, 43)),
        "diff": (
            "`diff`, 270 MB each",
            "llama-gguf-hash",
            lambda: (
                ours("diff", inputs.smollm2, inputs.copy),
                ["sh", "-c", hash_both, TOOLS / "llama-gguf-hash", inputs.smollm2, inputs.copy],
            ),
        ),
        "convert": (
            "`convert` SmolLM2-135M to F16",
            "convert_hf_to_gguf.py",
            lambda: (ours("convert", real_checkpoint("smollm2"), "out.gguf"), [*script, real_checkpoint("smollm2")]),
        ),
        "quantize": (
            "`quantize` it to Q4_K_M",
            "llama-quantize",
            lambda: (
                ours("quantize", inputs.smollm2, "out.gguf", "Q4_K_M"),
                [TOOLS / "llama-quantize", inputs.smollm2, "out.gguf", "Q4_K_M"],
            ),
        ),
        "help": ("`--help`", "", lambda: (ours("--help"), None)),
        "sparse": (
            "`check --depth header`, 250 GB in six shards",
            "",
            lambda: (ours("check", sparse_deepseek_v3(inputs.folder), "--depth", "header"), None),
        ),
    }


def _scaling(inputs):
    return {
        "check": lambda times: ours("check", inputs.scaled(times)[1]),
        "diff": lambda times: ours("diff", inputs.scaled(times)[1], inputs.scaled(times)[1]),
        "convert": lambda times: ours("convert", inputs.scaled(times)[0], "out.gguf"),
        "quantize": lambda times: ours("quantize", inputs.scaled(times)[1], "out.gguf", "Q4_K_M"),
        "merge": lambda times: ours("merge", inputs.shards(times), "out.gguf"),
        "forward": lambda times: ours("run", "--suite", "forward", "--model", inputs.scaled(times)[1]),
    }


def _ratios(cost, base):
    return cost.time_ratio(base), f"{cost.mebibytes / base.mebibytes:.2f}"


def _show(rows, *headers):
    if rows := list(rows):
        print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="such as convert or scale-convert; by default, all")
    parser.add_argument("--archs", type=lambda given: Path(given).resolve(), help="llama.cpp's test-llama-archs")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="gguf-bench-") as scratch:
        inputs, out = Inputs(Path(scratch)), Path(tempfile.mkdtemp(dir=scratch))
        pairs = _pairs(inputs, options.archs)
        scaling = {f"scale-{name}": command for name, command in _scaling(inputs).items()}
        jobs = [*pairs, *scaling, "forward"]
        if unknown := set(options.jobs) - set(jobs):
            parser.error(f"there is no job '{min(unknown)}'; the jobs are {', '.join(jobs)}")

        def beside_peer(label, peer_name, commands):
            cost, *peer = measure([each for each in commands() if each], out, options.repeats)
            if peer:
                return label, cost, peer_name, peer[0], *_ratios(cost, peer[0])
            return label, cost, peer_name, "not given; see --archs" if peer_name else ""

        def at_two_sizes(name, command):
            small, large = measure([command(1), command(10)], out, options.repeats)
            return f"`{name.removeprefix('scale-')}`", small, large, *_ratios(large, small)

        wanted = options.jobs or jobs
        ratios = ("Time ratio", "Memory ratio")
        _show((beside_peer(*pairs[name]) for name in wanted if name in pairs), "Job", "Ours", "Peer", "Its", *ratios)
        _show(
            (at_two_sizes(name, scaling[name]) for name in wanted if name in scaling), "Job", "100 MB", "1 GB", *ratios
        )
        if "forward" in wanted:
            _show([forward_times(out, options.repeats)], "Tiny models", "Median", "Nine in ten", "Slowest")


if __name__ == "__main__":
    main()
