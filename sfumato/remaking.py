"""Making one picture of a batch again, without the others."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import networkx as nx
from PIL import Image

from graph.problems import malformed
from graph.workflow import Link, Node, Workflow

_SAMPLERS = {"KSampler", "KSamplerAdvanced", "SamplerCustom", "SamplerCustomAdvanced"}
_SAVERS = {"SaveImage", "PreviewImage"}
_ONE_BY_ONE = {
    *_SAMPLERS,
    *_SAVERS,
    *("VAEDecode", "LatentUpscale", "LatentCrop", "ImageUpscaleWithModel"),
    *("ImageScale", "ImageScaleToTotalPixels", "ImageCrop", "ImageBlur", "ImageSharpen"),
}
"""These keep a picture's place in its batch, and join it to no other batch."""
_RENUMBERING = {"LatentFromBatch", "LatentBatch"}


def batch_index(picture: Path) -> int:
    """The place in its batch that `SaveImage` recorded."""
    try:
        with Image.open(picture) as opened:
            return int(json.loads(opened.info["sfumato_batch"])["index"])
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise malformed(
            f"{picture.name} does not record a place in a batch. Use a picture that Sfumato "
            "saved, or put LatentFromBatch before the sampler."
        ) from error


def alone(workflow: Workflow, index: int) -> Workflow:
    """The workflow narrowed to one picture: at the samplers if that is exact, or else as it saves.

    A sampler's place in a batch is the saved one only if all that follows it keeps places.
    """
    nodes = dict(workflow.nodes)
    links: nx.DiGraph[str] = nx.DiGraph(
        (value.node, key)
        for key, node in nodes.items()
        for value in node.inputs.values()
        if isinstance(value, Link)
    )

    def of_type(types: set[str]) -> set[str]:
        return {key for key, node in workflow.nodes.items() if node.type in types and key in links}

    def pick(key: str, name: str, picker: str, source: str, output: str) -> None:
        if isinstance(batch := nodes[key].inputs.get(name), Link):
            added = f"{key}_alone"
            while added in nodes:
                added += "_"
            nodes[added] = Node(picker, {source: batch, "batch_index": index})
            inputs = {**nodes[key].inputs, name: Link(added, output)}
            nodes[key] = replace(nodes[key], inputs=inputs)

    whole = _reached(links.reverse(), set(links) - of_type(_ONE_BY_ONE))
    narrowed = of_type(_SAMPLERS) - whole - _reached(links, of_type(_RENUMBERING))
    for key in sorted(narrowed):
        pick(key, "latent_image", "LatentFromBatch", "samples", "latent")
    for key in sorted(of_type(_SAVERS) - _reached(links, narrowed)):
        pick(key, "images", "ImageFromBatch", "image", "image")
    return replace(workflow, nodes=nodes)


def _reached(links: "nx.DiGraph[str]", starts: Iterable[str]) -> set[str]:
    return {key for layer in nx.bfs_layers(links, list(starts)) for key in layer}
