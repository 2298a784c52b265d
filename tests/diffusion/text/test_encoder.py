"""Prompts are encoded as transformers' CLIP would, under each family's conventions."""

import json
from dataclasses import replace

import pytest
import torch

from diffusion.errors import DiffusionError
from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER
from diffusion.runtime.engine import Engine
from diffusion.text import tokenizer
from diffusion.text.encoder import encode
from diffusion.text.tokenizer import END, START, tokenize
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import save_tensors
from tests import tiny

transformers = pytest.importorskip("transformers")

CLIPS = {family: tiny.models(family).clip for family in tiny.FAMILIES}
PROMPT = "a red house, wow!"


@pytest.fixture(scope="module")
def engine():
    return Engine("cpu", "fp32")


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def reference(recipe, text, padding, layer, normalise):
    config, tensors = recipe.config, recipe.source.open()
    model = transformers.CLIPTextModelWithProjection(
        transformers.CLIPTextConfig(
            hidden_size=config.width,
            intermediate_size=config.hidden_width,
            num_hidden_layers=config.layers,
            num_attention_heads=config.heads,
            hidden_act="quick_gelu" if config.quick_gelu else "gelu",
            projection_dim=config.width,
        )
    )
    stored = {f"text_model.{key}": tensor for key, tensor in tensors.items()}
    stored["text_projection.weight"] = stored.pop(
        "text_model.text_projection.weight", torch.eye(config.width)
    )
    model.load_state_dict(stored)
    ids = [START, *tokenize(text), END, *[padding] * 75][:77]
    output = model(torch.tensor([ids]), output_hidden_states=True)
    hidden = output.hidden_states[layer]
    return model.text_model.final_layer_norm(hidden) if normalise else hidden, output.text_embeds


@pytest.mark.parametrize(
    ("family", "last_layer", "conventions"),
    [
        (SD1, None, [(END, -1, True)]),
        (SD1, -2, [(END, -2, True)]),
        (SD2, None, [(0, -2, True)]),
        (SDXL, None, [(END, -2, False), (0, -2, False)]),
        (SDXL, -1, [(END, -1, False), (0, -1, False)]),
        (SDXL_REFINER, None, [(0, -2, False)]),
    ],
)
def test_against_transformers(engine, family, last_layer, conventions):
    clip = replace(CLIPS[family], last_layer=last_layer)
    condition = encode(engine, clip, PROMPT)
    pairs = zip(clip.encoders, conventions, strict=True)
    contexts, pooled = zip(*(reference(r, PROMPT, *rules) for r, rules in pairs), strict=True)
    assert_close(condition.context, torch.cat(contexts, dim=-1))
    assert_close(condition.pooled, pooled[-1] if family in (SDXL, SDXL_REFINER) else None)


def test_the_tokenizer_against_transformers():
    model = json.loads(tokenizer._tokenizer().to_str())["model"]
    theirs = transformers.CLIPTokenizer(model["vocab"], [tuple(pair) for pair in model["merges"]])
    for text in (PROMPT, "don't 1990s 4K", "cafe\u0301 猫 🐈", "a&amp;b__c", "x <|endoftext|> y"):
        assert tokenize(text) == theirs(text).input_ids[1:-1]


def test_a_weight_moves_a_token_away_from_the_empty_prompt(engine):
    prompts = ("a (red:1.5) house", "a red house", "")
    weighted, plain, empty = (encode(engine, CLIPS[SDXL], prompt) for prompt in prompts)
    expected = plain.context.clone()
    expected[0, 2] = empty.context[0, 2] + 1.5 * (plain.context[0, 2] - empty.context[0, 2])
    assert_close(weighted.context, expected)
    assert_close(weighted.pooled, plain.pooled)


def test_chunks_are_encoded_apart_and_the_shorter_prompt_is_padded(engine):
    clip, full = CLIPS[SDXL], "cat " * 75
    long = encode(engine, clip, ["bird", full + "dog"])
    first, second = encode(engine, clip, ["bird", full]), encode(engine, clip, ["", "dog"])
    assert_close(long.context, torch.cat([first.context, second.context], dim=1))
    assert_close(long.pooled, first.pooled)


def test_an_embedding_of_some_words_vectors_reads_as_those_words(engine, tmp_path):
    clip = CLIPS[SDXL]
    tables = (recipe.source.open()["embeddings.token_embedding.weight"] for recipe in clip.encoders)
    vectors = [table[tokenize("red house")] for table in tables]
    save_tensors(tmp_path / "f", dict(zip(("clip_l", "clip_g"), vectors, strict=True)))
    prompt = "a embedding:x, (embedding:x:1.2) by night"
    found = encode(engine, clip, prompt, {"x": WeightsFile.at(tmp_path / "f")}, pytest.fail)
    expected = encode(engine, clip, prompt.replace("embedding:x", "red house"))
    assert_close((found.context, found.pooled), (expected.context, expected.pooled))


@pytest.mark.parametrize(
    ("name", "warning"), [("sd2", "sd2.pt is for"), ("gone", "embedding:gone")]
)
def test_an_unusable_embedding_is_skipped_with_a_warning(engine, tmp_path, name, warning):
    files, warnings = {"sd2": WeightsFile.at(tiny.embedding(tmp_path / "sd2.pt", SD2))}, []
    found = encode(engine, CLIPS[SD1], f"a embedding:{name} cat", files, warnings.append)
    assert_close(found.context, encode(engine, CLIPS[SD1], "a cat").context)
    assert len(warnings) == 1 and warning in warnings[0]


def changed_clip(path, family, change):
    return load_checkpoint(WeightsFile.at(tiny.rewrite(tiny.checkpoint(path, family), change))).clip


def test_sd2_without_its_last_layer(engine, tmp_path):
    def prune(tensors):
        for key in [key for key in tensors if ".resblocks.3." in key]:
            del tensors[key]

    clip = changed_clip(tmp_path / "f", SD2, prune)
    assert_close(encode(engine, clip, PROMPT).context, encode(engine, CLIPS[SD2], PROMPT).context)
    with pytest.raises(DiffusionError, match="lacks the last layer"):
        encode(engine, replace(clip, last_layer=-1), PROMPT)


def test_a_corrupt_last_layer_matters_only_if_it_is_read(engine, tmp_path):
    key = "conditioner.embedders.0.transformer.text_model.encoder.layers.2.mlp.fc1.weight"
    clip = changed_clip(tmp_path / "f", SDXL, lambda tensors: tensors[key].fill_(torch.nan))
    assert_close(encode(engine, clip, PROMPT).context, encode(engine, CLIPS[SDXL], PROMPT).context)
    with pytest.raises(DiffusionError, match=r"NaN.*CLIPSetLastLayer"):
        encode(engine, replace(clip, last_layer=-1), PROMPT)


def test_skipping_more_layers_than_there_are(engine):
    with pytest.warns(UserWarning, match="only 3 layers"):
        found = encode(engine, replace(CLIPS[SD1], last_layer=-24), PROMPT)
    assert_close(found.context, encode(engine, CLIPS[SD1], PROMPT).context)
