"""Hints in which a colour stands for a class of thing."""

import math
import re

import numpy as np

from diffusion.annotators.networks import upernet
from diffusion.annotators.pictures import Picture, at_resolution, fit_drawing
from diffusion.annotators.running import Networks, Weights
from diffusion.errors import DiffusionError

UPERNET = Weights(
    tuple(f"upernet-convnext-small/{name}" for name in ("model.safetensors", "pytorch_model.bin")),
    upernet.read_config,
)

ADE20K_COLORS = bytes.fromhex(
    "787878 b47878 06e6e6 503232 04c803 787850 8c8c8c cc05ff e6e6e6 04fa07 e005ff ebff07 96053d "
    "787846 08ff33 ff0652 8fff8c ccff04 ff3307 cc4603 0066c8 3de6fa ff0633 0b66ff ff0747 ff09e0 "
    "0907e6 dcdcdc ff095c 7009ff 08ffd6 07ffe0 ffb806 0aff47 ff290a 07ffff e0ff08 6608ff ff3d06 "
    "ffc207 ff7a08 00ff14 ff0829 ff0599 0633ff eb0cff a09614 00a3ff 8c8c8c fa0a0f 14ff00 1fff00 "
    "ff1f00 ffe000 99ff00 0000ff ff4700 00ebff 00adff 1f00ff 0bc8c8 ff5200 00fff5 003dff 00ff70 "
    "00ff85 ff0000 ffa300 ff6600 c2ff00 008fff 33ff00 0052ff 00ff29 00ffad 0a00ff adff00 00ff99 "
    "ff5c00 ff00ff ff00f5 ff0066 ffad00 ff0014 ffb8b8 001fff 00ff3d 0047ff ff00cc 00ffc2 00ff52 "
    "000aff 0070ff 3300ff 00c2ff 007aff 00ffa3 ff9900 00ff0a ff7000 8fff00 5200ff a3ff00 ffeb00 "
    "08b8aa 8500ff 00ff5c b800ff ff001f 00b8ff 00d6ff ff0070 5cff00 00e0ff 70e0ff 46b8a0 a300ff "
    "9900ff 47ff00 ff00a3 ffcc00 ff008f 00ffeb 85ff00 ff00eb f500ff ff007a fff500 0abed4 d6ff00 "
    "00ccff 1400ff ffff00 0099ff 0029ff 00ffcc 2900ff 29ff00 ad00ff 00f5ff 4700ff 7a00ff 00ffb8 "
    "005cff b8ff00 0085ff ffd600 19c2c2 66ff00 5c00ff "
)

# UniControl's colours for COCO's classes.
COCO_COLORS = {
    "person": "ff0000", "bicycle": "00ff00", "car": "0000ff", "motorcycle": "ffff00",
    "airplane": "ff00ff", "bus": "00ffff", "train": "808000", "truck": "800080", "boat": "008080",
    "traffic light": "808080", "fire hydrant": "400000", "stop sign": "004000",
    "parking meter": "000040", "bench": "404000", "bird": "400040", "cat": "004040",
    "dog": "c0c0c0", "horse": "202020", "sheep": "606060", "cow": "a0a0a0", "elephant": "e0e0e0",
    "bear": "200000", "zebra": "002000", "giraffe": "000020", "backpack": "202000",
    "umbrella": "200020", "handbag": "002020", "tie": "600000", "suitcase": "006000",
    "frisbee": "000060", "skis": "606000", "snowboard": "600060", "sports ball": "006060",
    "kite": "a00000", "baseball bat": "00a000", "baseball glove": "0000a0", "skateboard": "a0a000",
    "surfboard": "a000a0", "tennis racket": "00a0a0", "bottle": "e00000", "wine glass": "00e000",
    "cup": "0000e0", "fork": "e0e000", "knife": "e000e0", "spoon": "00e0e0", "bowl": "404040",
    "banana": "804040", "apple": "408040", "sandwich": "404080", "orange": "808040",
    "broccoli": "804080", "carrot": "408080", "hot dog": "c04040", "pizza": "40c040",
    "donut": "4040c0", "cake": "c0c040", "chair": "c040c0", "couch": "40c0c0",
    "potted plant": "602020", "bed": "206020", "dining table": "202060", "toilet": "606020",
    "tv": "602060", "laptop": "206060", "mouse": "a02020", "remote": "20a020",
    "keyboard": "2020a0", "cell phone": "a0a020", "microwave": "a020a0", "oven": "20a0a0",
    "toaster": "e02020", "sink": "20e020", "refrigerator": "2020e0", "book": "e0e020",
    "clock": "e020e0", "vase": "20e0e0", "scissors": "406060", "teddy bear": "604060",
    "hair drier": "606040", "toothbrush": "a06060",
}  # fmt: skip

MAX_BOXES = 1000


def segmentation(
    picture: Picture, networks: Networks, weights: str = "", resolution: int = 512
) -> Picture:
    """ADE20K's 150 classes."""
    classes = networks.run(UPERNET, at_resolution(picture, resolution), weights)[..., 0]
    palette = np.frombuffer(ADE20K_COLORS, np.uint8).reshape(-1, 3)
    return fit_drawing(palette[classes.astype(np.uint8)], picture)


def bounding_boxes(picture: Picture, boxes: str = "") -> Picture:
    """Filled boxes, from lines such as "dog 10 20 200 300": left, top, right and bottom."""
    lines = [line for line in boxes.splitlines() if line.strip()]
    if not 0 < len(lines) <= MAX_BOXES:
        raise DiffusionError(
            f"`boxes` needs 1 to {MAX_BOXES} lines such as: dog 10 20 200 300. It has {len(lines)}."
        )
    canvas = np.zeros_like(picture)
    for name, rows, columns in sorted(map(_read_box, lines), key=_area, reverse=True):
        box = canvas[rows, columns]
        # A whole row at a time is many times faster than a pixel.
        box[:] = np.tile(
            np.frombuffer(bytes.fromhex(COCO_COLORS[name]), np.uint8), (box.shape[1], 1)
        )
    return canvas


def _read_box(line: str) -> tuple[str, slice, slice]:
    words = re.findall(r"[^\s,:\ufeff]+", line.lower())
    name = " ".join(words[:-4])
    try:
        left, top, right, bottom = (max(round(float(word)), 0) for word in words[-4:])
    except (ValueError, OverflowError):
        left = top = right = bottom = 0
    if right <= left or bottom <= top:
        raise DiffusionError(
            f"`boxes` has the line {line[:80]!r}. Write a class and its left, top, right and "
            "bottom in pixels, such as: dog 10 20 200 300."
        )
    if name not in COCO_COLORS:
        raise DiffusionError(
            f"`boxes` names the class {name[:80]!r}. Choose from: {', '.join(COCO_COLORS)}."
        )
    return name, slice(top, bottom), slice(left, right)


def _area(box: tuple[str, slice, slice]) -> int:
    return math.prod(side.stop - side.start for side in box[1:])
