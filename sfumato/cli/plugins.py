"""`sfumato nodes`: listing and describing node types, and starting a plugin."""

import re
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from sfumato.cli.options import BaseDirectory, ExtraModelPaths
from sfumato.settings import DEFAULT_BASE, Settings

app = typer.Typer()


@app.callback(invoke_without_command=True)
def nodes(
    context: typer.Context,
    base_directory: BaseDirectory = DEFAULT_BASE,
    extra_model_paths: ExtraModelPaths = None,
) -> None:
    """List node types and plugins, describe a type, or start a plugin."""
    context.obj = base_directory
    if context.invoked_subcommand:
        return
    from sfumato.wiring import load_registry

    registry = load_registry(Settings(base_directory, extra_model_paths=extra_model_paths or ()))
    registry.load_all()
    for name, known in sorted(registry.items(), key=lambda item: (item[1].category, item[0])):
        summary = known.description.partition("\n")[0]
        print(f"{name:32} {known.category:16} {summary}".rstrip())
    for report in registry.reports():
        state = f"{len(report.nodes)} node(s)" if report.state == "loaded" else report.state
        remarks = filter(None, [report.error, *report.warnings])
        print(f"Plugin {report.name}: {state}.", *remarks, file=sys.stderr)


@app.command()
def reference(
    context: typer.Context,
    types: Annotated[
        list[str] | None, typer.Argument(help="Such as KSampler. By default, all built-in types.")
    ] = None,
    base_directory: BaseDirectory = DEFAULT_BASE,
) -> None:
    """Describe node types' inputs and outputs, in Markdown."""
    from rich.console import Console
    from rich.markdown import Markdown

    from graph.catalogue import excuse
    from graph.comfy.api import comfy_classes
    from graph.problems import suggest
    from nodes import built_in_nodes
    from sfumato.reference import entry, page
    from sfumato.wiring import load_registry

    registry, entries = load_registry(_settings(context, base_directory)), []
    for name, known in comfy_classes(types or (), registry).items():
        if known is None:
            advice = excuse(registry, name) or suggest(name, registry).lstrip()
            raise ValueError(f"There is no node type {name!r}. {advice}".rstrip())
        entries.append(entry(known.definition))
    text = "\n\n".join(entries) or page(built_in_nodes())
    if sys.stdout.isatty():
        Console().print(Markdown(text))
    else:
        print(text)


@app.command()
def new(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="Such as soft_glow.")],
    base_directory: BaseDirectory = DEFAULT_BASE,
) -> None:
    """Start a plugin in custom_nodes, with one node and its test."""
    from keyword import iskeyword

    from sfumato.folders import DiskFolders
    from sfumato.wiring import load_registry

    function = re.sub("(?<=[a-z0-9])(?=[A-Z])|-", "_", name).lower()
    if not re.fullmatch("[a-z][a-z0-9_]{0,60}", function) or iskeyword(function):
        raise ValueError(f"{name!r} cannot name a plugin. Use a name such as soft_glow.")
    settings = _settings(context, base_directory)
    node_type = function.title().replace("_", "")
    if node_type in load_registry(settings) or function in ("node", "torch", "sfumato"):
        raise ValueError(f"The name {node_type} is taken. Choose another.")
    # pytest cannot import from a package whose name has a hyphen.
    folder = DiskFolders(settings).directory("custom_nodes") / name.replace("-", "_")
    if folder.exists() or folder.with_suffix(".py").exists():
        raise ValueError(f"{folder} exists already. Choose another name.")
    folder.mkdir(parents=True)
    for template, file in (("plugin", "__init__.py"), ("test", f"test_{function}.py")):
        text = resources.files("sfumato").joinpath(f"templates/{template}.txt").read_bytes()
        (folder / file).write_bytes(text.replace(b"NAME", function.encode()))
        print(folder / file)
    print(f"Workflows can now use {node_type}. Test it with: pytest {folder}", file=sys.stderr)


def _settings(context: typer.Context, base_directory: Path) -> Settings:
    """`--base-directory` may stand before or after the subcommand."""
    base = context.obj if base_directory == DEFAULT_BASE else base_directory
    return Settings.chosen(base_directory=base)
