import json
import os
import subprocess
import sys


def command(*arguments, prelude="", cwd=None, **environment):
    """Run the command line in a process of its own, after some Python."""
    program = f"{prelude}\nfrom gguf_conformance.cli import main\nif __name__ == '__main__': main()"
    finished = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
    )
    assert "Traceback" not in finished.stderr
    assert "internal error" not in finished.stderr
    return finished


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


WITHOUT_LLAMA = """
import importlib.metadata, sys
sys.modules["llama_cpp"] = None
def absent(name):
    raise importlib.metadata.PackageNotFoundError(name)
importlib.metadata.distribution = absent
"""
