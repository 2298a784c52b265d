"""Making one picture of a batch again, without the others."""

import json
from dataclasses import replace
from pathlib import Path

from PIL import Image

from graph.problems import malformed
from graph.workflow import Link, Node, Workflow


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
    """The workflow with every sampler narrowed to one picture, which keeps its noise."""
    nodes = dict(workflow.nodes)
    for node_id, node in workflow.nodes.items():
        if isinstance(latent := node.inputs.get("latent_image"), Link):
            picker = f"{node_id}_alone"
            while picker in nodes:
                picker += "_"
            nodes[picker] = Node("LatentFromBatch", {"samples": latent, "batch_index": index})
            inputs = {**node.inputs, "latent_image": Link(picker, "latent")}
            nodes[node_id] = replace(node, inputs=inputs)
    return replace(workflow, nodes=nodes)
