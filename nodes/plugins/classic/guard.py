"""Keeps a pack from installing things, and from changing the user's files as it loads.

Many packs do both as a courtesy. This stops the usual ways, and is no sandbox.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_SCRIPTS = ("install.py", "prestartup_script.py")
_INSTALLS = re.compile(
    r"\b(pip3?|uv|conda|mamba|apt|apt-get|npm)\b.*\b(un)?install\b"
    r"|\bgit\b.*\b(clone|pull|submodule)\b|\binstall\.(py|sh|bat)\b|\bprestartup_script\b"
)
_PATHS_CHANGED = {"open": 1, "os.remove": 1, "os.truncate": 1, "shutil.rmtree": 1, "os.rename": 2}
"""How many of an event's first arguments are paths."""


@dataclass
class _Rules:
    kept: Sequence[Path]
    created: set[Path] = field(default_factory=set)


_RULES: ContextVar[_Rules | None] = ContextVar("rules", default=None)


@contextmanager
def guarded(keep: Sequence[Path] = ()) -> Iterator[None]:
    """On this thread, refuse installers, and changes to the files that exist under `keep`."""
    _listen()
    token = _RULES.set(_Rules([folder.resolve() for folder in keep]))
    try:
        yield
    finally:
        _RULES.reset(token)


@cache
def _listen() -> None:
    # An audit hook cannot be removed, so there is none until a pack is used.
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if (rules := _RULES.get()) is None:
        return
    if event in ("subprocess.Popen", "os.system"):
        if _INSTALLS.search(command := str(arguments[event == "subprocess.Popen"])):
            raise PermissionError(f"Packs may not install things. Run this yourself: {command}")
    elif event == "exec":
        script = Path(getattr(arguments[0], "co_filename", ""))
        if script.name in _SCRIPTS and _is_kept(script.resolve(), rules):
            raise PermissionError(f"A pack's {script.name} is never run.")
    elif rules.kept and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        for path in arguments[: _PATHS_CHANGED.get(event, 0)]:
            _check_change(path, rules)


def _check_change(name: Any, rules: _Rules) -> None:
    if isinstance(name, int) or not _is_kept(path := Path(os.fsdecode(name)).resolve(), rules):
        return
    if not path.exists():
        rules.created.add(path)
    elif path not in rules.created:
        raise PermissionError(f"A pack may not change {path} as it loads.")


def _is_kept(path: Path, rules: _Rules) -> bool:
    """The base directory may also hold the Python environment, which is not ours to guard."""
    return "site-packages" not in path.parts and any(map(path.is_relative_to, rules.kept))
