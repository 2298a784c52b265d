import json

from playwright.sync_api import expect

from tests.browser import Editor

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def comfy_node(number, kind, x, *, takes=None, gives=None, **fields):
    inputs = [{"name": takes[0], "type": "IMAGE", "link": takes[1]}] if takes else []
    outputs = [{"name": "IMAGE", "type": "IMAGE", "links": [gives]}] if gives else []
    place = {"pos": [x, 100], "size": [200, 100], "mode": 0}
    return {"id": number, "type": kind, "inputs": inputs, "outputs": outputs, **place, **fields}


def test_a_comfyui_workflow_is_dropped_in_and_runs(editor):
    document = {
        "version": 0.4,
        "nodes": [
            comfy_node(1, "EmptyImage", 0, gives=1, widgets_values=[24, 16, 1, 255], title="Blue"),
            comfy_node(2, "ImageInvert", 210, takes=("image", 1), gives=2, mode=4),
            comfy_node(3, "SaveImage", 420, takes=("images", 2), widgets_values=["comfy"]),
            comfy_node(4, "Note", 800, widgets_values=["Mind the gap"]),
        ],
        "links": [[1, 1, 0, 2, 0, "IMAGE"], [2, 2, 0, 3, 0, "IMAGE"]],
        "groups": [{"title": "All", "bounding": [-20, 20, 700, 300], "color": "#3f789e"}],
    }
    editor.drop({"theirs.json": json.dumps(document).encode()})
    expect(editor.node("1")).to_contain_text("Blue")
    expect(editor.status("2")).to_have_text("bypassed")
    expect(editor.page.get_by_role("textbox", name="Note")).to_have_value("Mind the gap")
    expect(editor.page.get_by_role("heading", name="All")).to_be_visible()
    editor.run()
    expect(editor.node("3").locator("img")).to_have_js_property("naturalWidth", 24)


def test_a_saved_picture_opens_its_workflow(editor, inverting, base):
    inverting["nodes"]["save"]["inputs"]["filename_prefix"] = "carrier"
    editor.open(inverting)
    editor.select("invert")
    editor.press("p")
    editor.run()
    before = editor.workflow()
    editor.menu("New workflow")
    editor.open(next(base.glob("output/carrier*")).read_bytes(), "carrier.png", "image/png")
    assert editor.workflow() == before


def test_an_unknown_node_is_saved_back_unharmed(editor, inverting):
    odd = {"image": {"from": "blank.image"}, "big": 2**63 + 1, "table": {"value": {"a": [1]}}}
    inverting["nodes"]["invert"] = {"type": "FromAPlugin", "title": "Odd", "inputs": odd}
    editor.open(inverting)
    expect(editor.wires).to_have_count(2)
    expect(editor.node("invert")).to_contain_text("Unknown type")
    assert editor.workflow()["nodes"] == inverting["nodes"]


def test_users_text_stays_text(editor, inverting):
    inverting["nodes"]["invert"]["title"] = inverting["title"] = MARKUP
    inverting["nodes"]["blank"] = {"type": "LoadImage", "inputs": {"image": MARKUP}}
    editor.open({**inverting, "notes": [{"text": MARKUP}], "groups": [{"title": MARKUP}]})
    expect(editor.page.get_by_role("heading", name=MARKUP)).to_have_count(2)
    expect(editor.node("blank").locator(".callout")).to_contain_text(MARKUP)
    expect(editor.page.locator("b, img[src=x]")).to_have_count(0)


def test_a_file_that_is_no_workflow_changes_nothing(editor):
    before = editor.workflow()
    editor.drop({"broken.json": b"{ not JSON"})
    expect(editor.toast).to_contain_text("not valid JSON")
    assert editor.workflow() == before


def test_two_tabs_do_not_save_over_each_other(editor, inverting, url, base):
    editor.open(inverting)
    editor.press("Control+s", "Enter")
    expect(editor.toast).to_contain_text("Saved")

    other = Editor(editor.page.context.new_page())
    other.page.goto(url)
    other.menu("Saved workflows")
    other.dialog.get_by_role("button", name="Inverting").click()
    expect(other.dialog).to_have_count(0)
    other.field("blank", "width").fill("40")
    other.press("Control+s")
    expect(other.toast).to_contain_text("Saved")

    editor.enter("blank", "width", 50)
    editor.press("Control+s")
    editor.button("Save").click()
    expect(editor.button("Replace it")).to_be_visible()
    saved = json.loads((base / "workflows/Inverting.json").read_bytes())
    assert saved["nodes"]["blank"]["inputs"]["width"] == 40


def test_unsaved_work_outlasts_opening_an_example(editor, inverting):
    editor.open({**inverting, "title": "Half done"})
    editor.enter("blank", "width", 77)
    editor.button("Examples").click()
    editor.dialog.get_by_role("button", name="Edges of a picture").click()
    editor.page.reload()
    editor.menu("Saved workflows")
    editor.dialog.get_by_role("button", name="Half done").click()
    expect(editor.field("blank", "width")).to_have_value("77")


def test_a_half_typed_number_outlasts_a_reload(editor, inverting):
    editor.open(inverting)
    editor.field("blank", "width").fill("56")
    editor.page.reload()
    expect(editor.field("blank", "width")).to_have_value("56")


def test_a_duplicated_tab_has_a_draft_of_its_own(editor, inverting, url):
    editor.open(inverting)
    editor.enter("blank", "width", 40)
    editor.page.reload()
    with editor.page.expect_popup() as popup:
        editor.page.evaluate("open(location.href)")  # It gets a copy of this tab's storage.
    for tab, title in [(Editor(popup.value), "Copy"), (editor, "Original")]:
        expect(tab.field("blank", "width")).to_have_value("40")
        tab.page.get_by_label("Workflow title").fill(title)
        tab.menu("New workflow")
    editor.menu("Saved workflows")
    drafts = editor.dialog.locator("section", has_text="Unsaved drafts").locator("span")
    expect(drafts).to_have_text(["Original", "Copy"])


def test_a_workflow_takes_the_name_that_it_is_saved_as(editor, inverting):
    editor.open(inverting)
    editor.press("Control+Shift+s")
    editor.dialog.get_by_label("Name").fill("Second try")
    editor.press("Enter")
    expect(editor.page).to_have_title("Second try · Sfumato")
