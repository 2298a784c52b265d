"""Memory over many jobs and many models."""

import gc
import weakref
from collections import Counter

import pytest
import torch

import sfumato
from diffusion.runtime.resident import Resident
from diffusion.weights.files import WeightsFile
from tests import tiny
from tests.toys import document
from web.app import create_app


def picture(name, seed, prefix="", lora=None):
    load = f"{prefix}load"
    patch = {"model": f"@{load}.model", "clip": f"@{load}.clip", "lora_name": lora}
    source = "lora" if lora else load
    sides = dict.fromkeys(["positive", "negative"], "@text.conditioning")
    sampling = {"model": f"@{source}.model", "latent_image": "@canvas.latent", **sides}
    return document(
        **{load: ("LoadCheckpoint", {"ckpt_name": f"{name}.safetensors"})},
        **({"lora": ("LoraLoader", patch)} if lora else {}),
        text=("CLIPEncode", {"text": f"house {seed}", "clip": f"@{source}.clip"}),
        canvas=("EmptyLatentImage", {"width": 64, "height": 64}),
        sampler=("KSampler", {**sampling, "seed": seed, "steps": 1, "cfg": 1}),
        decode=("VAEDecode", {"samples": "@sampler.latent", "vae": f"@{load}.vae"}),
        save=("PreviewImage", {"images": "@decode.image"}),
    )


@pytest.fixture
def start(tmp_path):
    for seed, name in enumerate("abc"):
        tiny.checkpoint(tmp_path / f"models/checkpoints/{name}.safetensors", seed=seed)
    return lambda **budgets: sfumato.Runner(
        base_directory=tmp_path, device="cpu", precision="fp32", **budgets
    )


def test_alternating_checkpoints_are_each_read_once(start, monkeypatch):
    opened, original = Counter(), WeightsFile.open
    monkeypatch.setattr(WeightsFile, "open", lambda f: opened.update([f.name]) or original(f))
    with start() as runner:
        for seed, name in enumerate("ab"):
            runner.run(picture(name, seed, prefix=str(seed)))
        first = opened.copy()
        for seed, name in enumerate("ab", 2):
            assert "sampler" in runner.run(picture(name, seed, prefix=str(seed))).ran
    assert opened == first and len(first) == 2


def test_memory_levels_off_over_many_loras(start, tmp_path):
    for seed in range(30):
        tiny.lora(tmp_path / f"models/loras/{seed}.safetensors", seed=seed)

    def tensor_bytes():
        gc.collect()
        tensors = (each for each in gc.get_objects() if type(each) is torch.Tensor)
        storages = (each.untyped_storage() for each in tensors if not each.is_mkldnn)
        return sum({each.data_ptr(): each.nbytes() for each in storages}.values())

    with start(cache_megabytes=1) as runner:
        sizes = []
        for seed in range(100):
            runner.run(picture("a", seed, lora=f"{seed % 30}.safetensors"))
            if seed in (19, 99):
                sizes.append((tensor_bytes(), runner.environment.services["engine"].store.size))
        assert runner.worker.cache.used_bytes <= 2**20
    (early, weights), (late, weights_later) = sizes
    assert weights == weights_later
    assert late - early < 200_000


async def test_cycling_checkpoints_keeps_to_the_budget_and_free_releases_them(
    start, aiohttp_client, monkeypatch
):
    with start() as runner:
        runner.run(picture("a", 0))
        store = runner.environment.services["engine"].store
        store.budget = store.size
        sizes, networks, merge = [], [], Resident.merge

        def watched(resident, patches):
            networks.append(weakref.ref(resident.network))
            sizes.append(store.size)
            merge(resident, patches)

        monkeypatch.setattr(Resident, "merge", watched)
        for seed, name in enumerate("bcabc"):
            runner.run(picture(name, seed))
        assert len(sizes) == 15 and max(sizes) <= store.budget
        http = await aiohttp_client(create_app(runner.environment, runner.worker))
        await http.post("/free", json={"unload_models": True})
        assert store.size == 0 and not any(network() for network in networks)
