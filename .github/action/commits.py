"""Find the commit that a change is judged against, in a checkout that may hold only one."""

import os
import subprocess
from pathlib import Path
from typing import Any

from gguf_conformance.errors import ConformanceError


def git(checkout: Path, *arguments: str) -> str:
    finished = subprocess.run(["git", "-C", checkout, *arguments], capture_output=True, text=True, errors="replace")
    if finished.returncode:
        raise ConformanceError(f"`git {' '.join(arguments)}` failed in {checkout}: {finished.stderr.strip()}")
    return finished.stdout.strip()


def commit_of(checkout: Path, name: str) -> str:
    """A commit, branch or tag, which is fetched if the checkout lacks it."""
    try:
        return git(checkout, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except ConformanceError:
        # A depth would cut short the history of a whole clone.
        return _fetch(checkout, name, *(["--depth=1"] if _is_shallow(checkout) else []))


def starting_commit(checkout: Path, event: dict[str, Any]) -> str:
    """Where the change that set off the workflow starts from. On the default branch, that is HEAD itself."""
    head = commit_of(checkout, "HEAD")
    if request := event.get("pull_request"):
        # `git log` shows no parents in a shallow clone.
        header = git(checkout, "cat-file", "commit", head).partition("\n\n")[0]
        parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
        # GitHub's trial merge is made on the branch's tip, which may be later than the event's base.
        if parents[1:] == [request["head"]["sha"]]:
            return parents[0]
        if head != request["head"]["sha"]:
            # As under pull_request_target, which checks out the base. A gate of that would pass whatever the change.
            raise ConformanceError(f"{checkout} does not hold the pull request; check it out, or name the `base`")
        return _fork_point(checkout, request["base"]["sha"])
    if group := event.get("merge_group"):
        return str(group["base_sha"])
    default_branch = event.get("repository", {}).get("default_branch")
    if (os.environ["GITHUB_REF"], os.environ["GITHUB_SHA"]) == (f"refs/heads/{default_branch}", head):
        return head
    # The remote's HEAD is its default branch.
    return _fork_point(checkout, _fetch(checkout, "HEAD"))


def _fork_point(checkout: Path, tip: str) -> str:
    if _is_shallow(checkout):
        _fetch(checkout, tip, "--unshallow")
    return git(checkout, "merge-base", "HEAD", commit_of(checkout, tip))


def _is_shallow(checkout: Path) -> bool:
    return git(checkout, "rev-parse", "--is-shallow-repository") == "true"


def _fetch(checkout: Path, name: str, *options: str) -> str:
    git(checkout, "fetch", "--quiet", "--no-tags", *options, "--", "origin", name)
    return git(checkout, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
