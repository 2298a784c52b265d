import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.browser import Editor, serving

TIMED = re.compile(r"^[\d.]+ m?s$")


def picture_on(editor, node_id):
    """Its address, once it has loaded."""
    picture = editor.node(node_id).locator(".tile img")
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    return picture.get_attribute("src")


def frames(editor, state):
    return editor.page.locator(f".filmstrip [data-state={state}]")


def test_the_first_page_runs_as_it_is(editor):
    editor.run()
    expect(frames(editor, "succeeded").locator("img")).not_to_have_js_property("naturalWidth", 0)


def test_from_an_empty_canvas_to_a_picture_of_a_scribble(editor, base):
    page = editor.page
    editor.menu("New workflow")
    expect(editor.nodes).to_have_count(0)
    page.set_viewport_size({"width": 2200, "height": 1200})
    editor.add("load checkpoint", 40, 100)
    editor.add("load image", 40, 620)
    editor.add("controlnet loader", 340, 480)
    editor.add("empty latent", 640, 620)
    for source, query, place in [
        ("load_checkpoint.clip", "clip encode", (340, 160)),
        ("load_checkpoint.clip", "clip encode", (340, 340)),
        ("load_image.image", "annotator", (340, 680)),
        ("clip_encode.conditioning", "apply controlnet", (640, 260)),
        ("load_checkpoint.model", "ksampler", (940, 160)),
        ("ksampler.latent", "vae decode", (1240, 160)),
        ("vae_decode.image", "save image", (1540, 160)),
    ]:
        editor.drag(editor.port(source, "output"), place)
        editor.pick(query)
    for source, target in [
        ("clip_encode_2.conditioning", "apply_controlnet.negative"),
        ("controlnet_loader.control_net", "apply_controlnet.control_net"),
        ("annotator.image", "apply_controlnet.image"),
        ("apply_controlnet.positive", "ksampler.positive"),
        ("apply_controlnet.negative", "ksampler.negative"),
        ("empty_latent_image.latent", "ksampler.latent_image"),
        ("load_checkpoint.vae", "vae_decode.vae"),
    ]:
        editor.link(source, target)
    expect(editor.wires).to_have_count(14)
    editor.enter("clip_encode", "text", "a house")
    editor.enter("empty_latent_image", "width", 64)
    editor.enter("empty_latent_image", "height", 64)
    editor.enter("ksampler", "steps", 2)
    editor.field("annotator", "kind").select_option(label="scribble")

    editor.button("Draw").click()
    expect(page.locator(".easel")).to_be_visible()
    editor.button("Blank sheet").click()
    sheet = page.locator(".easel").bounding_box()
    level = sheet["y"] + sheet["height"] / 4
    editor.drag((sheet["x"] + 40, level), (sheet["x"] + sheet["width"] - 40, level))
    editor.button("Use this picture").click()
    expect(editor.node("load_image")).to_contain_text("drawing.png")
    drawing = np.asarray(Image.open(base / "input/drawing.png").convert("L"))
    assert (drawing[128, 256], drawing[384, 256]) == (0, 255)

    expect(editor.button("Run")).to_contain_text("11 nodes")
    editor.run()
    first = picture_on(editor, "save_image")
    assert picture_on(editor, "annotator") != first
    expect(editor.status("ksampler")).to_have_text(TIMED)

    editor.enter("ksampler", "seed", 5)
    expect(page.get_by_role("img", name="Will run")).to_have_count(3)
    editor.run()
    expect(page.locator(".status", has_text="cached")).to_have_count(8)
    second = picture_on(editor, "save_image")
    assert second != first

    editor.press("Control+z")
    expect(editor.field("ksampler", "seed")).to_have_value("0")
    before = editor.workflow()
    page.reload()
    assert picture_on(editor, "save_image") == second
    assert editor.workflow() == before


def test_a_seed_moves_on_only_after_it_has_run(editor, sampling):
    sampling["nodes"]["sampler"]["inputs"]["seed"] = 2**64 - 3
    editor.open(sampling)
    editor.button("Keep this seed").click()
    editor.page.get_by_role("menuitem", name="Add one").click()
    for seed in (2**64 - 3, 2**64 - 2):
        editor.run()
        expect(editor.field("sampler", "seed")).to_have_value(str(seed))
    assert editor.workflow()["nodes"]["sampler"]["inputs"]["seed"] == 2**64 - 2


def test_progress_previews_and_cancelling(editor, sampling):
    editor.open(sampling)
    editor.field("sampler", "steps").fill("10000")
    editor.press("Control+Enter")
    expect(editor.status("sampler")).to_have_text(re.compile(r"\d+%"))
    expect(editor.page.get_by_alt_text("The current step")).to_be_visible()
    editor.button("Run").click()
    expect(frames(editor, "waiting")).to_have_count(1)
    editor.button("Cancel").click()
    expect(editor.page.locator(".filmstrip article")).to_have_count(0)
    expect(editor.status("sampler")).to_have_count(0)


def test_auto_run_drops_the_stale_job(editor, sampling):
    sampling["nodes"]["sampler"]["inputs"]["steps"] = 10_000
    editor.open(sampling)
    editor.page.get_by_label("Auto-run").check()
    expect(editor.status("sampler")).to_have_text(re.compile(r"\d+%"))
    editor.enter("sampler", "steps", 1)
    assert picture_on(editor, "save")
    expect(editor.page.locator(".filmstrip article")).to_have_count(1)


def test_a_run_is_cancelled_while_still_on_its_way(editor, sampling):
    sampling["nodes"]["sampler"]["inputs"]["steps"] = 10_000
    editor.open(sampling)
    with editor.holding("**/prompt"):
        editor.button("Run").click()
        editor.button("Cancel").click()
    expect(editor.button("Cancel")).to_be_disabled()


def test_a_new_node_does_not_inherit_a_deleted_one_s_results(editor, inverting):
    inverting["nodes"]["save_image"] = inverting["nodes"].pop("save")
    editor.open(inverting)
    editor.run()
    assert picture_on(editor, "save_image")
    editor.select("save_image")
    editor.press("Delete")
    editor.add("save image", 300, 90)
    expect(editor.node("save_image")).to_be_visible()
    expect(editor.node("save_image").locator("img, .status")).to_have_count(0)


def test_comparing_two_runs_and_restoring_the_first(editor, sampling):
    editor.open(sampling)
    editor.run()
    editor.enter("prompt", "text", "a boat")
    editor.run()
    editor.node("save").locator(".tile").click()
    editor.button("Compare").click()
    expect(editor.page.get_by_label("What changed")).to_have_text(
        "CLIP Encode · text a house → a boat"
    )
    editor.press("Escape")
    frames(editor, "succeeded").last.get_by_label("Restore this workflow").click()
    expect(editor.field("prompt", "text")).to_have_value("a house")
    assert picture_on(editor, "save")


def test_running_up_to_a_node_leaves_the_rest(editor, sampling):
    editor.open(sampling)
    editor.select("prompt", button="right")
    editor.page.get_by_role("menuitem", name="Run up to here").click()
    expect(editor.status("prompt")).to_have_text(TIMED)
    expect(editor.button("Run")).to_contain_text("4 nodes")


def test_a_problem_shows_on_its_input_before_any_run(editor, sampling):
    sampling["nodes"]["checkpoint"]["inputs"]["ckpt_name"] = "absent.safetensors"
    editor.open(sampling)
    expect(editor.node("checkpoint").locator("[data-problem]")).to_contain_text("absent")
    expect(editor.node("checkpoint").locator(".callout")).to_contain_text("There is no file")
    editor.run()
    expect(editor.toast).to_contain_text("There is no file")
    editor.field("checkpoint", "ckpt name").click()
    editor.pick("tiny")
    expect(editor.page.locator(".problems")).to_have_count(0)


def test_a_failure_shows_on_its_node(editor, inverting, base):
    (base / "input").mkdir(exist_ok=True)
    (base / "input/torn.png").write_bytes(b"not a picture")
    inverting["nodes"]["blank"] = {"type": "LoadImage", "inputs": {"image": "torn.png"}}
    editor.open(inverting)
    editor.run()
    expect(editor.node("blank").locator(".callout")).to_contain_text("torn.png is not a picture")
    expect(frames(editor, "failed")).to_have_count(1)


PLUGIN = """
from typing import Annotated
from sfumato import Context, Range, node

@node(output=True)
def repeat_word(context: Context, word: str, times: Annotated[int, Range(1, 3)] = 1) -> None:
    context.show("text", [word * times])
"""


def test_a_plugin_needs_no_javascript_and_a_broken_one_is_named(page, tmp_path):
    (tmp_path / "custom_nodes").mkdir()
    (tmp_path / "custom_nodes/repeat.py").write_text(PLUGIN)
    (tmp_path / "custom_nodes/torn.py").write_text("import no_such_library")
    editor = Editor(page)
    with serving(tmp_path) as url:
        page.goto(url)
        page.get_by_text("1 broken plugin").click()
        expect(page.locator(".problems")).to_contain_text("no_such_library")
        editor.menu("New workflow")
        editor.add("repeat word", 400, 300)
        editor.enter("repeat_word", "word", "la")
        editor.enter("repeat_word", "times", 9)
        editor.run()
        expect(editor.node("repeat_word").locator(".callout")).to_have_text("lalala")


def test_signing_in_and_losing_the_server(page, tmp_path, inverting):
    editor, secret = Editor(page), {"SFUMATO_TOKEN": "a-token-for-this-test"}
    with serving(tmp_path, env=secret) as url:
        page.goto(url)
        page.locator("[name=token]").fill(secret["SFUMATO_TOKEN"])
        editor.press("Enter")
        editor.open(inverting)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    editor.enter("blank", "width", 48)
    with serving(tmp_path, port=url.rpartition(":")[2], env=secret):
        expect(page.get_by_text("Reconnecting")).to_be_hidden()
        editor.run()
        expect(editor.node("save").locator("img")).to_have_js_property("naturalWidth", 48)
