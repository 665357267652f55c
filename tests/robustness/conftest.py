import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.checkpoints import tiny
from tests.support.drafts import Draft
from tests.support.shards import write_shards


@dataclass(frozen=True)
class Workplace:
    """A model in two shards, a checkpoint, and empty folders for output and for temporary files."""

    model: Path
    checkpoint: Path
    out: Path
    scratch: Path

    def arguments(self, name):
        """A command line that reads the model, if it reads any, and writes to `out`."""
        report = ["--json", self.out / "report.json"]
        return [name] + {
            "run": ["--target", "reference", "--suite", "resave", "--model", self.model, *report],
            "check": [self.model, *report],
            "diff": [self.model, self.model, *report],
            "generate": [self.out / "new" / "models", "--arch", "gpt2"],
            "convert": [self.checkpoint, self.out / self.model.name],
            "quantize": [self.model, self.out / self.model.name, "Q8_0"],
            "split": [self.model, self.out / self.model.stem, "--max-tensors", "9"],
            "merge": [self.model, self.out / f"merged{self.model.suffix}"],
        }[name]

    @property
    def leftovers(self):
        return [*self.out.iterdir(), *self.scratch.iterdir()]


@pytest.fixture(params=["run", "check", "diff", "generate", "convert", "quantize", "split", "merge"])
def name(request):
    return request.param


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    return write_shards(Draft.of("llama/plain"), tmp_path_factory.mktemp("shards"), [5])


@pytest.fixture
def place(shards, tmp_path, monkeypatch):
    """Every path has a space and letters outside ASCII, and the model's suffix is in capitals."""
    folders = [tmp_path / f"{each} é 模型" for each in ("in", "out", "scratch")]
    for folder in folders:
        folder.mkdir()
    copies = [shutil.copy(shard, folders[0] / f"ü {shard.stem}.GGUF") for shard in shards]
    monkeypatch.setenv("TMPDIR", str(folders[2]))
    return Workplace(copies[0], tiny("llama/base", folders[0]), *folders[1:])
