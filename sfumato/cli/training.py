"""`sfumato train`. Each kind is a small workflow, whose nodes' inputs are its options."""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from graph import NodeDefinition, Registry
from graph.folders import Folders
from graph.ports import LITERAL_TYPES
from graph.workflow import Link, Node, Workflow
from sfumato.cli.options import Device, Precision
from sfumato.settings import Settings

KINDS = {
    "controlnet": ("TrainControlNet", "A ControlNet, grown from a checkpoint."),
    "unet": ("TrainUNet", "A latent diffusion UNet, fine-tuned or from scratch."),
    "vae": ("TrainVAE", "An autoencoder."),
    "uvit": ("TrainUViT", "A U-ViT: unconditional, on classes or on text."),
    "tutorial": ("TrainTutorial", "The tutorial's 16-step denoiser."),
}
_PARSERS = {name: kind for kind, name in LITERAL_TYPES.items()}
_MODEL_PORTS = ("model", "clip", "vae")
_SETTINGS = ("base_directory", "output_directory", "extra_model_paths", "device", "precision")

app = typer.Typer(no_args_is_help=True, help="Train a model. Run it again to resume.")


def _train(node_type: str, context: typer.Context) -> None:
    from executor.jobs import Job
    from executor.worker import LocalWorker
    from graph.validation import validate
    from nodes import built_in_nodes
    from sfumato.cli.terminal import follow
    from sfumato.wiring import build_environment

    registry = built_in_nodes()
    given = vars(_parser(context.command_path, node_type, registry).parse_args(context.args))
    data = Path(os.path.abspath(given["DATA"]))  # noqa: PTH100 (links are left as they are)
    chosen = {name: given[name] for name in _SETTINGS}
    settings = Settings.chosen(input_directory=data.parent, **chosen)
    with _processes(settings.device) as device:
        environment = build_environment(replace(settings, device=device))
        workflow = _workflow(node_type, given | {"path": data.name}, registry, environment.folders)
        validate(workflow, registry, environment.folders).require_valid()
        name = given.get("name", registry[node_type].inputs["name"].default)
        run_folder = environment.folders.directory("output") / "training" / name
        print(f"The checkpoint, loss plot and samples go to {run_folder}", file=sys.stderr)
        with closing(LocalWorker(environment)) as worker:
            (outcome,) = follow(worker, environment.folders, {Job(workflow): ""})
        if outcome.failure:
            raise typer.Exit(1)


def _parser(command: str, node_type: str, registry: Registry) -> argparse.ArgumentParser:
    trainer = registry[node_type]
    parser = argparse.ArgumentParser(command, description=trainer.description, allow_abbrev=False)
    add = parser.add_argument
    add("DATA", help="A folder of pictures, the fill50k layout, CIFAR-10 or IDX files.")
    if "model" in trainer.inputs:
        add("--checkpoint", required=True, help="The base model, in models/checkpoints.")
    elif "clip" in trainer.inputs:
        add("--text-encoder", metavar="CHECKPOINT", help=trainer.inputs["clip"].help)
    if "vae" in trainer.inputs:
        purpose = trainer.inputs["vae"].help or "In place of the checkpoint's."
        add("--vae", help=f"A VAE file or a checkpoint. {purpose}")
    for definition in (trainer, registry["TrainingData"], registry["TrainingOptions"]):
        for port in definition.inputs.values():
            if port.takes_literal and not port.required:
                choices = list(port.choices()) if port.choices else None
                reading: dict[str, Any] = {"type": _PARSERS[port.type], "choices": choices}
                default = "" if port.default in (None, "") else f" [{port.default}]"
                add(
                    f"--{port.name.replace('_', '-')}",
                    default=argparse.SUPPRESS,
                    help=(port.help + default).replace("%", "%%"),
                    **{"action": argparse.BooleanOptionalAction}
                    if port.type == "BOOLEAN"
                    else reading,
                )
    add("--base-directory")
    add("--output-directory")
    add("--extra-model-paths-config", dest="extra_model_paths", action="append", metavar="FILE")
    add("--device")
    add("--precision", help="auto, fp32 or bf16.")
    return parser


def _workflow(
    node_type: str, given: Mapping[str, Any], registry: Registry, folders: Folders
) -> Workflow:
    def literals(definition: NodeDefinition) -> dict[str, Any]:
        ports = definition.inputs.values()
        return {p.name: given[p.name] for p in ports if p.takes_literal and p.name in given}

    nodes = {
        "data": Node("TrainingData", literals(registry["TrainingData"])),
        "options": Node("TrainingOptions", literals(registry["TrainingOptions"])),
    }
    links = {"data": Link("data", "dataset"), "options": Link("options", "training_options")}
    suppliers = {"checkpoint": _MODEL_PORTS, "text_encoder": ("clip",), "vae": ("vae",)}
    for option, ports in suppliers.items():
        if file := given.get(option):
            is_vae = option == "vae" and file not in folders.names("checkpoints")
            loader = ("VAELoader", "vae_name") if is_vae else ("LoadCheckpoint", "ckpt_name")
            nodes[option] = Node(loader[0], {loader[1]: file})
            links |= {port: Link(option, port) for port in ports}
    return Workflow(nodes | {"train": Node(node_type, literals(registry[node_type]) | links)})


@contextmanager
def _processes(device: str) -> Iterator[str]:
    """Under torchrun, joins the other processes. Gives this one's device."""
    import torch
    from torch import distributed

    if not distributed.is_torchelastic_launched():
        yield device
        return
    if device in ("auto", "cuda") and torch.cuda.is_available():
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    distributed.init_process_group("nccl" if device.startswith("cuda") else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def _register(kind: str, node_type: str, summary: str) -> None:
    def command(context: typer.Context) -> None:
        _train(node_type, context)

    passing = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(kind, help=summary, add_help_option=False, context_settings=passing)(command)


for _kind, _row in KINDS.items():
    _register(_kind, *_row)


@app.command()
def circles(
    folder: Path,
    count: Annotated[int, typer.Option(min=1)] = 50_000,
    size: Annotated[int, typer.Option(min=16, max=4096)] = 512,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Draw a data set like fill50k, to try `train controlnet` on."""
    from rich.console import Console
    from rich.progress import track

    from diffusion.training.fill import draw_circles

    console = Console(stderr=True)
    drawing = draw_circles(folder, count, size, seed)
    for _ in track(drawing, "Drawing", count, console=console, disable=not console.is_terminal):
        pass
    print(folder)


@app.command()
def starter(
    folder: Path,
    seconds: Annotated[float, typer.Option(min=1, help="For the whole command.")] = 180,
    steps: Annotated[int, typer.Option(min=1, help="The most for each stage.")] = 1_000_000,
    scenes: Annotated[int, typer.Option(min=64)] = 49_152,
    batch_size: Annotated[int, typer.Option(min=2, help="The UNet's.")] = 192,
    capture: Annotated[bool, typer.Option(help="Replay each step as a CUDA graph.")] = True,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """The starter model and its ControlNet, from nothing, by the recipe of the bundled ones."""
    import psutil
    import torch

    from diffusion.runtime.hardware import Hardware
    from diffusion.training.loop import Run
    from diffusion.training.plan import Plan
    from diffusion.training.starter.recipe import train_starter

    def elapsed() -> float:
        return time.time() - psutil.Process().create_time()

    def say(news: str) -> None:
        print(f"{elapsed():4.0f} s  {news}", file=sys.stderr)

    hardware = Hardware.choose(device, precision)
    plan = Plan(steps, batch_size, capture=capture)
    run = Run(plan, hardware.device, hardware.dtype((torch.bfloat16,)))
    train_starter(folder, run, seconds - elapsed(), scenes, say)
    print(folder)
