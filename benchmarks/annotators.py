"""Times each annotator beside the `controlnet_aux` package, and compares their hints.

    pip install controlnet_aux matplotlib
    python -m benchmarks.annotators [KIND ...] [--sizes 512 2048] [--device cuda]

Both sides read the same random weights, take the same uint8 picture, detect at the same resolution
and return a uint8 RGB hint of the picture's size. They run in turn, and the median counts.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import controlnet_aux as aux
import cv2
import numpy as np
import torch
from controlnet_aux.midas.midas.dpt_depth import DPTDepthModel

from diffusion.annotators import depth, edges
from diffusion.annotators.kinds import KINDS, annotate, settings_of
from diffusion.annotators.pictures import Picture
from diffusion.annotators.pose import openpose
from diffusion.annotators.pose.people import Poses
from diffusion.annotators.running import Networks, Weights
from diffusion.pixels import with_three_channels
from diffusion.runtime.engine import Engine
from diffusion.weights.parts import expected_shapes

EXAMPLE = Path(__file__).parents[1] / "sfumato/examples/input/sfumato_house.png"
LINE_ART = (edges.LINE_ART, edges.COARSE_LINE_ART)
POSE = (openpose.BODY, openpose.HAND, openpose.FACE)

# For each kind: the package's detector, the files that it loads, and its options.
PEERS: dict[str, tuple[Any, tuple[Weights, ...], dict[str, object]]] = {
    "canny": (aux.CannyDetector, (), {}),
    "lineart_standard": (aux.LineartStandardDetector, (), {}),
    "shuffle": (aux.ContentShuffleDetector, (), {}),
    "hed": (aux.HEDdetector, (edges.HED,), {}),
    "fake_scribble": (aux.HEDdetector, (edges.HED,), {"scribble": True}),
    "mlsd": (aux.MLSDdetector, (edges.MLSD,), {}),
    "lineart": (aux.LineartDetector, LINE_ART, {}),
    "lineart_anime": (aux.LineartAnimeDetector, (edges.ANIME_LINE_ART,), {}),
    "depth": (aux.MidasDetector, (depth.MIDAS,), {}),
    "normal": (aux.MidasDetector, (depth.MIDAS,), {"depth_and_normal": True, "bg_th": 0.4}),
    "openpose": (aux.OpenposeDetector, POSE, {}),
}

# These keep random networks in a useful range. OpenPose's finds nobody, so no crowd is timed.
GAINS = {"block1.convs.0.weight": 0.05, "Mconv7_stage6_L2.weight": 0, "Mconv7_stage6_L2.bias": 0}
GAINS |= {"scratch.output_conv.4.bias": 300}


def write_random_weights(weights: Weights, folder: Path) -> None:
    if (path := folder / weights.names[0]).exists():
        return
    if weights is depth.MIDAS:  # The package wants the file's unused tensors too.
        network = DPTDepthModel(path=None, backbone="vitb_rn50_384")
        shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    else:
        shapes = expected_shapes(weights.config)
    generator, tensors = torch.Generator().manual_seed(0), {}
    for key, shape in shapes.items():
        noise = torch.randn(shape, generator=generator)
        if len(shape) > 1:
            noise *= prod(shape[1:]) ** -0.5
        else:
            noise = 0.1 * noise.abs() + key.endswith(("weight", "running_var"))
        tensors[key] = noise * GAINS.get(key, 1)
    torch.save(tensors, path)


def peer(kind: str, folder: Path, device: torch.device) -> Callable[[Picture], Picture]:
    detector, files, options = PEERS[kind]
    for weights in files:
        write_random_weights(weights, folder)
    detect = detector.from_pretrained(str(folder)).to(device) if files else detector()

    def run(picture: Picture) -> Picture:
        sizes = {
            "detect_resolution": 384 if depth.MIDAS in files else 512 if files else len(picture)
        }
        if kind != "lineart_standard":
            sizes["image_resolution"] = len(picture)
        hint = detect(picture, output_type="np", **sizes, **options)
        return hint[1] if kind == "normal" else hint

    return run


def ours(kind: str, networks: Networks, picture: Picture) -> Picture:
    hint = annotate(picture, KINDS[kind], networks=networks)
    return with_three_channels(hint.hint if isinstance(hint, Poses) else hint)


def race(
    sides: list[Callable[[], Picture]], clock: Callable[[], float], rounds: int
) -> list[float]:
    """Quick annotators go on for a second. Both sides end with their hint on the host."""
    times: list[list[float]] = [[] for _ in sides]
    while len(times[0]) < rounds or sum(times[0]) + sum(times[1]) < 1:
        for side, own in zip(sides, times, strict=True):
            start = clock()
            side()
            own.append(clock() - start)
    return [statistics.median(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(PEERS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 2048])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    engine = Engine(options.device)
    # A busy machine disturbs CPU time less.
    clock = time.process_time if engine.device.type == "cpu" else time.perf_counter
    example = cv2.imread(str(EXAMPLE), cv2.IMREAD_COLOR_RGB)

    print("| Kind | Size | Sfumato, ms | controlnet_aux, ms | Ratio | Pixels off by over 1 |")
    print("|---|---|---|---|---|---|")
    with TemporaryDirectory() as name:
        networks = Networks(engine, lambda names: Path(name, names[0]))
        for kind in options.kinds:
            theirs = peer(kind, Path(name), engine.device)
            for size in options.sizes:
                picture = cv2.resize(example, (size, size), interpolation=cv2.INTER_CUBIC)
                sides = [partial(ours, kind, networks, picture), partial(theirs, picture)]
                apart = (cv2.absdiff(*(side() for side in sides)) > 1).any(2).mean()
                shown = "random" if "seed" in settings_of(KINDS[kind]) else f"{apart:.2%}"
                own, other = np.multiply(race(sides, clock, options.rounds), 1000)
                row = (kind, size, f"{own:.1f}", f"{other:.1f}", f"{own / other:.2f}", shown)
                print("|", " | ".join(map(str, row)), "|", flush=True)
            engine.free()
    engine.close()


if __name__ == "__main__":
    main()
