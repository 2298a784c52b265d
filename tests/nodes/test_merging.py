import pytest
import torch

from diffusion.weights.saving import merged_weights
from nodes import merging as nodes
from nodes.loaders import load_checkpoint
from nodes.sampling import model_sampling_continuous_edm, model_sampling_discrete
from tests import tiny
from tests.studio import assert_differs, assert_same, studio_fixture  # noqa: F401


def weights(model):
    return merged_weights(model.recipe, torch.float32)


def test_blocks_take_their_own_ratios(studio):
    other = tiny.models(seed=1).model
    merged = weights(nodes.model_merge(studio.context, studio.model, other, 0.25, 0.0, 1.0))
    first, second = weights(studio.model), weights(other)
    for key, ratio in {
        "time_embed.0.weight": 0.25,
        "input_blocks.0.0.weight": 0.25,
        "middle_block.0.in_layers.2.weight": 0,
        "output_blocks.0.0.in_layers.2.weight": 1,
        "out.2.weight": 1,
    }.items():
        torch.testing.assert_close(merged[key], ratio * first[key] + (1 - ratio) * second[key])


def test_inpainting_carries_over_to_another_model(studio):
    inpainting, tuned = tiny.models(seed=1, inpainting=True).model, tiny.models(seed=2).model
    learned = nodes.model_add(studio.context, inpainting, studio.model, subtract=True)
    result = weights(nodes.model_add(studio.context, learned, tuned))
    a, b, c = map(weights, (inpainting, studio.model, tuned))
    key, widened = "out.2.weight", "input_blocks.0.0.weight"
    torch.testing.assert_close(result[key], a[key] - b[key] + c[key])
    assert torch.equal(result[widened], a[widened])
    assert widened in studio.context.warnings[0]


def test_a_merge_samples_as_its_weights_do_and_leaves_the_first_model_alone(studio):
    other = tiny.models(seed=1).model
    before = studio.sample().samples
    mixed = nodes.model_merge(studio.context, other, studio.model, 0.5)
    undone = nodes.model_add(studio.context, mixed, mixed)
    undone = nodes.model_add(studio.context, undone, other, subtract=True)
    assert_differs(studio.sample(model=mixed).samples, before)
    assert_same(studio.sample(model=undone).samples, before)
    assert torch.equal(studio.sample().samples, before)


def test_a_saved_merge_loads_again(studio):
    context, other = studio.context, tiny.models(seed=1)
    model = nodes.model_merge(context, studio.model, other.model, 0.5)
    clip = nodes.clip_merge(context, studio.clip, other.clip, 0.0)
    nodes.checkpoint_save(context, model, clip, studio.vae)
    (file,) = context.shown["files"]
    assert file == ("Sfumato_00001_.safetensors", "checkpoints", "output")
    loaded = load_checkpoint(context, file.path(context.folders))
    torch.testing.assert_close(weights(loaded.model), weights(model), atol=2e-3, rtol=0)
    saved, expected = (merged_weights(c.encoders[0], torch.half) for c in (loaded.clip, other.clip))
    torch.testing.assert_close(saved, expected)


def test_a_saved_model_keeps_its_kind_of_sampling(studio):
    context = studio.context
    lcm = model_sampling_discrete(studio.model, "lcm")
    for model in (lcm, model_sampling_continuous_edm(studio.model, "v", 80, 0.01)):
        nodes.checkpoint_save(context, model)
        path = context.shown["files"][-1].path(context.folders)
        assert load_checkpoint(context, path).model.levels == model.levels


def test_text_encoders_of_different_families_do_not_merge(studio):
    with pytest.raises(ValueError, match="SD1 and clip2 for SDXL"):
        nodes.clip_merge(studio.context, studio.clip, tiny.models(tiny.SDXL).clip)
