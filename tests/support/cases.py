import tempfile
from pathlib import Path

from gguf_conformance.reports import CaseId
from gguf_conformance.suites.bench import Bench, Settings
from gguf_conformance.suites.catalogue import choose_suites
from gguf_conformance.suites.selection import Selection


def judged_by(worker, target, case_id):
    """One case's result, from a worker that the test keeps and may alter."""
    wanted = CaseId.parse(case_id)
    [suite] = choose_suites([wanted.suite])
    [case] = [each for each in suite.cases(Selection(target, [wanted.architecture])) if each.id == wanted]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        return suite.judge(case, Bench(Settings(target, root, 60), worker, root, root)).result(case_id)
