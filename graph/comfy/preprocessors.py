"""The classes of the comfyui_controlnet_aux pack, as the fields of an `Alias` of `Annotator`."""

from collections.abc import Mapping
from typing import Any

_SWITCH = {"enable": True, "disable": False}

_RENAMED = {
    "a": "flatness",
    "bg_threshold": "threshold",
    "bin_threshold": "threshold",
    "black_pixel_for_xinsir_cn": "kind",
    "ckpt_name": "weights",
    "coarse": "kind",
    "detect_body": "body",
    "detect_face": "face",
    "detect_hand": "hands",
    "dist_threshold": "min_length",
    "guassian_sigma": "sigma",
    "intensity_threshold": "threshold",
    "preprocessor": "kind",
    "pyrUp_iters": "levels",
    "scale_stick_for_xinsr_cn": "thick_limbs",
    "score_threshold": "threshold",
}
_SWITCHES = dict.fromkeys(("safe", "body", "hands", "face", "thick_limbs"), _SWITCH)
_SIZING = {"resolution": 512, "keep_size": False}
_ENABLED: dict[str, Any] = dict.fromkeys(("safe", "hands", "face"), True)
_PARTS = "detect_hand detect_body detect_face resolution"


def _row(
    kind: str,
    widgets: str = "resolution",
    *,
    kinds: Mapping[str, str] | None = None,
    lacking: str = "",
    **defaults: Any,
) -> dict[str, Any]:
    """`kinds` is for a class whose widget picks the kind.

    `lacking` names a network of the pack's that we do not have. Its class keeps its links and
    settings, but gets a kind that validation refuses: another network is for the user to choose.
    """
    names = tuple(widgets.split())
    renamed = {name: _RENAMED[name] for name in names if name in _RENAMED}
    enabled = {name: True for name in _ENABLED if name in (*names, *renamed.values())}
    chosen = f"{lacking} (not built in; the nearest is {kind})" if lacking else kind
    return {
        "renamed": renamed,
        "values": {**_SWITCHES, "kind": kinds} if kinds else _SWITCHES,
        "defaults": {"kind": chosen, **_SIZING, **enabled, **defaults},
        "widgets": names,
        "outputs": ("image", "keypoints") if kind == "openpose" else ("image",),
    }


_CLASSES = {
    "CannyEdgePreprocessor": _row("canny", "low_threshold high_threshold resolution"),
    "HEDPreprocessor": _row("hed", "safe resolution"),
    "FakeScribblePreprocessor": _row("fake_scribble", "safe resolution"),
    "ScribblePreprocessor": _row("scribble", invert=True),
    "Scribble_XDoG_Preprocessor": _row("xdog", "threshold resolution"),
    "M-LSDPreprocessor": _row("mlsd", "score_threshold dist_threshold resolution"),
    "LineArtPreprocessor": _row(
        "lineart", "coarse resolution", kinds={"disable": "lineart", "enable": "lineart_coarse"}
    ),
    "LineartStandardPreprocessor": _row(
        "lineart_standard", "guassian_sigma intensity_threshold resolution"
    ),
    "AnimeLineArtPreprocessor": _row("lineart_anime"),
    "MiDaS-DepthMapPreprocessor": _row("depth", "a bg_threshold resolution"),
    "MiDaS-NormalMapPreprocessor": _row("normal", "a bg_threshold resolution", threshold=0.1),
    "DepthAnythingPreprocessor": _row("depth_anything", "ckpt_name resolution"),
    "DepthAnythingV2Preprocessor": _row("depth_anything_v2", "ckpt_name resolution"),
    "OpenposePreprocessor": _row("openpose", f"{_PARTS} scale_stick_for_xinsr_cn"),
    "TilePreprocessor": _row("tile", "pyrUp_iters resolution", keep_size=True),
    "ShufflePreprocessor": _row("shuffle", "resolution seed"),
    "BinaryPreprocessor": _row("binary", "bin_threshold resolution"),
    "ColorPreprocessor": _row("color"),
    "InpaintPreprocessor": _row(
        "inpaint",
        "black_pixel_for_xinsir_cn",
        kinds={"False": "inpaint", "True": "inpaint_black"},
        keep_size=True,
    ),
    "PiDiNetPreprocessor": _row("hed", "safe resolution", lacking="PiDiNet"),
    "Scribble_PiDiNet_Preprocessor": _row("fake_scribble", "safe resolution", lacking="PiDiNet"),
    "Zoe-DepthMapPreprocessor": _row("depth_anything_v2", lacking="ZoeDepth"),
    "LeReS-DepthMapPreprocessor": _row(
        "depth_anything_v2", "rm_nearest rm_background boost resolution", lacking="LeReS"
    ),
    "DWPreprocessor": _row(
        "openpose",
        f"{_PARTS} bbox_detector pose_estimator scale_stick_for_xinsr_cn",
        lacking="DWPose",
    ),
    "UniFormer-SemSegPreprocessor": _row("segmentation", lacking="UniFormer"),
    "SemSegPreprocessor": _row("segmentation", lacking="UniFormer"),
    "OneFormer-ADE20K-SemSegPreprocessor": _row("segmentation", lacking="OneFormer"),
}

# A choice sets only the kind, so it cannot stand for a class that needs more.
_ALL_IN_ONE = {
    name: row["defaults"]["kind"]
    for name, row in _CLASSES.items()
    if row["defaults"].keys() <= {"kind", *_SIZING, *_ENABLED}
}

PREPROCESSORS: Mapping[str, Mapping[str, Any]] = {
    **_CLASSES,
    "AIO_Preprocessor": _row(
        "none", "preprocessor resolution", kinds={"none": "none", **_ALL_IN_ONE}, **_ENABLED
    ),
}
