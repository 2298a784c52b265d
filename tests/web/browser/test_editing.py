import pytest
from playwright.sync_api import expect


@pytest.fixture
def editor(editor, inverting):
    editor.open(inverting)
    return editor


def inputs(editor, node_id):
    return editor.workflow()["nodes"][node_id]["inputs"]


def test_wrong_links_and_cycles_are_refused_with_the_reason(editor):
    editor.link("blank.image", "save.filename_prefix")
    expect(editor.toast).to_have_text("filename_prefix takes STRING, but image gives IMAGE.")
    editor.add("image invert", 300, 90)
    editor.link("invert.image", "image_invert.image")
    editor.link("image_invert.image", "invert.image")
    expect(editor.toast).to_contain_text("cycle")
    assert inputs(editor, "invert") == {"image": {"from": "blank.image"}}


def test_a_dropped_wire_offers_only_what_fits(editor):
    editor.drag(editor.port("blank.image", "output"), (300, 90))
    offers = editor.dialog.get_by_role("option")
    expect(offers.filter(has_text="Preview Image")).to_have_count(1)
    expect(offers.filter(has_text="Load Checkpoint")).to_have_count(0)


def test_a_wire_dropped_on_a_setting_feeds_that_setting(editor):
    editor.add("primitive int", 300, 90)
    editor.drag(editor.port("primitive_int.int", "output"), editor.field("blank", "height"))
    assert inputs(editor, "blank") == {"width": 32, "height": {"from": "primitive_int.int"}}


def test_a_wire_is_lifted_off_its_input(editor):
    editor.drag(editor.port("save.images", "input"), (300, 90))
    expect(editor.wires).to_have_count(1)
    expect(editor.dialog).to_have_count(0)
    editor.press("Control+z")
    expect(editor.wires).to_have_count(2)


def test_a_wire_is_lifted_though_its_source_is_out_of_sight(editor, inverting):
    places = {"blank": 0, "invert": 300, "save": 2400}
    layout = {name: {"x": x, "y": 0, "width": 240} for name, x in places.items()}
    editor.open({**inverting, "layout": layout})
    editor.select("save")
    editor.press(".")
    expect(editor.nodes).to_have_count(1)
    editor.drag(editor.port("save.images", "input"), (300, 200))
    expect(editor.dialog).to_have_count(0)
    assert inputs(editor, "save") == {}


def test_search_knows_comfyui_s_names_and_the_model_files(editor):
    editor.add("VAEDecodeTiled", 300, 90)
    editor.add("a-tiny.safetensors", 900, 90)
    assert inputs(editor, "vae_decode") == {"tile_size": 512}
    assert inputs(editor, "load_checkpoint") == {"ckpt_name": "a-tiny.safetensors"}


def test_a_long_list_of_files_opens_at_the_chosen_one_and_narrows(editor, base):
    (base / "models/vae").mkdir(exist_ok=True)
    for index in range(300):
        (base / f"models/vae/v{index:03}.safetensors").touch()
    loader = {"type": "VAELoader", "inputs": {"vae_name": "v200.safetensors"}}
    editor.open({"sfumato": 1, "nodes": {"vae": loader}})
    editor.page.reload()
    editor.field("vae", "vae name").click()
    expect(editor.dialog.get_by_role("option", selected=True)).to_be_in_viewport()
    assert editor.dialog.get_by_role("option").count() < 50
    editor.press("ArrowDown", "Enter")
    assert inputs(editor, "vae") == {"vae_name": "v201.safetensors"}
    editor.field("vae", "vae name").click()
    editor.pick("077")
    assert inputs(editor, "vae") == {"vae_name": "v077.safetensors"}


def test_shortcuts_work_on_a_cyrillic_keyboard(editor):
    editor.enter("blank", "width", 40)
    undo = {"key": "\N{CYRILLIC SMALL LETTER YA}", "code": "KeyZ", "ctrlKey": True}
    editor.page.dispatch_event("body", "keydown", undo)
    expect(editor.field("blank", "width")).to_have_value("32")


def test_the_enter_that_ends_composing_picks_nothing(editor):
    editor.press("/")
    editor.dialog.get_by_role("combobox").dispatch_event(
        "keydown", {"key": "Enter", "isComposing": True}
    )
    assert editor.dialog.is_visible()


def test_wires_outlast_a_distant_view(editor):
    while not editor.page.locator("[data-distant]").count():
        editor.press("Alt+-")
    expect(editor.wires).to_have_count(2)
    editor.press(".")
    editor.link("blank.image", "save.images")
    assert inputs(editor, "save") == {"images": {"from": "blank.image"}}
    expect(editor.wires).to_have_count(2)


def test_numbers_keep_within_their_bounds(editor):
    editor.enter("blank", "width", 10**9)
    editor.enter("blank", "height", "wide")
    editor.field("blank", "batch size").press("ArrowUp")
    assert inputs(editor, "blank") == {"width": 16384, "height": 32, "batch_size": 2}


def test_typing_in_the_middle_of_a_text(editor):
    editor.field("save", "filename prefix").press("Home")
    editor.page.keyboard.type("new/")
    assert inputs(editor, "save")["filename_prefix"] == "new/Sfumato"


def test_copy_paste_delete_undo_and_redo(editor):
    editor.select("invert")
    editor.page.keyboard.down("Shift")
    editor.select("save")
    editor.page.keyboard.up("Shift")
    editor.press("Control+c", "Control+v")
    expect(editor.nodes).to_have_count(5)
    assert inputs(editor, "invert_2") == {}
    assert inputs(editor, "save_2") == {"images": {"from": "invert_2.image"}}
    editor.press("Delete")
    expect(editor.nodes).to_have_count(3)
    editor.press("Control+z")
    expect(editor.nodes).to_have_count(5)
    editor.press("Control+y", "Control+Shift+v")
    expect(editor.nodes).to_have_count(5)
    assert inputs(editor, "invert_2") == {"image": {"from": "blank.image"}}


def test_bypass_and_mute_reach_the_server(editor):
    editor.select("invert")
    editor.press("Control+b")
    expect(editor.button("Run")).to_contain_text("2 nodes")
    editor.press("Control+m")
    expect(editor.node("save").locator("[data-problem]")).to_have_text("images")


def test_a_group_carries_its_nodes_in_one_undo_step(editor):
    editor.select("blank")
    editor.press("Control+g")
    editor.page.keyboard.type("Source")
    editor.press("Enter")
    before = editor.workflow()
    box = editor.page.get_by_role("heading", name="Source").bounding_box()
    editor.drag((box["x"] + 50, box["y"] + 10), (box["x"] + 50, box["y"] + 110), steps=10)
    after = editor.workflow()
    drop = after["groups"][0]["y"] - before["groups"][0]["y"]
    assert drop > 50
    assert after["layout"]["blank"]["y"] == before["layout"]["blank"]["y"] + drop
    assert after["layout"]["save"] == before["layout"]["save"]
    editor.press("Control+z")
    assert editor.workflow() == before


def test_a_node_is_added_linked_and_moved_by_keyboard(editor):
    editor.press("/")
    editor.pick("preview image")
    expect(editor.node("preview_image")).to_be_focused()
    before = editor.node("preview_image").bounding_box()
    editor.press("Shift+ArrowDown", "Tab", "Enter")
    editor.pick("empty image")
    assert inputs(editor, "preview_image") == {"images": {"from": "blank.image"}}
    assert editor.node("preview_image").bounding_box()["y"] > before["y"]


def test_the_theme_is_remembered(editor):
    editor.button("Switch light and dark").click()
    editor.page.reload()
    expect(editor.page.locator("html")).to_have_css("color-scheme", "dark")
