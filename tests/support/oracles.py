import os
from pathlib import Path

import pytest


def missing_oracle(reason):
    """A skip on a developer's machine; in CI, a failure."""
    (pytest.fail if os.getenv("CI") else pytest.skip)(reason)


def fetched(relative):
    """A path under the folder that `make oracles` fills."""
    path = Path(__file__).parents[2] / ".cache" / relative
    if not path.exists():
        missing_oracle(f"{path} is missing; run `make oracles`")
    return path
