"""Lay out a base directory of a chosen size, which Sfumato and ComfyUI can both serve.

python -m benchmarks.serving.installation DIRECTORY [--size 10000]
"""

import argparse
import json
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from PIL import Image

from benchmarks.serving.harness import small_job
from executor.history import History
from executor.jobs import Job, Outcome
from executor.records import Record, write_job
from graph.folders import SavedFile
from graph.workflow import from_document
from sfumato.folders import BUNDLED

HOLD = """
import pathlib, time

class Hold:
    "Keeps the worker busy for as long as a file exists."
    INPUT_TYPES = classmethod(lambda _: {"required": {"file": ("STRING", {})}})
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "hold", True

    def hold(self, file):
        while pathlib.Path(file).exists():
            time.sleep(0.02)
        return ()

NODE_CLASS_MAPPINGS = {"Hold": Hold}
"""
MODEL_KINDS = ("checkpoints", "controlnet", "embeddings", "vae", *["loras"] * 6)


def lay_out(base: Path, size: int) -> None:
    """`size` each of models, inputs, outputs and nodes, and a photograph of 5,000 times as many
    pixels. There are ten models to a folder, and a tenth as many saved workflows."""
    model = safetensors.numpy.save({"weight": np.zeros(4)}, {"title": "tiny"})
    picture = (BUNDLED / "input" / "sfumato_sketch.png").read_bytes()
    files = {
        "custom_nodes/hold.py": HOLD.encode(),
        "chain.json": json.dumps(chain(size)).encode(),
        "small.json": json.dumps(small_job(0)).encode(),
    }
    for index in range(size):
        group = index // 10
        folder = f"{MODEL_KINDS[group % 10]}/maker_{group // 100}/set_{group}"
        files[f"models/{folder}/model_{index}.safetensors"] = model
        files[f"input/picture_{index}.png"] = files[f"output/load_{index + 1:05}_.png"] = picture
        files[f"user/default/workflows/flow_{group}.json"] = files["small.json"]
    for name, data in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_bytes(data)
    height = int((size * 5000 / 1.5) ** 0.5)
    with Image.open(BUNDLED / "input" / "sfumato_house.png") as drawing:
        smooth = np.asarray(drawing.convert("RGB").resize((height * 3 // 2, height)))
    grain = np.random.default_rng(0).integers(0, 12, (*smooth.shape[:2], 1), np.uint8)
    Image.fromarray(smooth.clip(0, 240) + grain).save(base / "photograph.jpg", quality=92)
    Image.new("RGBA", (height * 3 // 2, height)).save(base / "mask.png")
    fill_history(base / "jobs.sqlite", 10 * size)


def chain(length: int) -> dict[str, Any]:
    """`small_job`, with its inversion repeated."""
    first, invert, save = small_job(0).values()
    nodes = [invert | {"inputs": {"image": [str(index), 0]}} for index in range(length - 2)]
    save["inputs"]["images"] = [str(length - 2), 0]
    return {str(index): node for index, node in enumerate([first, *nodes, save])}


def fill_history(path: Path, count: int) -> None:
    """With runs of the starter workflow."""
    document = json.loads((BUNDLED / "starter.json").read_bytes())
    workflow = from_document(document)
    shown = {"save": {"images": [SavedFile("load_00001_.png", "", "output")]}}
    outcome = Outcome(shown=shown, seconds=dict.fromkeys(workflow.nodes, 0.1))
    with closing(History(path, count)) as history:
        for index in range(count):
            job = Job(workflow, ["save"], f"old-{index}", request={"prompt": document})
            history.accept(job.id, write_job(job))
            history.add(Record(job, outcome, index, index + 1))
            if index % 1000 == 999 or index == count - 1:
                history.settle(lambda file: path.with_name(file.filename))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--size", type=int, default=10_000)
    options = parser.parse_args()
    lay_out(options.directory, options.size)
