"""The OpenPose annotator."""

from dataclasses import replace

import cv2
import numpy as np

from diffusion.annotators.networks.openpose import BodyConfig, DetailConfig
from diffusion.annotators.pictures import Map, Picture, at_resolution, fit_drawing
from diffusion.annotators.pose.bodies import find_peaks, find_skeletons
from diffusion.annotators.pose.details import Square, face_square, hand_square, strongest_point
from diffusion.annotators.pose.drawing import draw_bodies, draw_details
from diffusion.annotators.pose.people import (
    BODY_POINTS,
    FACE_POINTS,
    HAND_POINTS,
    LEFT_ARM,
    RIGHT_ARM,
    Person,
    Points,
    Poses,
)
from diffusion.annotators.running import Networks, Weights

BODY = Weights(("body_pose_model.pth",), BodyConfig())
HAND = Weights(("hand_pose_model.pth",), DetailConfig(HAND_POINTS))
FACE = Weights(("facenet.pth",), DetailConfig(FACE_POINTS))

# The heights at which each network is shown its picture. It averages over them.
HEIGHTS = {BODY: (184,), HAND: (184, 368, 552, 736), FACE: (384,)}
STRIDE = 8
FIELDS = 38


def openpose(
    picture: Picture,
    networks: Networks,
    weights: str = "",
    resolution: int = 512,
    body: bool = True,
    hands: bool = False,
    face: bool = False,
    thick_limbs: bool = False,
) -> Poses:
    shown = at_resolution(picture, resolution)
    maps = network_maps(networks, BODY, shown, weights)
    peaks = [find_peaks(heat) for heat in maps[FIELDS : FIELDS + BODY_POINTS]]
    people = [skeleton.person() for skeleton in find_skeletons(peaks, maps[:FIELDS])]
    people = [_with_details(networks, shown, person, hands, face) for person in people]

    canvas = np.zeros_like(shown)
    if body:
        # The rule that xinsir's SDXL ControlNets were trained with.
        side = max(shown.shape[:2])
        draw_bodies(canvas, people, min(2 + side // 1000, 7) if thick_limbs and side >= 500 else 1)
    for person in people:
        draw_details(canvas, person)
    scale = (picture.shape[1] / shown.shape[1], picture.shape[0] / shown.shape[0])
    return Poses(fit_drawing(canvas, picture), [_as_json(person, scale) for person in people])


def _with_details(
    networks: Networks, picture: Picture, person: Person, hands: bool, face: bool
) -> Person:
    def points(network: Weights, square: Square | None) -> Points:
        if square is None:
            return ()
        left, top, side = square
        maps = network_maps(networks, network, picture[top : top + side, left : left + side])
        return tuple(strongest_point(heat, square) for heat in maps[:-1])

    if hands:
        left, right = (hand_square(person.body, a, picture.shape) for a in (LEFT_ARM, RIGHT_ARM))
        person = replace(person, left_hand=points(HAND, left), right_hand=points(HAND, right))
    if face:
        person = replace(person, face=points(FACE, face_square(person.body, picture.shape)))
    return person


def network_maps(networks: Networks, network: Weights, picture: Picture, file: str = "") -> Map:
    """A network's output at the picture's size, as [channels, height, width]."""
    outputs = []
    for height in HEIGHTS[network]:
        factor = height / len(picture)
        scaled = cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        rows, columns = scaled.shape[:2]
        centred = scaled[..., ::-1] / np.float32(256) - np.float32(0.5)
        padded = np.pad(centred, ((0, -rows % STRIDE), (0, -columns % STRIDE), (0, 0)))
        planes = np.moveaxis(networks.run(network, padded, file), 2, 0)
        outputs.append([_enlarged(plane, (rows, columns), picture.shape) for plane in planes])
    maps: Map = np.mean(outputs, 0) if outputs[1:] else np.array(outputs[0])
    return maps


def _enlarged(plane: Map, unpadded: tuple[int, int], size: tuple[int, ...]) -> Map:
    plane = cv2.resize(plane, None, fx=STRIDE, fy=STRIDE, interpolation=cv2.INTER_CUBIC)
    plane = plane[: unpadded[0], : unpadded[1]]
    return cv2.resize(plane, (size[1], size[0]), interpolation=cv2.INTER_CUBIC)


def _as_json(person: Person, scale: tuple[float, float]) -> dict[str, list[float]]:
    def flat(points: Points) -> list[float]:
        rows = [(*(np.add(p, 0.5) * scale - 0.5), 1) if p else (0, 0, 0) for p in points]
        return [round(float(number), 2) for row in rows for number in row]

    return {
        "pose_keypoints_2d": flat(person.body),
        "hand_left_keypoints_2d": flat(person.left_hand),
        "hand_right_keypoints_2d": flat(person.right_hand),
        "face_keypoints_2d": flat(person.face),
    }
