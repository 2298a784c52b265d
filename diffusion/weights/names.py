"""The other names that files give to our networks' tensors: diffusers' and OpenCLIP's."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from itertools import product

import torch
from torch import Tensor

from diffusion.weights.files import Shapes
from diffusion.weights.parts import Entry, count

# Tables for the UNet and ControlNet go from our names to diffusers'.
_UNET_ENDS = {
    "time_embed.0": "time_embedding.linear_1",
    "time_embed.2": "time_embedding.linear_2",
    "label_emb.0.0": "add_embedding.linear_1",
    "label_emb.0.2": "add_embedding.linear_2",
    "input_blocks.0.0": "conv_in",
    "out.0": "conv_norm_out",
    "out.2": "conv_out",
    "middle_block.1": "mid_block.attentions.0",
    "middle_block_out.0": "controlnet_mid_block",
    "input_hint_block.0": "controlnet_cond_embedding.conv_in",
    "input_hint_block.14": "controlnet_cond_embedding.conv_out",
    **{f"input_hint_block.{2 * i + 2}": f"controlnet_cond_embedding.blocks.{i}" for i in range(6)},
}
_RESNET = {
    "in_layers.0": "norm1",
    "in_layers.2": "conv1",
    "emb_layers.1": "time_emb_proj",
    "out_layers.0": "norm2",
    "out_layers.3": "conv2",
    "skip_connection": "conv_shortcut",
}

# The other tables go from theirs to ours.
_VAE_ATTENTION = {
    "group_norm": "norm",
    "to_q": "q",
    "to_k": "k",
    "to_v": "v",
    "to_out.0": "proj_out",
    "query": "q",
    "key": "k",
    "value": "v",
    "proj_attn": "proj_out",
}
_OPEN_CLIP_ENDS = {
    "token_embedding": "embeddings.token_embedding",
    "positional_embedding": "embeddings.position_embedding.weight",
    "ln_final": "final_layer_norm",
}
_OPEN_CLIP_LAYER = {
    "ln_1": "layer_norm1",
    "ln_2": "layer_norm2",
    "attn": "self_attn",
    "mlp.c_fc": "mlp.fc1",
    "mlp.c_proj": "mlp.fc2",
}


def renamed(key: str, table: Mapping[str, str]) -> str:
    """The key with the longest of its dotted prefixes that is in the table replaced."""
    prefix = key
    while prefix and prefix not in table:
        prefix = prefix.rpartition(".")[0]
    return table[prefix] + key[len(prefix) :] if prefix else key


def diffusers_names(keys: Collection[str]) -> dict[str, str]:
    """What diffusers calls each key of a UNet or ControlNet."""
    blocks = count(keys, "input_blocks")
    levels = 1 + sum(f"input_blocks.{i}.0.op.weight" in keys for i in range(blocks))
    table = _unet_table(levels, resnets=blocks // levels - 1)
    return {key: renamed(key, table) for key in keys}


def from_diffusers_unet(shapes: Shapes) -> dict[str, Entry]:
    """For a ControlNet too."""
    table = _unet_table(count(shapes, "down_blocks"), count(shapes, "down_blocks.0.resnets"))
    ours = {theirs: name for name, theirs in table.items()}
    for level in range(count(shapes, "up_blocks")):
        if not count(shapes, f"up_blocks.{level}.attentions"):
            upsampler = f"up_blocks.{level}.upsamplers.0.conv"
            ours[upsampler] = ours.get(upsampler, "").replace(".2.conv", ".1.conv")
    return {renamed(key, ours): Entry(key, shape) for key, shape in shapes.items()}


def _unet_table(levels: int, resnets: int) -> dict[str, str]:
    table = dict(_UNET_ENDS)
    blocks = {"middle_block.0": "mid_block.resnets.0", "middle_block.2": "mid_block.resnets.1"}
    for level, index in product(range(levels), range(resnets + 1)):
        number = level * (resnets + 1) + index
        down, their_down = f"input_blocks.{number + 1}", f"down_blocks.{level}"
        up, their_up = f"output_blocks.{number}", f"up_blocks.{level}"
        table[f"zero_convs.{number}.0"] = f"controlnet_down_blocks.{number}"
        blocks[f"{up}.0"] = f"{their_up}.resnets.{index}"
        table[f"{up}.1"] = f"{their_up}.attentions.{index}"
        if index < resnets:
            blocks[f"{down}.0"] = f"{their_down}.resnets.{index}"
            table[f"{down}.1"] = f"{their_down}.attentions.{index}"
        else:
            table[f"{down}.0.op"] = f"{their_down}.downsamplers.0.conv"
            # The upsampler comes second or, after a transformer, third.
            table[f"{up}.1.conv"] = table[f"{up}.2.conv"] = f"{their_up}.upsamplers.0.conv"
    for (block, their_block), (layer, their_layer) in product(blocks.items(), _RESNET.items()):
        table[f"{block}.{layer}"] = f"{their_block}.{their_layer}"
    return table


def from_diffusers_vae(shapes: Shapes) -> dict[str, Entry]:
    table = {}
    levels = count(shapes, "decoder.up_blocks")
    for level in range(levels):
        for theirs, ours, way in (
            (f"encoder.down_blocks.{level}", f"encoder.down.{level}", "down"),
            (f"decoder.up_blocks.{level}", f"decoder.up.{levels - 1 - level}", "up"),
        ):
            table[f"{theirs}.resnets"] = f"{ours}.block"
            table[f"{theirs}.{way}samplers.0"] = f"{ours}.{way}sample"
    for half in ("encoder", "decoder"):
        table[f"{half}.conv_norm_out"] = f"{half}.norm_out"
        table |= {f"{half}.mid_block.resnets.{i}": f"{half}.mid.block_{i + 1}" for i in (0, 1)}
        for theirs, ours in _VAE_ATTENTION.items():
            table[f"{half}.mid_block.attentions.0.{theirs}"] = f"{half}.mid.attn_1.{ours}"

    entries = {}
    for key, shape in shapes.items():
        name = renamed(key, table).replace("conv_shortcut", "nin_shortcut")
        is_linear = len(shape) == 2
        entries[name] = Entry(key, (*shape, 1, 1), _as_kernel) if is_linear else Entry(key, shape)
    return entries


def from_transformers_clip(shapes: Shapes) -> dict[str, Entry]:
    return {key.removeprefix("text_model."): Entry(key, shape) for key, shape in shapes.items()}


def from_open_clip(shapes: Shapes) -> dict[str, Entry]:
    table = _open_clip_table(count(shapes, "transformer.resblocks"))
    table["text_projection.weight.weight"] = "text_projection.weight"
    entries = {}
    for key, shape in shapes.items():
        name = renamed(key, table)
        if fused := re.fullmatch(r"(.+)\.in_proj_(weight|bias)", name):
            for index, letter in enumerate("qkv"):
                entries[f"{fused[1]}.{letter}_proj.{fused[2]}"] = Entry(
                    key, (shape[0] // 3, *shape[1:]), partial(_third, index)
                )
        elif key == "text_projection":  # The bare key is used as `x @ W`.
            entries["text_projection.weight"] = Entry(key, shape[::-1], Tensor.t)
        else:
            entries[name] = Entry(key, shape)
    return entries


def to_open_clip(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    table = _open_clip_table(count(tensors, "encoder.layers"))
    theirs = {ours: name for name, ours in table.items()}
    stored = {renamed(key, theirs): tensor for key, tensor in tensors.items()}
    for key in [key for key in stored if ".q_proj." in key]:
        thirds = [stored.pop(key.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
        stored[key.replace("q_proj.", "in_proj_")] = torch.cat(thirds)
    if "text_projection.weight" in stored:
        stored["text_projection"] = stored.pop("text_projection.weight").T
    return stored


def _open_clip_table(layers: int) -> dict[str, str]:
    return _OPEN_CLIP_ENDS | {
        f"transformer.resblocks.{index}.{theirs}": f"encoder.layers.{index}.{ours}"
        for index in range(layers)
        for theirs, ours in _OPEN_CLIP_LAYER.items()
    }


def _as_kernel(weight: Tensor) -> Tensor:
    return weight[:, :, None, None]


def _third(index: int, fused: Tensor) -> Tensor:
    return fused.chunk(3)[index]
