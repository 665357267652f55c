"""A saver as a program, for target files: `program.py DROPPED MODEL OUT`."""

import sys
from pathlib import Path

from tests.support.drafts import Draft

if __name__ == "__main__":
    dropped, model, out = sys.argv[1:]
    Draft.read(Path(model)).keys(dict.fromkeys(dropped.split(","))).write(Path(out))
