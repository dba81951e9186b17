"""The code that produced a run: library versions, and the state of the user's git repositories."""

import platform
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import gridschool
from gridschool.utils.plugins import find_uninstalled_directory

# The libraries that can affect a result.
_LIBRARIES = (
    "torch",
    "numpy",
    "numba",
    "stable-baselines3",
    "sb3-contrib",
    "gymnasium",
    "minigrid",
    "envpool",
    "onnxruntime",
    "minari",
)


@dataclass(frozen=True)
class GitState:
    """A git repository, named after its directory. It is `dirty` if its files differ from `commit`."""

    name: str
    commit: str
    dirty: bool


@dataclass(frozen=True)
class Provenance:
    """The library `versions` by package name, and the git repositories that contain the `code`."""

    versions: dict[str, str]
    code: list[GitState]


def collect_provenance(import_paths: Iterable[str]) -> Provenance:
    """Describe this process, with the repositories of the working directory, gridschool and `import_paths`."""
    module_directories = map(find_uninstalled_directory, ["gridschool", *import_paths])
    directories = [Path.cwd(), *filter(None, module_directories)]
    git_states = filter(None, map(_read_git_state, directories))
    return Provenance(_read_versions(), list(dict.fromkeys(git_states)))


@cache
def _read_versions() -> dict[str, str]:
    versions = {"gridschool": gridschool.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@cache
def _read_git_state(directory: Path) -> GitState | None:
    """Return the state of the repository that contains `directory`. It is cached, like the imported modules."""
    if not shutil.which("git"):
        return None
    output = _run_git(directory, "rev-parse", "--show-toplevel", "HEAD")
    if not output:
        return None
    root, commit = output.rsplit("\n", 1)
    modified_files = _run_git(Path(root), "status", "--porcelain", "--untracked-files=no")
    # Outputs are often untracked, and the full config is stored, so only untracked Python files count.
    untracked_files = _run_git(Path(root), "ls-files", "--others", "--exclude-standard", "--", "*.py")
    return GitState(Path(root).name, commit, dirty=bool(modified_files or untracked_files))


def _run_git(directory: Path, *arguments: str) -> str:
    """Return git's output, or "" if it fails."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace", check=False)
    return "" if process.returncode else process.stdout.strip()
