import os

import pytest


def missing_oracle(reason):
    """A skip on a developer's machine; in CI, a failure."""
    (pytest.fail if os.getenv("CI") else pytest.skip)(reason)
