import json

import pytest
import torch
from torch.nn import functional

from diffusion.errors import ModelFileError
from diffusion.models import SD1, SD2, SDXL
from diffusion.runtime.engine import Engine
from diffusion.runtime.loading import export
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.files import WeightsFile
from diffusion.weights.lora.layers import LoraFile
from diffusion.weights.lora.patch import apply_lora
from diffusion.weights.saving import merged_weights, save_tensors
from tests import tiny

MODELS = {family: tiny.models(family) for family in tiny.FAMILIES}
QUERY = "input_blocks.4.1.transformer_blocks.0.attn1.to_q.weight"  # [16, 16]
ATTENTION = "down_blocks.1.attentions.0.transformer_blocks.0.attn1"
KOHYA = f"lora_unet_{ATTENTION.replace('.', '_')}_to_q"
CONV = "input_blocks.7.0.in_layers.2.weight"  # [32, 16, 3, 3]
TEXT = "encoder.layers.1.self_attn.k_proj.weight"
PEFT = (".lora_B.weight", ".lora_A.weight")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def changes(tmp_path):
    """Applies a LoRA of some tensors. Gives what it adds, for the UNet and each text encoder."""

    def apply(tensors, family=SD1, strength=1.0, metadata=None, warn=pytest.fail):
        save_tensors(tmp_path / "style.safetensors", tensors, metadata)
        file = LoraFile.at(tmp_path / "style.safetensors")
        model, clip = apply_lora(file, *MODELS[family][:2], strength, strength, warn)
        return [
            {
                key: edit(recipe.source.open()[key]) - recipe.source.open()[key]
                for patch in recipe.patches
                for key, edit in patch.edits().items()
            }
            for recipe in (model.recipe, *clip.encoders)
        ]

    return apply


def factors(layer, rows=16, columns=16, names=(".lora_up.weight", ".lora_down.weight")):
    up, down = torch.randn(rows, 4), torch.randn(4, columns)
    return {layer + names[0]: up, layer + names[1]: down}, up @ down


def conv_layer(**tensors):
    return {f"lora_unet_down_blocks_2_resnets_0_conv1.{role}": t for role, t in tensors.items()}


@pytest.mark.parametrize("family", tiny.FAMILIES, ids=lambda family: family.name)
def test_every_layer_of_a_kohya_file_is_found(changes, family):
    tensors = tiny.lora_tensors(family)
    assert sum(map(len, changes(tensors, family))) == len(tensors) // 3


@pytest.mark.parametrize(("alpha", "scale"), [(None, 1), (2, 0.5), (8, 2), (0, 0)])
def test_the_scale_is_alpha_over_rank(changes, alpha, scale):
    tensors, product = factors(KOHYA)
    if alpha is not None:
        tensors[f"{KOHYA}.alpha"] = torch.tensor(alpha)
    found = changes(tensors, strength=-0.7)
    torch.testing.assert_close(found, [{QUERY: -0.7 * scale * product}, {}])


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        ("lora_unet_input_blocks_4_1_transformer_blocks_0_attn1_to_q", ".lora_{}.weight"),
        (KOHYA, ".lora_{}.weight"),
        (f"unet.{ATTENTION}.to_q", ".lora.{}.weight"),
        (f"unet.{ATTENTION}.to_q", ".lora_linear_layer.{}.weight"),
        (f"{ATTENTION}.processor.to_q", "_lora.{}.weight"),
        (f"base_model.model.{ATTENTION}.to_q", None),
        (f"{ATTENTION}.to_q", None),
        (f"diffusion_model.{QUERY.removesuffix('.weight')}", None),
    ],
)
@pytest.mark.parametrize("family", [SD1, SDXL], ids=lambda family: family.name)
def test_namings_of_a_unet_layer(changes, family, layer, names):
    names = [names.format(role) for role in ("up", "down")] if names else PEFT
    tensors, product = factors(layer, names=names)
    torch.testing.assert_close(changes(tensors, family)[0], {QUERY: product})


def test_a_processors_output_layer(changes):
    names = ("_lora.up.weight", "_lora.down.weight")
    tensors, product = factors(f"unet.{ATTENTION}.processor.to_out", names=names)
    torch.testing.assert_close(changes(tensors)[0], {QUERY.replace("to_q", "to_out.0"): product})


@pytest.mark.parametrize(
    ("family", "prefix", "index"),
    [
        (SD1, "lora_te_", 0),
        (SD1, "lora_te1_", 0),
        (SD1, "text_encoder.", 0),
        (SD2, "lora_te_", 0),
        (SDXL, "lora_te_", 0),
        (SDXL, "lora_te2_", 1),
        (SDXL, "text_encoder_2.", 1),
    ],
)
def test_namings_of_a_text_layer(changes, family, prefix, index):
    width = tiny.CLIPS[family][index].width
    layer = f"text_model.{TEXT.removesuffix('.weight')}".replace(".", prefix[-1])
    tensors, product = factors(prefix + layer, width, width)
    found = changes(tensors, family)
    torch.testing.assert_close(found.pop(1 + index), {TEXT: product})
    assert not any(found)


@pytest.mark.parametrize("family", [SD1, SD2], ids=lambda family: family.name)
@pytest.mark.parametrize("kernel", [(), (1, 1)])
def test_projections_as_matrices_or_convolutions(changes, family, kernel):
    tensors, product = factors("lora_unet_down_blocks_0_attentions_0_proj_in")
    tensors = {key: tensor.reshape(*tensor.shape, *kernel) for key, tensor in tensors.items()}
    found = changes(tensors, family)[0]["input_blocks.1.1.proj_in.weight"]
    torch.testing.assert_close(found.flatten(1), product)


@pytest.mark.parametrize("kernels", [{"down": 3}, {"down": 1, "mid": 3}])
def test_locon_equals_its_chain_of_convolutions(changes, kernels):
    sizes = {"down": (4, 16), "mid": (4, 4), "up": (32, 4)}
    chain = {role: torch.randn(*sizes[role], k, k) for role, k in (kernels | {"up": 1}).items()}
    change = changes(conv_layer(**{f"lora_{role}.weight": t for role, t in chain.items()}))[0][CONV]
    x = expected = torch.randn(1, 16, 5, 5)
    for kernel in chain.values():
        expected = functional.conv2d(expected, kernel)
    torch.testing.assert_close(functional.conv2d(x, change), expected, rtol=1e-4, atol=1e-3)


def test_loha(changes):
    a1, a2, b1, b2 = *torch.randn(2, 32, 4), *torch.randn(2, 4, 144)
    layer = conv_layer(hada_w1_a=a1, hada_w1_b=b1, hada_w2_a=a2, hada_w2_b=b2, alpha=torch.ones(()))
    expected = (a1 @ b1) * (a2 @ b2) / 4
    torch.testing.assert_close(changes(layer)[0][CONV].flatten(1), expected)


@pytest.mark.parametrize("whole", [True, False])
def test_lokr(changes, whole):
    first, left, right = torch.randn(4, 2), torch.randn(8, 2), torch.randn(2, 72)
    second = (left @ right).reshape(8, 8, 3, 3)
    parts = {"lokr_w2": second} if whole else {"lokr_w2_a": left, "lokr_w2_b": right}
    found = changes(conv_layer(lokr_w1=first, alpha=torch.tensor(8.0), **parts))[0][CONV]
    expected = torch.kron(first[..., None, None], second) * (1 if whole else 8 / 2)
    torch.testing.assert_close(found, expected)


def test_full_differences_and_norms(changes):
    weight, bias, gain, shift = torch.randn(32, 16, 3, 3), torch.randn(32), *torch.randn(2, 16)
    tensors = conv_layer(diff=weight, diff_b=bias)
    tensors |= {"lora_unet_conv_norm_out.w_norm": gain, "lora_unet_conv_norm_out.b_norm": shift}
    expected = {CONV: weight, CONV.replace("weight", "bias"): bias}
    expected |= {"out.0.weight": gain, "out.0.bias": shift}
    torch.testing.assert_close(changes(tensors)[0], expected)


@pytest.mark.parametrize(
    ("role", "shape", "axis"),
    [
        ("dora_scale", (32, 1, 1, 1), 0),
        ("dora_scale", (1, 16, 1, 1), 1),
        ("lora_magnitude_vector", (32,), 0),
        ("lora_magnitude_vector.weight", (1, 32, 1, 1), 0),
    ],
)
def test_dora_sets_the_norms_and_keeps_the_directions(changes, role, shape, axis):
    up, down, magnitude = torch.randn(32, 4, 1, 1), torch.randn(4, 16, 3, 3), 1 + torch.rand(shape)
    layer = conv_layer(**{"lora_up.weight": up, "lora_down.weight": down, role: magnitude})
    weight = MODELS[SD1].model.recipe.source.open()[CONV]
    halfway = weight + 2 * changes(layer, strength=0.5)[0][CONV]
    direction = weight + torch.tensordot(up.flatten(1), down, dims=1)
    expected = functional.normalize(direction.movedim(axis, 0).flatten(1)) * magnitude.view(-1, 1)
    torch.testing.assert_close(halfway.movedim(axis, 0).flatten(1), expected)


@pytest.mark.parametrize(
    ("settings", "scale"),
    [
        ({"lora_alpha": 8}, 2),
        ({"lora_alpha": 8, "use_rslora": True}, 4),
        ({"lora_alpha": 8, "alpha_pattern": {"attn1.to_q": 1, "o_q": 99}}, 0.25),
    ],
)
@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
def test_peft_keeps_alpha_in_json(changes, tmp_path, settings, scale, encoding):
    tensors, product = factors(f"unet.{ATTENTION}.to_q", names=PEFT)
    metadata = None
    if encoding:
        (tmp_path / "adapter_config.json").write_text(json.dumps(settings), encoding)
    else:
        settings = {f"unet.{name}": value for name, value in settings.items()}
        metadata = {"lora_adapter_metadata": json.dumps(settings)}
    torch.testing.assert_close(changes(tensors, metadata=metadata)[0], {QUERY: scale * product})


def test_unmatched_layers_are_counted_but_bundles_and_stray_alphas_are_not(changes):
    tensors = factors(KOHYA)[0] | factors("lora_unet_elsewhere")[0]
    tensors |= {"bundle_emb.x.string_to_param.*": torch.ones(1, 16), "gone.alpha": torch.ones(())}
    warnings = []
    assert list(changes(tensors, warn=warnings.append)[0]) == [QUERY]
    assert "1 of the 2 layers of style.safetensors" in warnings[0]


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (factors("lora_unet_double_blocks_0_img_attn_qkv")[0], "none of its 1 layers matches"),
        (factors(KOHYA.replace("attn1_to_q", "attn2_to_k"), 16, 2048)[0], r"for SDXL .*\(SD1\)"),
        ({f"{KOHYA}.lora_up.weight": torch.ones(16, 4)}, "missing or misshapen factors"),
        ({"anything": torch.ones(1)}, "not a LoRA"),
        ({f"{KOHYA}.on_input": torch.ones(())}, "IA3"),
        ({f"{KOHYA}.oft_blocks": torch.ones(1)}, "OFT"),
        ({f"{KOHYA}.hada_t1": torch.ones(1)}, "Tucker"),
    ],
)
def test_refusals(changes, tensors, message):
    with pytest.raises(ModelFileError, match=rf"style\.safetensors.*{message}"):
        changes(tensors)


def test_a_change_of_strength_reads_no_file(tmp_path):
    file, (model, clip, _) = LoraFile.at(tiny.lora(tmp_path / "f")), MODELS[SD1]
    weight = torch.zeros(16, 16)

    def change(strength):
        (patch,) = apply_lora(file, model, clip, strength, 0, pytest.fail)[0].recipe.patches
        return patch.edits()[QUERY](weight)

    full = change(1.0)
    file.weights.path.unlink()
    torch.testing.assert_close(change(0.5), full / 2)
    assert apply_lora(file, model, clip, 0, 0, pytest.fail) == (model, clip)


def test_loras_come_and_go_without_wearing_the_model(tmp_path):
    base = model = load_checkpoint(WeightsFile.at(tiny.checkpoint(tmp_path / "model"))).model
    for seed in (1, 2):
        file = LoraFile.at(tiny.lora(tmp_path / f"lora{seed}", seed=seed))
        model, _ = apply_lora(file, model, None, 0.8, 0, pytest.fail)
    engine = Engine("cpu", "fp32")

    def loaded(value):
        with engine.lease(value.recipe, plain=True) as network:
            return network, export(network)

    network, first = loaded(base)
    for _ in range(3):
        torch.testing.assert_close(loaded(model)[1], merged_weights(model.recipe, torch.float32))
        again, weights = loaded(base)
        assert again is network and all(weights[key].equal(first[key]) for key in first)


def test_the_peft_settings_of_another_lora_in_the_folder_are_not_used(changes, tmp_path):
    tensors, product = factors(f"unet.{ATTENTION}.to_q", names=PEFT)
    (tmp_path / "adapter_config.json").write_text(json.dumps({"lora_alpha": 8}))
    (tmp_path / "adapter_model.safetensors").touch()
    torch.testing.assert_close(changes(tensors)[0], {QUERY: product})
