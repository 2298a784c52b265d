"""What an install has to bring. `.ci/wheel` checks the wheel itself."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.manual import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = PROJECT["tool"]["importlinter"]["root_packages"]
OPTIONAL = {"ray", "spandrel", "triton"}
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"}


def imported():
    sources = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    for path in (path for path in sources if "node_modules" not in path.parts):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_import_is_declared_and_exists_on_every_system():
    declared = set(map(normal, PROJECT["project"]["dependencies"]))
    providers = packages_distributions().items()
    provided = {module for module, names in providers if declared & set(map(normal, names))}
    standard = sys.stdlib_module_names - POSIX_ONLY
    assert set(imported()) - {*PACKAGES, *standard, *provided, *OPTIONAL} == set()
