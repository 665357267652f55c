"""The two suites pass what is right, and name each kind of fault."""

import json
import platform
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from gguf_conformance import ConformanceError, run
from gguf_conformance.reports import TargetInfo
from gguf_conformance.targets.discovery import installed_package
from gguf_conformance.targets.llama.header import write_bindings
from gguf_conformance.targets.target import Target
from tests.support.cases import judged_by
from tests.support.drafts import Draft
from tests.support.findings import subjects
from tests.support.oracles import missing_oracle
from tests.support.quantizers import NORM, VICTIM, FaultyShardLoader, FaultyTools, RebuiltEncoders, target_of


def test_llama_cpp_passes_with_and_without_main_blocks(llama):
    cases = ["*/mtp/q4_k_m", "*/zero-main/q4_k_m", "*/shards", "*/metadata-first"]
    report = run(target=llama, suites=["quantize", "split"], architectures="qwen35", cases=cases, baseline="none")
    assert [result.status for result in report.results] == ["pass"] * 8
    assert all(result.tensors.identical == result.tensors.expected > 0 for result in report.results[:2])


@pytest.mark.slow
def test_llama_cpp_gives_our_bytes_under_every_mix(llama):
    results = run(target=llama, architectures="llama", cases="quantize/llama/f16-wide/*").results
    assert [(each.status, each.findings) for each in results] == [("pass", ())] * 33


@pytest.fixture(scope="module")
def run_faulty():
    """One worker for all the faults."""
    target = target_of(FaultyTools, None, None)
    with closing(target.worker()) as worker:

        def run_with(step, fault, case_id=None):
            worker.ask("__init__", step, fault, timeout=60)
            usual = "quantize/llama/plain/q4_k_m" if step == "quantize" else "split/llama/plain/own-tool"
            return judged_by(worker, target, case_id or usual)

        yield run_with


@pytest.mark.parametrize(
    ("step", "fault", "expected"),
    [
        ("quantize", "type", {"quantize.tensor-type": [VICTIM]}),
        ("quantize", "lost", {"quantize.tensor-type": [VICTIM], "quantize.reload": [VICTIM]}),
        ("quantize", "block", {"quantize.tensor-data": [VICTIM]}),
        ("quantize", "scaled", {"quantize.tensor-data": [VICTIM]}),
        ("quantize", "norm", {"quantize.tensor-data": [NORM]}),
        ("quantize", "licence", {"quantize.metadata": ["general.license"]}),
        ("quantize", "label", {"quantize.metadata": ["general.file_type"]}),
        ("split", "lost", {"diff.tensor-lost": [VICTIM]}),
        ("merge", "norm", {"diff.tensor-changed": [NORM]}),
        ("merge", "template", {"diff.chat-template": ["tokenizer.chat_template"]}),
        ("quantize", "crash", {"quantize.failed": ["quantize"]}),
        ("merge", "crash", {"split.tool": ["tool"]}),
        (None, None, {}),
    ],
)
def test_each_fault_is_named(run_faulty, step, fault, expected):
    result = run_faulty(step, fault)
    assert (result.status, subjects(result)) == ("fail" if expected else "pass", expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "case", "rule", "tensor"),
    [
        ("no matrix", "llama/f16-wide/iq4_xs-imatrix", "tensor-data", "blk.1.ffn_up.weight"),
        ("base type is no override", "llama/f16-wide/q4_k_m-override-base", "tensor-type", "blk.1.attn_v.weight"),
        (
            "unreached experts count for nothing",
            "deepseek2/f16-wide/q4_k_m-imatrix-unreached",
            "tensor-data",
            "blk.1.ffn_up_exps.weight",
        ),
    ],
)
def test_each_misread_option_is_named(run_faulty, fault, case, rule, tensor):
    result = run_faulty("options", fault, f"quantize/{case}")
    assert (result.status, tensor in subjects(result)[f"quantize.{rule}"]) == ("fail", True)


@pytest.mark.slow
def test_a_command_is_given_llama_quantizes_options(llama_tools, tmp_path):
    words = [str(llama_tools / "llama-quantize"), "{options}", "{model}", "{out}", "{type}", "1"]
    plain = '[commands]\nquantize = ["true", "{model}", "{out}", "{type}"]\n'
    cases = ["*/q4_k_m-imatrix-unreached", "*/q4_0-override-fallback"]
    for text, status in ((plain, "unsupported"), (f"{plain}quantize_with = {json.dumps(words)}", "pass")):
        (tmp_path / "target.toml").write_text(text)
        results = run(target=str(tmp_path / "target.toml"), architectures="deepseek2", cases=cases).results
        assert [each.status for each in results] == [status] * 2
    (tmp_path / "target.toml").write_text(text.replace('"{options}"', '"--{options}"'))
    with pytest.raises(ConformanceError, match="must be one by itself"):
        run(target=str(tmp_path / "target.toml"), cases=cases)


def test_faults_of_a_shard_loader_are_named(llama):
    report = run(target=target_of(FaultyShardLoader, base=llama), architectures="llama", cases="split/llama/plain/*")
    assert [(result.status, subjects(result)) for result in report.results] == [
        ("fail", {"split.outputs": ["logits"]}),
        ("fail", {"split.load": ["load"]}),
        ("unsupported", {}),
    ]


def test_your_own_model_is_quantized_only_on_request(tmp_path):
    path = Draft.of("llama/plain").write(tmp_path / "a.gguf")
    usual, asked = (run(target="reference", models=path, suites=suites).results for suites in ((), "quantize"))
    assert [each.id for each in usual] == ["load/llama/a.gguf", "resave/llama/a.gguf"]
    assert [(each.id, each.status) for each in asked] == [("quantize/llama/a.gguf/q4_k_m", "pass")]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_a_build_with_llama_gguf_split_passes(llama_tools, tmp_path):
    write_bindings(llama_tools.parent / "include", tmp_path / "bindings.py")
    arguments = (str(tmp_path / "bindings.py"), str(llama_tools.parent / "lib"))
    target = Target(
        TargetInfo(name="b9222", version="1"), "gguf_conformance.targets.llama.driver:LlamaDriver", arguments
    )
    results = run(target=target, suites="split", architectures="llama").results
    assert [(each.status, subjects(each)) for each in results] == [("pass", {})] * 4


@pytest.mark.slow
def test_a_build_with_fused_multiply_add_is_equivalent(llama_source, tmp_path):
    if not shutil.which("gcc") or platform.machine() != "x86_64" or " fma " not in Path("/proc/cpuinfo").read_text():
        missing_oracle("this needs gcc and an x86 processor with FMA")
    ggml, library = llama_source / "ggml", tmp_path / "fma.so"
    flags = ["-O2", "-mfma", "-ffp-contract=fast", "-DNDEBUG", "-shared", "-fPIC", "-Wl,-z,lazy", f"-I{ggml}/include"]
    # The installed library gives the sizes of rows, and -Bsymbolic keeps its encoders out.
    folder = installed_package()[0] / "llama_cpp" / "lib"
    rest = ["-lm", f"-L{folder}", "-lggml-base", f"-Wl,-rpath,{folder},-Bsymbolic"]
    subprocess.run(["gcc", *flags, f"-I{ggml}/src", ggml / "src/ggml-quants.c", "-o", library, *rest], check=True)
    cases = ["*/f16-wide/q[2-6]_*", "*/*-imatrix*", "*/plain/*", "*/q8_0/*"]
    results = run(
        target=target_of(RebuiltEncoders, str(library)),
        suites="quantize",
        cases=cases,
        architectures=["llama", "deepseek2"],
    ).results
    assert {result.id: subjects(result) for result in results if result.status != "pass"} == {}
    noted = {result.id for result in results for each in result.findings if each.rule == "quantize.equivalent"}
    assert {f"quantize/llama/f16-wide/{mix}" for mix in ("q2_k", "q4_k_m", "q5_k_m", "q4_k_m-imatrix")} <= noted
