"""These tests drive the committed bundle. They skip without Chromium, except in CI."""

import os

import pytest
from playwright.sync_api import expect

from tests import tiny
from tests.browser import CHROMIUM, WINDOW, Editor, chromium, serving

PATIENCE_MS = 30_000


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    if CHROMIUM is None:
        stop = pytest.fail if os.environ.get("SFUMATO_REQUIRE_CHROMIUM") else pytest.skip
        stop("needs chromium on the PATH, or SFUMATO_CHROMIUM")
    base = tmp_path_factory.mktemp("base")
    tiny.checkpoint(base / "models/checkpoints/a-tiny.safetensors")
    tiny.controlnet(base / "models/controlnet/a-tiny.safetensors")
    return base


@pytest.fixture(scope="session")
def url(base):
    with serving(base) as url:
        yield url


# Playwright keeps an event loop running, which asynchronous tests elsewhere could not share.
@pytest.fixture(scope="module")
def browser(base):
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if the page throws, or asks another host for anything."""
    faults = []
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(
        viewport=WINDOW, permissions=permissions, reduced_motion="reduce"
    ) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda sent: "://127.0.0.1:" in sent.url or faults.append(sent.url))
        yield context.new_page()
    assert not faults


@pytest.fixture
def editor(page, url):
    page.request.post(f"{url}/history", data={"clear": True})
    page.request.post(f"{url}/free", data={"free_memory": True})
    page.goto(url)
    editor = Editor(page)
    expect(editor.nodes.first).to_be_visible()
    return editor


def node(kind, **inputs):
    """A tuple of one "node.output" is a link."""
    linked = {name: {"from": value[0]} for name, value in inputs.items() if type(value) is tuple}
    return {"type": kind, "inputs": inputs | linked}


@pytest.fixture
def inverting():
    nodes = {
        "blank": node("EmptyImage", width=32, height=32),
        "invert": node("ImageInvert", image=("blank.image",)),
        "save": node("SaveImage", images=("invert.image",)),
    }
    return {"sfumato": 1, "title": "Inverting", "nodes": nodes}


@pytest.fixture
def sampling():
    nodes = {
        "checkpoint": node("LoadCheckpoint", ckpt_name="a-tiny.safetensors"),
        "prompt": node("CLIPEncode", text="a house", clip=("checkpoint.clip",)),
        "canvas": node("EmptyLatentImage", width=64, height=64),
        "sampler": node(
            "KSampler",
            model=("checkpoint.model",),
            positive=("prompt.conditioning",),
            negative=("prompt.conditioning",),
            latent_image=("canvas.latent",),
            seed=1,
            steps=2,
        ),
        "decode": node("VAEDecode", samples=("sampler.latent",), vae=("checkpoint.vae",)),
        "save": node("SaveImage", images=("decode.image",)),
    }
    return {"sfumato": 1, "title": "Sampling", "nodes": nodes}
