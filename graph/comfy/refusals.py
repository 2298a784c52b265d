"""ComfyUI's own classes that Sfumato lacks on purpose, and what to tell their users."""

from collections.abc import Mapping

_FAMILIES = {
    "GLIGEN is not supported. ConditioningSetArea also places a prompt.": (
        "GLIGENLoader GLIGENTextBoxApply"
    ),
    "Hypernetworks are not supported.": "HypernetworkLoader",
    "unCLIP and Revision are not supported. ApplyIPAdapter also takes a picture as a prompt.": (
        "unCLIPCheckpointLoader unCLIPConditioning"
    ),
    "Self-attention guidance is not supported. Bypass the node.": "SelfAttentionGuidance",
    "Merging layer by layer, which CosXL needs, is not supported. ModelMergeBlocks has three "
    "ratios.": "ModelMergeSD1 ModelMergeSD2 ModelMergeSDXL",
    "Lotus is not supported. Annotator also makes depth maps.": "LotusConditioning",
}

REFUSED: Mapping[str, str] = {
    name: reason for reason, names in _FAMILIES.items() for name in names.split()
}
