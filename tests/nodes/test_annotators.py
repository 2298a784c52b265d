import re
import socket
from dataclasses import replace

import numpy as np
import pytest
import torch

from diffusion.annotators import edges
from diffusion.annotators.kinds import KINDS, settings_of
from diffusion.annotators.networks.hed import HedConfig
from diffusion.annotators.networks.openpose import BodyConfig
from diffusion.annotators.pose import openpose
from diffusion.errors import DiffusionError
from diffusion.runtime.engine import Engine
from diffusion.weights.parts import expected_shapes
from graph.comfy.api import from_prompt
from graph.comfy.preprocessors import PREPROCESSORS
from graph.definition import definition_of
from graph.folders import FileNameError, MissingFileError
from graph.validation import validate
from nodes import built_in_nodes
from nodes.annotators import annotator, pixel_perfect_resolution
from sfumato.testing import RecordingContext
from tests import tiny

DEFINITION = definition_of(annotator)
SMALL_HED = HedConfig((4,) * 5)


@pytest.fixture
def context(tmp_path):
    engine = Engine("cpu")
    yield RecordingContext(tmp_path, engine)
    engine.close()


@pytest.fixture
def small_hed(monkeypatch):
    monkeypatch.setattr(edges, "HED", replace(edges.HED, config=SMALL_HED))


def save(tensors, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(tensors, path)


def gradient_weights():
    """Makes HED an edge detector: its first layer takes slopes, and the rest pass them on."""
    tensors = {key: torch.zeros(shape) for key, shape in expected_shapes(SMALL_HED).items()}
    for key, tensor in tensors.items():
        if "convs" in key and key.endswith("weight") and tensor.shape[1] == 4:
            tensor[:, :, 1, 1] = torch.eye(4)
        elif "projection" in key:
            tensor.fill_(0.1 if key.endswith("weight") else -12)
    slope = torch.tensor([[0.0, 0, 0], [-1, 0, 1], [0, 0, 0]])
    tensors["block1.convs.0.weight"][:, 0] = torch.stack([slope, -slope, slope.T, -slope.T])
    return tensors


def square():
    image = torch.zeros(1, 600, 1000, 3)
    image[:, 137:439, 611:913] = 1
    return image


def comfy(context, class_type, image, **inputs):
    prompt = {"1": {"class_type": class_type, "inputs": inputs}}
    return annotator(
        context, image, **from_prompt(prompt, {"Annotator": DEFINITION}).nodes["1"].inputs
    )


def test_the_native_node_keeps_the_size_and_the_packs_class_does_not(context):
    image = torch.zeros(1, 1024, 683, 3)
    assert annotator(context, image, resolution=1024).image.shape == (1, 1024, 683, 3)
    hint = comfy(context, "CannyEdgePreprocessor", image, resolution=1024).image
    assert hint.shape == (1, 1535, 1024, 3)


@pytest.mark.parametrize("kind", ["canny", "hed", "fake_scribble"])
def test_edges_lie_on_the_squares_sides(context, small_hed, tmp_path, kind):
    save(gradient_weights(), tmp_path / "models/annotators/ControlNetHED.pth")
    hint = annotator(context, square(), kind).image[0, ..., 0].numpy()
    for cut, sides in ((hint[288], (611, 913)), (hint[:, 762], (137, 439))):
        for side in sides:
            near = np.arange(side - 40, side + 40)
            assert abs(np.average(near + 0.5, weights=cut[near]) - side) <= 1


def test_weights_in_the_packs_folder_are_used_offline(context, small_hed, tmp_path, monkeypatch):
    folder = tmp_path / "custom_nodes/comfyui_controlnet_aux/ckpts/lllyasviel/Annotators"
    save(gradient_weights(), folder / "ControlNetHED.pth")
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("used the network"))
    assert comfy(context, "HEDPreprocessor", square(), resolution=128).image.max() == 1


@pytest.mark.parametrize("kind", [k for k in KINDS if "networks" in settings_of(KINDS[k])])
def test_missing_weights_are_named_with_their_folder(context, tmp_path, kind):
    with pytest.raises(MissingFileError, match="sfumato models get") as error:
        annotator(context, torch.zeros(1, 8, 8, 3), kind)
    assert str(tmp_path / "models" / "annotators") in str(error.value)


def test_another_file_can_be_chosen_but_only_within_the_folder(context, small_hed, tmp_path):
    save(gradient_weights(), tmp_path / "models/annotators/mine/edges.pth")
    assert annotator(context, square(), "hed", 64, weights="mine\\edges.pth").image.any()
    with pytest.raises(FileNameError, match="outside its folder"):
        annotator(context, square(), "hed", weights="../edges.pth")


def test_replacing_weights_changes_the_cache_key(context, tmp_path):
    path = tmp_path / "models/annotators/ControlNetHED.pth"
    save({"a": torch.zeros(1)}, path)
    before = DEFINITION.fingerprint.function(context.folders)
    save({"a": torch.zeros(999)}, path)
    assert DEFINITION.fingerprint.function(context.folders) != before


def test_finding_nobody_is_said(context, tmp_path, monkeypatch):
    small = replace(openpose.BODY, config=BodyConfig(unit=2))
    monkeypatch.setitem(openpose.HEIGHTS, small, openpose.HEIGHTS[openpose.BODY])
    monkeypatch.setattr(openpose, "BODY", small)
    save(tiny.weights(small.config), tmp_path / "models/annotators/body_pose_model.pth")
    hint, keypoints = annotator(context, torch.full((1, 40, 60, 3), 0.5), "openpose", 64)
    assert not hint.any()
    assert keypoints == ({"people": [], "canvas_width": 60, "canvas_height": 40},)
    assert context.warnings == ["Nobody was found in picture 1, so its hint is blank."]


def test_a_batch_equals_its_pictures_alone(context):
    images = torch.rand(3, 32, 48, 3, generator=torch.manual_seed(0))
    masks = torch.eye(32, 48).expand(1, -1, -1)
    for kind in ("canny", "inpaint"):
        alone = [annotator(context, image, kind, mask=masks).image for image in images.split(1)]
        assert torch.equal(annotator(context, images, kind, mask=masks).image, torch.cat(alone))
    assert context.steps[-1] == (3, 3)


def test_a_plugins_kind_gets_the_settings_that_it_names(context):
    def reds(picture, low_threshold):
        return np.where(picture[..., 0] > low_threshold, 255, 0).astype(np.uint8)

    image = torch.tensor([0.1, 0.3, 0.9]).view(1, 1, 3, 1)
    hint = annotator(context, image, custom=reds, low_threshold=50, invert=True).image
    assert hint[0, 0, :, 0].tolist() == [1, 0, 0]
    with pytest.raises(DiffusionError, match="must keep the size"):
        annotator(context, image, custom=lambda picture: picture[:, :1])


def test_the_node_offers_every_setting_of_every_kind():
    fixed_by_the_table = {"networks", "network", "multiple", "channels"}
    wanted = {name for kind in KINDS.values() for name in settings_of(kind)}
    assert wanted - fixed_by_the_table <= DEFINITION.inputs.keys()


LACKING = [name for name, row in PREPROCESSORS.items() if row["defaults"]["kind"] not in KINDS]


@pytest.mark.parametrize("name", LACKING)
def test_a_network_that_we_lack_is_replaced_only_by_the_user(context, name):
    registry = built_in_nodes()

    def problems(class_type, **inputs):
        prompt = {
            "1": {"class_type": "EmptyImage"},
            "2": {"class_type": class_type, "inputs": {"image": ["1", 0], **inputs}},
            "3": {"class_type": "PreviewImage", "inputs": {"images": ["2", 0]}},
        }
        return validate(from_prompt(prompt, registry), registry, context.folders).problems

    for (problem,) in (problems(name), problems("AIO_Preprocessor", preprocessor=name)):
        assert (problem.node, problem.input) == ("2", "kind")
        nearest = re.search(r"not built in; the nearest is (\w+)", problem.message)[1]
    assert not problems(name, kind=nearest)


@pytest.mark.parametrize("name", [name for name in PREPROCESSORS if name not in LACKING])
def test_each_widget_of_a_packs_class_reaches_its_kind(name):
    row = PREPROCESSORS[name]
    used = {*settings_of(KINDS[row["defaults"]["kind"]]), "kind", "resolution"}
    unused = {widget for widget in row["widgets"] if row["renamed"].get(widget, widget) not in used}
    # The pack's depth class has the normal class's widgets, and ignores them too.
    assert not unused or name == "MiDaS-DepthMapPreprocessor"


def test_the_packs_choices_pick_kinds(context):
    image, mask = torch.ones(1, 4, 4, 3), torch.ones(1, 4, 4)
    for black, value in ((False, -1), (True, 0)):
        hint = comfy(context, "InpaintPreprocessor", image, black_pixel_for_xinsir_cn=black).image
        assert hint.shape[1:3] == mask.shape[1:] and hint[0, 1, 1, 0] == value
    chosen = comfy(context, "AIO_Preprocessor", square(), preprocessor="CannyEdgePreprocessor")
    assert torch.equal(chosen.image, comfy(context, "CannyEdgePreprocessor", square()).image)


def test_pixel_perfect_resolution():
    image = torch.zeros(1, 600, 1000, 3)
    assert pixel_perfect_resolution(image, 512, 512, "Crop and Resize") == 512
    assert pixel_perfect_resolution(image, 512, 512, "Resize and Fill") == 307
