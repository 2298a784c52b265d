"""Full-size networks and their decoding, against the original authors' code."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from diffusion.annotators import depth, edges
from diffusion.annotators.pose import bodies, details, drawing, openpose, people
from diffusion.annotators.running import Networks
from diffusion.recipe import Recipe
from diffusion.runtime.engine import Engine
from diffusion.weights.parts import InMemory
from tests import conformance
from tests.conformance import assert_matches


@pytest.fixture
def networks(monkeypatch):
    """Makes `Networks` that give a module's synthetic weights for any file."""
    engine = Engine("cpu", "fp32")

    def make(name):
        source = InMemory(name, conformance.weights(name))
        monkeypatch.setattr(type(edges.HED), "recipe", lambda self, _: Recipe(self.config, source))
        return Networks(engine, lambda names: None)

    yield make
    engine.close()


def planes(output):
    return torch.from_numpy(output).movedim(2, 0)[None]


def wrong_share(picture, expected, levels=0):
    assert picture.shape == expected.shape
    wrong = np.abs(picture.astype(int) - expected.numpy()) > levels
    return np.atleast_3d(wrong).any(2).mean()


def test_hed(networks):
    case, networks = conformance.reference("annotator_hed"), networks("annotator_hed")
    pixels = case["in.image"].movedim(2, 0)[None].float()
    sides = networks.engine.run(edges.HED.recipe(None), lambda n, x: n.side_outputs(x), pixels)
    for number, side in enumerate(sides):
        assert_matches(side, case[f"out.side.{number}"])
    hint = edges.hed(case["in.image"].numpy(), networks, resolution=64)
    assert wrong_share(hint, case["out.edges"], levels=1) == 0


def test_fake_scribble():
    case = conformance.reference("annotator_hed")
    ridges = edges.ridges(case["in.soft_edges"].numpy())
    assert wrong_share(ridges, case["out.ridges"]) <= 0.005
    assert wrong_share(edges.thicken(ridges), case["out.fake_scribble"]) <= 0.005


def test_mlsd(networks):
    case, networks = conformance.reference("annotator_mlsd"), networks("annotator_mlsd")
    picture = case["in.image"].numpy()
    output = networks.run(edges.MLSD, picture)
    assert_matches(planes(output), case["out.map"])
    lines = torch.from_numpy(edges.segments(output, 0.1, 0.1)).float()
    nearest = torch.cdist(lines, case["out.lines"]).argmin(1)
    assert sorted(nearest.tolist()) == list(range(len(case["out.lines"])))
    assert_matches(lines, case["out.lines"][nearest])
    assert wrong_share(edges.mlsd(picture, networks, resolution=64), case["out.picture"]) <= 0.005


def test_midas(networks):
    case, networks = conformance.reference("annotator_midas"), networks("annotator_midas")
    picture = case["in.image"].numpy()
    assert_matches(planes(networks.run(depth.MIDAS, picture))[0], case["out.depth"])
    hint = depth.depth(picture, networks, resolution=128)
    assert wrong_share(hint, case["out.depth_picture"], levels=1) == 0
    normals = depth.normals(picture, networks, resolution=128)[..., ::-1]
    assert wrong_share(normals, case["out.normal_picture"], levels=1) <= 0.005


@pytest.mark.parametrize(("name", "network"), [("body", openpose.BODY), ("hand", openpose.HAND)])
def test_openpose_networks(networks, name, network):
    name = f"annotator_openpose_{name}"
    case = conformance.reference(name)
    output = planes(networks(name).run(network, case["in.x"][0].movedim(0, 2).numpy()))
    if "out.pafs" in case:
        assert_matches(output[:, :38], case["out.pafs"])
        output = output[:, 38:]
    assert_matches(output, case["out.heatmaps"])


@dataclass
class Replay:
    output: np.ndarray

    def run(self, weights, picture, file=""):
        assert picture.shape == (184, 248, 3)
        return self.output


def test_openpose_decoding():
    case = conformance.reference("annotator_openpose_body")
    output = torch.cat([case["in.decode.pafs"], case["in.decode.heatmaps"]], 1)
    replay = Replay(output[0].movedim(0, 2).float().contiguous().numpy())
    picture = np.zeros((192, 256, 3), np.uint8)
    maps = openpose.network_maps(replay, openpose.BODY, picture)

    peaks = [bodies.find_peaks(heat) for heat in maps[38:56]]
    numbered = [peak for part in peaks for peak in part]
    assert [list(peak[:2]) for peak in numbered] == case["out.decode.peaks"][:, :2].tolist()
    assert_matches(torch.tensor(numbered)[:, 2], case["out.decode.peaks"][:, 2])

    skeletons = bodies.find_skeletons(peaks, maps[:38])
    rows = [
        [numbered.index(s.parts[n]) if n in s.parts else -1 for n in range(18)] + [s.total, s.count]
        for s in skeletons
    ]
    assert_matches(torch.tensor(rows), case["out.decode.people"])

    found = [skeleton.person() for skeleton in skeletons]
    squares = [
        [*square, arm == people.LEFT_ARM]
        for person in found
        for arm in (people.LEFT_ARM, people.RIGHT_ARM)
        if (square := details.hand_square(person.body, arm, picture.shape))
    ]
    assert squares == case["out.decode.hand_boxes"].tolist()
    drawing.draw_bodies(picture, found)
    assert wrong_share(picture, case["out.decode.picture"]) <= 0.005
