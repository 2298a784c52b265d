import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect


def png(size, colour="white"):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def open_loader(editor, base, name, picture=None):
    if picture:
        (base / "input").mkdir(exist_ok=True)
        picture.save(base / "input" / name)
    editor.open({"sfumato": 1, "nodes": {"load": {"type": "LoadImage", "inputs": {"image": name}}}})


def dab(editor, across, down):
    easel = editor.page.locator(".easel")
    box = easel.bounding_box()
    easel.click(position={"x": box["width"] * across, "y": box["height"] * down})


def test_masking_a_dropped_picture_keeps_its_colours(editor, base):
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), "PNG")
    editor.menu("New workflow")
    editor.drop({"noise.png": file.getvalue()})
    editor.button("Mask").click()
    editor.page.locator(".easel").click()
    editor.button("Use this picture").click()
    expect(editor.node("load_image")).to_contain_text("noise-painted.png")
    masked = np.asarray(Image.open(base / "input/noise-painted.png"))
    assert (masked[..., :3] == noise).all()
    assert (masked[24, 32, 3], masked[0, 0, 3]) == (0, 255)


def test_a_picture_is_pasted_and_another_uploaded_in_its_place(editor):
    editor.menu("New workflow")
    editor.page.evaluate(
        """async () => {
            const canvas = new OffscreenCanvas(20, 10);
            canvas.getContext("2d");
            const png = await canvas.convertToBlob();
            await navigator.clipboard.write([new ClipboardItem({ "image/png": png })]);
        }"""
    )
    editor.press("Control+v")
    picture = editor.node("load_image").locator("img")
    expect(picture).to_have_js_property("naturalWidth", 20)
    Image.new("RGB", (30, 10)).save(file := io.BytesIO(), "JPEG")
    with editor.page.expect_file_chooser() as chooser:
        editor.button("Upload").click()
    upload = {"name": "café #1 & co.jpg", "mimeType": "image/jpeg", "buffer": file.getvalue()}
    chooser.value.set_files(upload)
    expect(picture).to_have_js_property("naturalWidth", 30)


def test_strokes_outlast_a_reload_and_closing_until_they_are_used(editor, base):
    open_loader(editor, base, "kept.png", Image.new("RGB", (100, 100), "red"))
    editor.button("Mask").click()
    dab(editor, 0.2, 0.2)
    dab(editor, 0.5, 0.5)
    editor.button("Undo").last.click()
    editor.page.reload()
    dab(editor, 0.8, 0.8)
    editor.button("Close").click()
    editor.button("Mask").click()
    expect(editor.page.locator(".easel")).to_be_visible()
    editor.button("Use this picture").click()
    expect(editor.dialog).to_have_count(0)
    alpha = np.asarray(Image.open(base / "input/kept-painted.png"))[..., 3]
    assert list(alpha.diagonal()[[20, 50, 80]]) == [0, 255, 0]
    assert editor.page.evaluate("localStorage['sfumato.1.strokes']") == "[]"


def test_a_large_picture_is_shown_small_and_painted_at_full_size(editor, base):
    before = np.random.default_rng(0).integers(0, 256, (200, 4100, 4), np.uint8)
    open_loader(editor, base, "wide.png", Image.fromarray(before))
    expect(editor.node("load").locator("img")).to_have_js_property("naturalWidth", 1024)
    editor.button("Draw").click()
    expect(editor.page.locator("canvas.ink")).to_have_js_property("width", 2048)
    dab(editor, 0.75, 0.5)
    editor.button("Use this picture").click()
    expect(editor.dialog).to_have_count(0)
    after = np.asarray(Image.open(base / "input/wide-painted.png"))
    assert not after[90:110, 3065:3085, :3].any()
    assert (after[:, :3000] == before[:, :3000]).all()

    editor.node("load").locator(".tile").click()
    expect(editor.dialog.locator(".loupe img")).to_have_js_property("naturalWidth", 4100)
    editor.button("Actual size").click()
    expect(editor.button("Actual size")).to_have_js_property("scrollWidth", 4100)


def test_a_picture_that_does_not_load_is_not_taken_for_a_blank_one(editor, base):
    open_loader(editor, base, "away.png", Image.new("RGB", (8, 8)))
    editor.page.route("**/view?*", lambda route: route.abort())
    editor.button("Mask").click()
    expect(editor.toast).to_contain_text("cannot be reached")
    expect(editor.page.locator(".easel")).to_have_count(0)


def test_a_slow_upload_stays_out_of_the_next_workflow(editor, base):
    open_loader(editor, base, "first.png")
    with editor.holding("**/upload/image"):
        editor.drop({"slow.png": png((8, 8))}, ".react-flow__node")
        open_loader(editor, base, "second.png")
    expect(editor.toast).to_contain_text("no longer open")
    assert editor.workflow()["nodes"]["load"]["inputs"] == {"image": "second.png"}


def test_each_dropped_picture_gets_a_node(editor):
    editor.menu("New workflow")
    editor.drop({"one.png": png((8, 8)), "two.png": png((9, 9))})
    expect(editor.nodes.locator(".value")).to_have_text(["one.png", "two.png"])


def test_a_result_is_dragged_onto_a_loader_at_full_size(editor, base, inverting):
    inverting["nodes"]["blank"]["inputs"]["width"] = 2000
    inverting["nodes"]["save"]["inputs"]["filename_prefix"] = "dragged"
    editor.open(inverting)
    editor.run()
    open_loader(editor, base, "first.png")
    editor.button("Run, succeeded").drag_to(editor.node("load"))
    expect(editor.node("load")).to_contain_text("dragged_00001_.png")
    assert Image.open(base / "input/dragged_00001_.png").size == (2000, 32)
