"""ComfyUI's node classes in terms of ours.

A class with our name, input names and output order needs no entry.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from graph.comfy.preprocessors import PREPROCESSORS


@dataclass(frozen=True)
class Alias:
    type: str
    """Our node."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Our name for each input that ComfyUI calls otherwise."""
    fixed: Mapping[str, object] = field(default_factory=dict)
    """Inputs of ours that this class sets."""
    absent: tuple[str, ...] = ()
    """Inputs of ours that this class lacks, which keep their defaults."""
    values: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By our input's name: ComfyUI's choices, and our value for each."""
    outputs: tuple[str, ...] | None = None
    """Our outputs in this class's order, if that is not ours."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """By our input's name: this class's value when it is left out, if that is not ours."""
    widgets: tuple[str, ...] | None = None
    """This class's widgets, in its names and in the order that it saves them, if not ours."""


SWITCH = {"enable": True, "disable": False}
CROP = {"disabled": False, "center": True}
KEEP_SIZE = {"width": 0, "height": 0, "crop": False}
CONTROL_OPTIONS = ("mode", "layer_scales", "only_mid_control", "mask")
SIMPLE_WEIGHTS = {
    "standard": "linear",
    "prompt is more important": "ease out",
    "style transfer": "style transfer",
}
PREDICTION = {"eps": "eps", "v_prediction": "v", "lcm": "lcm", "x0": "x0"}

ALIASES: Mapping[str, Alias] = {
    **{name: Alias("Annotator", **fields) for name, fields in PREPROCESSORS.items()},
    "CheckpointLoaderSimple": Alias("LoadCheckpoint"),
    "LoadImageOutput": Alias("LoadImage"),
    "PrimitiveStringMultiline": Alias("PrimitiveString"),
    "CLIPTextEncode": Alias("CLIPEncode"),
    "ControlNetApplyAdvanced": Alias("ApplyControlNet", absent=CONTROL_OPTIONS),
    "ControlNetApply": Alias(
        "ApplyControlNet",
        renamed={"conditioning": "positive"},
        absent=("negative", "start_percent", "end_percent", "vae", *CONTROL_OPTIONS),
        outputs=("positive",),
    ),
    "FreeU_V2": Alias("FreeU_V2", absent=("adaptive",)),
    "FreeU": Alias("FreeU_V2", fixed={"adaptive": False}, defaults={"b1": 1.1, "b2": 1.2}),
    "IPAdapterAdvanced": Alias(
        "ApplyIPAdapter",
        widgets=("weight", "weight_type", "combine_embeds", "start_at", "end_at", "embeds_scaling"),
        fixed={"black_negative": True},
    ),
    "IPAdapter": Alias(
        "ApplyIPAdapter",
        fixed={"black_negative": True},
        absent=("clip_vision", "combine_embeds", "embeds_scaling", "image_negative"),
        values={"weight_type": SIMPLE_WEIGHTS},
    ),
    "KSamplerAdvanced": Alias(
        "KSamplerAdvanced", values={"add_noise": SWITCH, "return_with_leftover_noise": SWITCH}
    ),
    "ModelSamplingDiscrete": Alias("ModelSamplingDiscrete", values={"sampling": PREDICTION}),
    "ModelSamplingContinuousEDM": Alias(
        "ModelSamplingContinuousEDM", values={"sampling": {"v_prediction": "v", "eps": "eps"}}
    ),
    "VAEDecode": Alias("VAEDecode", absent=("tile_size", "overlap")),
    "VAEEncode": Alias("VAEEncode", absent=("tile_size", "overlap")),
    "VAEDecodeTiled": Alias("VAEDecode", defaults={"tile_size": 512}),
    "VAEEncodeTiled": Alias("VAEEncode", defaults={"tile_size": 512}),
    "LatentUpscale": Alias("LatentUpscale", absent=("scale_by",), values={"crop": CROP}),
    "LatentUpscaleBy": Alias("LatentUpscale", fixed=KEEP_SIZE, defaults={"scale_by": 1.5}),
    "LatentComposite": Alias(
        "LatentComposite",
        renamed={"samples_to": "destination", "samples_from": "source"},
        absent=("resize_source", "mask"),
    ),
    "LatentCompositeMasked": Alias("LatentComposite", absent=("feather",)),
    "LatentAdd": Alias("LatentAdd", absent=("subtract",)),
    "LatentSubtract": Alias("LatentAdd", fixed={"subtract": True}),
    "LatentFromBatch": Alias("LatentFromBatch", fixed={"exact": False}),
    "ConditioningSetMask": Alias(
        "ConditioningSetMask",
        renamed={"set_cond_area": "crop_to_mask"},
        values={"crop_to_mask": {"default": False, "mask bounds": True}},
    ),
    "ImageScale": Alias("ImageScale", absent=("scale_by",), values={"crop": CROP}),
    "ImageScaleBy": Alias("ImageScale", fixed=KEEP_SIZE),
    "KSamplerSelect": Alias("KSamplerSelect", absent=("eta",)),
    "RandomNoise": Alias("RandomNoise", absent=("add_noise",)),
    "DisableNoise": Alias("RandomNoise", fixed={"noise_seed": 0, "add_noise": False}),
    "BasicGuider": Alias("CFGGuider", {"conditioning": "positive"}, absent=("negative", "cfg")),
    "ExponentialScheduler": Alias("KarrasScheduler", fixed={"rho": 0.0}),
    "ModelMergeSimple": Alias("ModelMerge", absent=("middle", "out")),
    "ModelMergeBlocks": Alias("ModelMerge", renamed={"input": "ratio"}),
    "ModelMergeAdd": Alias("ModelAdd", absent=("subtract", "multiplier")),
    "ModelMergeSubtract": Alias("ModelAdd", fixed={"subtract": True}),
    "CLIPMergeSimple": Alias("CLIPMerge"),
    "CLIPMergeAdd": Alias("CLIPAdd", absent=("subtract", "multiplier")),
    "CLIPMergeSubtract": Alias("CLIPAdd", fixed={"subtract": True}),
}
