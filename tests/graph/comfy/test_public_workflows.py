"""ComfyUI's official workflows, where they lie beside the checkout. Else these tests skip."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER
from graph.comfy.refusals import REFUSED
from graph.modes import active_nodes
from graph.reading import read_file
from graph.validation import validate
from sfumato import Runner
from tests import adapters, tiny

FOLDER = Path(__file__).parents[4] / "shared" / "public-workflows"
FILES = sorted(file for file in FOLDER.glob("*/*.json") if ".api." not in file.name)
NEEDS_REFUSED = ("gligen", "unclip", "revision", "merging_cosxl", "templates/depth_t2i")

PIXELS = ("width", "height", "x", "y", "feather")
STEPS = {"steps": 2, "start_at_step": 1, "end_at_step": 1}


def each(files):
    return pytest.mark.parametrize(
        "file", files, ids=lambda file: f"{file.parent.name}/{file.stem}"
    )


def is_refused(file):
    return any(word in file.as_posix() for word in NEEDS_REFUSED)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with Runner(
        base_directory=tmp_path_factory.mktemp("base"), device="cpu", precision="fp32"
    ) as runner:
        yield runner


@each([file for file in FILES if file.with_suffix(".api.json").exists() and not is_refused(file)])
def test_an_editor_file_and_its_api_twin_are_one_graph(runner, file):
    registry = runner.environment.registry

    def graph(path):
        nodes = active_nodes(read_file(path, registry), registry)
        return {key: replace(node, title=None) for key, node in nodes.items()}

    assert graph(file) == graph(file.with_suffix(".api.json"))


@each(list(filter(is_refused, FILES)))
def test_a_refusal_gives_its_reason(runner, file):
    registry = runner.environment.registry
    problems = validate(read_file(file, registry), registry, None).problems
    assert problems
    assert all(problem.message.endswith(tuple(REFUSED.values())) for problem in problems)


@pytest.mark.filterwarnings("ignore:Node ")
@each([file for file in FILES if not is_refused(file)])
def test_a_workflow_runs_small_on_tiny_weights(runner, file):
    registry, folders = runner.environment.registry, runner.environment.folders
    workflow = read_file(file, registry)
    smaller = {}
    for key, step in validate(workflow, registry, None).require_valid().steps.items():
        for name, value in step.values.items():
            if kind := step.definition.inputs[name].folder:
                provide(folders.directory(kind) / value, kind)
            elif name in PIXELS:
                smaller[f"{key}.{name}"] = value // 64 * 8
            elif name in STEPS:
                is_open_ended = name == "end_at_step" and value >= step.values["steps"]
                smaller[f"{key}.{name}"] = value if is_open_ended else min(value, STEPS[name])
            elif name == "megapixels":
                smaller[f"{key}.{name}"] = 0.01
    provide(folders.directory("embeddings") / "SDA768.pt", "embeddings")
    files = runner.run(workflow, smaller).files
    assert files
    assert all(Image.open(path).entropy() > 2 for path in files if path.suffix == ".png")


def provide(path, kind):
    """A tiny file of the family that the name suggests."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    name = path.name.lower()
    families = {"refiner": SDXL_REFINER, "xl": SDXL, "v2-1": SD2, "512-": SD2, "sda768": SD2}
    family = next((family for word, family in families.items() if word in name), SD1)
    if kind in ("checkpoints", "vae"):
        channels = 8 if "edit" in name else 9 if "inpainting" in name else 4
        tiny.checkpoint(path, family, seed=len(name), in_channels=channels)
    elif kind == "upscale_models":
        compact = pytest.importorskip("spandrel.architectures.Compact")
        with torch.random.fork_rng():
            torch.manual_seed(0)
            network = compact.Compact(num_feat=4, num_conv=1, upscale=2)
        tiny.save_tensors(path, network.state_dict())
    elif name.startswith("t2iadapter"):
        adapters.write(path, adapters.t2i_adapter().recipe.config)
    elif kind == "input":
        picture = Image.linear_gradient("L").resize((64, 64)).convert("RGBA")
        picture.paste((0, 0, 0, 0), (16, 16, 48, 48))
        picture.save(path)
    else:
        {"controlnet": tiny.controlnet, "loras": tiny.lora, "embeddings": tiny.embedding}[kind](
            path, family
        )
