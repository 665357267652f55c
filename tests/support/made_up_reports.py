"""Reports that are written out instead of run, in the shapes that whole runs have."""

from dataclasses import replace

from gguf_conformance.reporting.verdict import make_report
from gguf_conformance.reports import BaselineInfo, Finding, GateInfo, Item, Result, Severity, State, Status, TargetInfo
from gguf_conformance.reports.model import status_of

SAME = {"keys": False, "tensors": True, "hparams": True, "logits": True}
NO_RELOAD = {"resave.outputs": "the target cannot load the file that it saved"}
FRAMES = ("ggml_backend_tensor_get (ggml-backend.cpp:300)", "gguf_write_to_file", "llama_model_save_to_file")
# The most harmful first, which is not the order of their sizes.
REASONS = {
    **{
        f"defect-{n}": f"Defect {n} " + "does a good deal of harm, " * 6 + "in the end. More follows."
        for n in range(120)
    },
    "mtp-array-length": "Per-layer arrays are saved for the main blocks only.",
    "chat-template": "The saver never writes the chat template.",
}


def finding(rule, subject, expected=None, actual=None, *, item=None, **fields):
    fields = {"severity": Severity.ERROR, "message": f"{subject} is wrong", **fields}
    return Finding(rule=rule, items=(Item(subject=subject, expected=expected, actual=actual, **item or {}),), **fields)


def earlier(found):
    return replace(found, state=State.KNOWN, defect="earlier")


def uncovered(found):
    return replace(found, state=State.KNOWN, defect="uncovered", uncovered=True)


def fixed(found):
    return replace(found, state=State.FIXED, severity=Severity.INFO, defect="earlier")


def case(name, *findings, **fields):
    return Result(id=name, findings=findings, **{"status": status_of(findings), **fields})


def report_of(results, *, command="run", strict=False, against=None, baseline=None, **details):
    used = {each.label for result in results for each in result.findings}
    if command == "run":
        details["target"] = TargetInfo(name="llama.cpp", version="b1", given="build")
    return make_report(
        command,
        results,
        strict=strict,
        gate=GateInfo(against=against, baseline=baseline) if against or baseline else None,
        baseline=BaselineInfo(name=against, defects={"earlier": "The earlier report has these."}) if against else None,
        labels={name: reason for name, reason in REASONS.items() if name in used},
        **details,
    )


TEMPLATE = finding("diff.chat-template", "tokenizer.chat_template", "{{ x }}", label="chat-template")
SHORT_ARRAY = finding("keys.array-length", "recurrent_layers", 3, 2222, label="mtp-array-length")
CRASH = finding("resave.save", "save", "success", "crashed", item={"kind": "SIGSEGV", "backtrace": FRAMES})


def old_defects(mark=lambda found: found):
    """480 cases. 120 have a defect of their own, 20 stop at the reload, and 340 have only the template's."""
    results = []
    for n in range(480):
        own = [finding("diff.tensor-lost", f"t{n}.weight", "F32", label=f"defect-{n}")] * (n < 120)
        own += [SHORT_ARRAY] * (n >= 460)
        fields = {"compared": {"keys": False}, "blocked": NO_RELOAD} if n >= 460 else {"compared": SAME}
        results.append(case(f"resave/arch{n % 60}/v{n}", *map(mark, (TEMPLATE, *own)), **fields))
    return [*results, case("resave/bitnet/plain", status=Status.UNSUPPORTED, reason="the target cannot save it")]


def mended():
    """The short arrays are fixed, and 7 of their cases then meet an older defect."""
    results = old_defects(earlier)
    for n in range(460, 480):
        further = [uncovered(finding("resave.outputs", "token ids", "a", "b", label="defect-3"))] * (n < 467)
        results[n] = case(results[n].id, earlier(TEMPLATE), *further, fixed(SHORT_ARRAY), compared=SAME)
    return results


def with_a_dropped_key(results):
    """In the first 470 cases, with other keys beside it and with whatever it leads to in each."""
    results = list(results)
    for n, result in enumerate(results[:470]):
        name = result.id.split("/")[1]
        lost = finding("diff.hparam-lost", f"{name}.rope.freq_base", 100.0, message="hparams lost")
        lost = replace(lost, items=(*lost.items, *[Item(subject=f"{name}.other_{n}", expected=1)] * (n % 50 == 49)))
        hparam = finding("resave.runtime-hparam", "log: freq_base_train", 100, 10000)
        if n >= 460:
            effects = [uncovered(hparam)]
        elif n % 4 == 3:
            effects = [finding("resave.reload", f"blk.0.tensor_{n}.weight", "success", "refused")]
        else:
            effects = [hparam, finding("resave.outputs", ("logits", "embeddings")[n % 2], "identical", "off")]
        findings = (lost, *effects, *result.findings)
        results[n] = replace(result, status=Status.FAIL, findings=findings)
    return results


def many_faults():
    """Every part of the screen has more to say than fits."""
    results = mended()
    for n, result in enumerate(results[:200]):
        new = finding("diff.tensor-added", f"new_{n}.weight", None, "F32", item={"detail": "a long remark " * 12})
        extra = (new, uncovered(replace(new, rule="adapter.skipped")), fixed(replace(new, rule="forward.ignored")))
        results[n] = replace(result, status=Status.FAIL, findings=(*result.findings, *extra))
    errors = [case(f"load/a/v{n}", status=Status.ERROR, reason=f"OSError: no space for file {n}") for n in range(30)]
    return [*results, *errors]
