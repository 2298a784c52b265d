from dataclasses import replace

import pytest
import torch

from diffusion.models import SD1, SDXL
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import save_tensors
from diffusion.weights.traits import Traits
from nodes.part_loaders import load_checkpoint_with_config
from sfumato import JobError, Runner, WorkflowError
from tests import tiny


def node(type, **inputs):
    return {"type": type, "inputs": inputs}


def link(source):
    return {"from": source}


WORKFLOW = {
    "sfumato": 1,
    "nodes": {
        "base": node("LoadCheckpoint", ckpt_name="base.safetensors"),
        "lora": node(
            "LoraLoader",
            model=link("base.model"),
            clip=link("base.clip"),
            lora_name="ink.safetensors",
        ),
        "net": node("ControlNetLoader", control_net_name="edges.safetensors"),
        "text": node("CLIPEncode", text="a house", clip=link("lora.clip")),
        "hint": node("EmptyImage", width=64, height=64),
        "control": node(
            "ApplyControlNet",
            positive=link("text.conditioning"),
            control_net=link("net.control_net"),
            image=link("hint.image"),
        ),
        "empty": node("EmptyLatentImage", width=64, height=64),
        "sampler": node(
            "KSampler",
            model=link("lora.model"),
            positive=link("control.positive"),
            negative=link("text.conditioning"),
            latent_image=link("empty.latent"),
            seed=1,
            steps=1,
        ),
        "decode": node("VAEDecode", samples=link("sampler.latent"), vae=link("base.vae")),
        "save": node("SaveImage", images=link("decode.image")),
    },
}


class Studio:
    """A base directory with the files that `WORKFLOW` names."""

    def __init__(self, runner, base):
        self.runner, self.base = runner, base
        self.checkpoint = base / "models/checkpoints/base.safetensors"
        self.controlnet = base / "models/controlnet/edges.safetensors"
        self.lora = base / "models/loras/ink.safetensors"
        self.stock(SD1)

    def stock(self, family):
        tiny.checkpoint(self.checkpoint, family)
        tiny.controlnet(self.controlnet, family)
        tiny.lora(self.lora, family)

    def picture(self, inputs=None):
        return self.runner.run(WORKFLOW, inputs, targets=["decode"]).values["decode.image"][0]

    def refusal(self):
        with pytest.raises(WorkflowError) as caught:
            self.runner.run(WORKFLOW)
        (problem,) = caught.value.problems
        return problem


@pytest.fixture
def studio(tmp_path):
    with Runner(base_directory=tmp_path, device="cpu", precision="fp32") as runner:
        yield Studio(runner, tmp_path)


@pytest.mark.parametrize("family", tiny.FAMILIES, ids=lambda family: family.name)
def test_a_lora_changes_the_picture_and_leaves_no_trace(studio, family):
    studio.stock(family)
    off = {"lora.strength_model": 0, "lora.strength_clip": 0}
    plain = studio.picture(off)
    assert not studio.picture().equal(plain)
    assert studio.picture(off | {"text.text": "a  house"}).equal(plain)


def test_a_controlnet_of_another_family_is_refused_before_weights_load(studio, monkeypatch):
    studio.stock(SDXL)
    tiny.controlnet(studio.controlnet, SD1)
    monkeypatch.setattr(WeightsFile, "open", pytest.fail)
    problem = studio.refusal()
    assert problem.node == "control"
    assert "base.safetensors is SDXL" in problem.message
    assert "edges.safetensors is SD1" in problem.message


def test_a_published_controlnet_is_refused_on_a_small_model_of_its_family(studio):
    tiny.controlnet(studio.controlnet, SD1, context_width=768)
    assert studio.refusal().code == "mismatch"


def test_a_lora_of_another_family_is_refused(studio):
    layer = "lora_unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k"
    shapes = {"up": (640, 1), "down": (1, 2048)}
    save_tensors(
        studio.lora, {f"{layer}.lora_{r}.weight": torch.ones(s) for r, s in shapes.items()}
    )
    problem = studio.refusal()
    assert problem.node == "lora" and "ink.safetensors is SDXL" in problem.message


def test_a_web_page_in_place_of_a_model_is_refused(studio):
    studio.checkpoint.write_text("<html>")
    problem = studio.refusal()
    assert problem.node == "base" and "base.safetensors is a web page" in problem.message


def test_a_half_matching_lora_warns(studio):
    tensors = tiny.lora_tensors()
    save_tensors(studio.lora, tensors | {f"other_{key}": t.clone() for key, t in tensors.items()})
    with pytest.warns(UserWarning, match=f"{len(tensors) // 3} of the {2 * len(tensors) // 3}"):
        studio.picture()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tensors: tensors["model.diffusion_model.out.2.bias"].fill_(torch.nan), "'sampler'"),
        (lambda tensors: tensors.pop("first_stage_model.decoder.conv_in.bias"), "lacks the tensor"),
    ],
)
def test_a_damaged_checkpoint_saves_no_picture(studio, damage, message):
    tiny.rewrite(studio.checkpoint, damage)
    with pytest.raises(JobError, match=message):
        studio.runner.run(WORKFLOW)
    assert not list(studio.base.rglob("*.png"))


def test_an_embedding_is_found_by_name_and_noticed_when_it_changes(studio):
    prompt, path = (
        {"text.text": r"a embedding:styles\ink"},
        studio.base / "models/embeddings/styles",
    )
    with pytest.warns(UserWarning, match="was skipped"):
        missing = studio.picture(prompt)
    tiny.embedding(path / "ink.safetensors")
    first = studio.picture(prompt)
    tiny.embedding(path / "ink.safetensors", vectors=3)
    assert not first.equal(missing) and not studio.picture(prompt).equal(first)


def test_a_prompt_past_the_limits_names_its_node(studio):
    with pytest.raises((WorkflowError, JobError), match=r"'text'.*nests more than"):
        studio.picture({"text.text": "(" * 200 + ")" * 200})


@pytest.mark.filterwarnings("ignore:.*YAML file says so")
def test_a_yaml_file_that_arrives_later_counts_unless_another_is_chosen(tmp_path):
    path = tiny.checkpoint(tmp_path / "models/checkpoints/base.safetensors")
    unstated = replace(Traits.of(WeightsFile.at(path)), prediction=None)
    tiny.rewrite(path, lambda tensors: None, metadata=unstated.metadata())
    flow = {"sfumato": 1, "nodes": {"base": WORKFLOW["nodes"]["base"]}}
    with Runner(base_directory=tmp_path, device="cpu") as runner:
        for prediction in ("eps", "v"):
            (model,) = runner.run(flow, targets=["base"]).values["base.model"]
            assert model.levels.prediction == prediction
            path.with_suffix(".yaml").write_text("model: {params: {parameterization: v}}")
    (chosen := tmp_path / "v1-inference.yaml").write_text("model: {params: {timesteps: 1000}}")
    assert load_checkpoint_with_config(chosen, path).model.levels.prediction == "eps"
