import torch

from diffusion.control.picture_prompts import ClipVision
from nodes.picture_prompts import clip_vision_encode
from sfumato import Runner
from tests import adapters, tiny
from tests.drawing import box, drawn
from tests.studio import assert_differs, assert_same, random, studio_fixture  # noqa: F401


def test_primitive_nodes_feed_inputs_and_sizes_come_back(tmp_path):
    file = drawn(
        box(1, "PrimitiveInt", [6, "fixed"]),
        box(2, "EmptyImage", [1, 4, 2, 0], {"~width": (1, 0)}),
        box(3, "GetImageSize", (), {"image": (2, 0)}),
        box(4, "PrimitiveStringMultiline", ["a\nb"]),
    )
    with Runner(base_directory=tmp_path, device="cpu") as runner:
        values = runner.run(file, targets=["3", "4"]).values
    assert values == {"3.width": [6], "3.height": [4], "3.batch_size": [2], "4.string": ["a\nb"]}


def test_clip_vision_sees_the_centre_unless_told_not_to_crop(studio):
    vision, square = ClipVision(tiny.recipe(adapters.VISION)), random(1, 12, 12, 3)
    wide = torch.nn.functional.pad(square, (0, 0, 6, 6))

    def embedded(image, crop="center"):
        return clip_vision_encode(studio.context, vision, image, crop)["image_embeds"]

    assert_same(embedded(wide), embedded(square))
    assert_differs(embedded(wide, "none"), embedded(square))
