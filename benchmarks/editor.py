"""How soon the editor is usable, how smoothly it moves 500 nodes, and what large folders cost.

python -m benchmarks.editor [--nodes 500] [--only graph|files]

It starts a server and a headless Chromium of its own.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import psutil
from playwright.sync_api import Browser, Locator, Page

from benchmarks.serving.installation import lay_out
from sfumato.folders import BUNDLED
from tests.browser import WINDOW, Editor, chromium, serving

MOVES = 120

NOTE_WHEN_USABLE = """
window.usable = new Promise((resolve) => {
  const look = () => document.querySelector(".react-flow__edge")
    ? requestAnimationFrame(() => resolve(performance.now()))
    : requestAnimationFrame(look);
  look();
});
"""
RECORD_FRAMES = """() => {
  const times = (window.frameTimes = []);
  const note = (time) => {
    times.push(time);
    if (times === window.frameTimes) requestAnimationFrame(note);
  };
  requestAnimationFrame(note);
}"""


def usable_after(page: Page, url: str) -> float:
    """Milliseconds from the navigation to the frame after the one that draws nodes and wires."""
    page.add_init_script(NOTE_WHEN_USABLE)
    page.goto(url)
    return float(page.evaluate("window.usable"))


def time_loading(browser: Browser, url: str) -> None:
    times = []
    for _ in range(7):
        with browser.new_context(viewport=WINDOW) as context:
            times.append(usable_after(context.new_page(), url))
    print(f"First visit: usable after {statistics.median(times):.0f} ms (worst {max(times):.0f})")


def large_workflow(size: int) -> dict[str, Any]:
    """Copies of the ControlNet example, unplaced."""
    example = (BUNDLED / "canny_controlnet.json").read_text()
    nodes = {}
    for copy in range(math.ceil(size / len(json.loads(example)["nodes"]))):
        renamed = json.loads(example.replace('"from": "', f'"from": "{copy}_'))["nodes"]
        nodes |= {f"{copy}_{node_id}": node for node_id, node in renamed.items()}
    return {"sfumato": 1, "nodes": nodes}


def tiled(editor: Editor, size: int) -> dict[str, Any]:
    """The copies in a grid that fills the window, each as the editor lays one out."""
    editor.open(large_workflow(1))
    one = {key.removeprefix("0_"): place for key, place in editor.workflow()["layout"].items()}
    workflow = large_workflow(size)
    columns = round(math.sqrt(len(workflow["nodes"]) / len(one)))
    workflow["layout"] = {}
    for node_id in workflow["nodes"]:
        copy, _, name = node_id.partition("_")
        row, column = divmod(int(copy), columns)
        shifted = {"x": one[name]["x"] + 2000 * column, "y": one[name]["y"] + 1050 * row}
        workflow["layout"][node_id] = one[name] | shifted
    return workflow


def title_of(node: Locator) -> tuple[float, float]:
    box = node.bounding_box()
    assert box
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 30


def processor_seconds(program: str) -> float:
    """Of our processes with this in their name. It hardly depends on what else is running."""
    children = psutil.Process().children(recursive=True)
    return sum(sum(each.cpu_times()[:2]) for each in children if program in each.name().lower())


def time_drag(node: Locator, label: str, button: Literal["left", "middle"] = "left") -> None:
    """Once round an ellipse, with a move in every frame. The middle button pans."""
    page, (x, y) = node.page, title_of(node)

    def sweep(moves: range) -> list[float]:
        page.evaluate(RECORD_FRAMES)
        for move in moves:
            angle = math.tau * move / MOVES
            page.mouse.move(x + 90 * math.sin(angle), y + 45 * (1 - math.cos(angle)))
        times = page.evaluate("() => { const all = frameTimes; frameTimes = null; return all; }")
        return [later - earlier for earlier, later in pairwise(times)]

    page.mouse.move(x, y)
    page.mouse.down(button=button)
    before = processor_seconds("chrom")
    frames = sweep(range(MOVES // 2))
    assert title_of(node)[1] > y + 60, "nothing moved"
    frames += sweep(range(MOVES // 2, MOVES + 1))
    cost = (processor_seconds("chrom") - before) * 1000 / MOVES
    page.mouse.up(button=button)
    median, slow = statistics.median(frames), statistics.quantiles(frames, n=20)[-1]
    print(
        f"  {label:20} frames: median {median:5.1f}, 95% {slow:5.1f} ms; CPU {cost:3.0f} ms a move"
    )


def time_large_graph(browser: Browser, url: str, size: int) -> None:
    page = browser.new_page(viewport=WINDOW, reduced_motion="reduce")
    page.goto(url)
    editor = Editor(page)
    workflow = tiled(editor, size)
    editor.open(workflow)
    count = len(workflow["nodes"])
    print(f"Reload with {count} nodes: usable after {usable_after(page, url):.0f} ms")
    page.wait_for_timeout(1000)

    node = editor.node(f"{count // 22}_sampler")

    def time_view(view: str) -> None:
        page.wait_for_timeout(1000)
        print(f"{view}, {editor.nodes.count()} nodes and {editor.wires.count()} wires in sight:")
        time_drag(node, "dragging one node")
        time_drag(node, "panning", "middle")

    time_view("The whole graph")
    editor.press("Control+a")
    time_drag(node, "dragging all nodes")
    editor.press("Escape")
    page.wait_for_timeout(300)
    page.mouse.click(*title_of(node))
    editor.press(".")
    time_view("Full size")
    for _ in range(5):
        editor.press("Alt+-")
        page.wait_for_timeout(300)
    time_view("40%, with every field drawn")
    page.close()


@contextmanager
def timed(page: Page, label: str) -> Iterator[None]:
    """Until the result is drawn."""

    def clocks() -> list[float]:
        return [time.perf_counter(), processor_seconds("chrom"), processor_seconds("python")]

    page.wait_for_timeout(1000)
    before = clocks()
    yield
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    wall, browser, server = (now - then for now, then in zip(clocks(), before, strict=True))
    print(f"  {label:32} {wall:5.2f} s; CPU {browser:5.2f} s browser, {server:5.2f} s server")


def time_large_folders(browser: Browser, url: str) -> None:
    page = browser.new_page(viewport=WINDOW, reduced_motion="reduce")
    page.set_default_timeout(120_000)
    editor = Editor(page)
    offers = editor.dialog.get_by_role("option")
    print("10,000 models, 10,000 input pictures, 100,000 runs and a photograph of 50 megapixels:")
    with timed(page, "first visit"):
        usable_after(page, url)
        page.locator(".filmstrip article").nth(99).wait_for()
    with timed(page, "finding a model by its name"):
        editor.press("/")
        editor.dialog.get_by_role("combobox").fill("model_9999")
        offers.filter(has_text="model_9999").wait_for()
    editor.press("Escape")
    with timed(page, "opening the list of pictures"):
        editor.field("sketch", "image").click()
        offers.first.wait_for()
    with timed(page, "showing the photograph on a node"):
        editor.pick("photograph")
        editor.node("sketch").get_by_alt_text("photograph").evaluate("(img) => img.decode()")
    with timed(page, "showing it in the viewer"):
        editor.node("sketch").locator(".tile").click()
        page.locator(".stage img").evaluate("(img) => img.complete || img.decode().catch(() => {})")
        page.screenshot(type="jpeg")
    editor.press("Escape")
    with timed(page, "opening it in the painter"):
        editor.button("Mask").click()
        page.locator(".easel").wait_for()
    with timed(page, "a stroke of 10 moves"):
        editor.drag((700, 400), (900, 500), steps=10)
    with timed(page, "storing it with its mask"):
        editor.button("Use this picture").click()
        editor.dialog.wait_for(state="detached")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--only", choices=["graph", "files"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        base = Path(folder)
        print(f"Chromium {browser.version}, {WINDOW['width']}x{WINDOW['height']}")
        if options.only != "files":
            with serving(base) as url:
                time_loading(browser, url)
                time_large_graph(browser, url, options.nodes)
        if options.only != "graph":
            lay_out(base, 10_000)
            (base / "photograph.jpg").rename(base / "input" / "photograph.jpg")
            with serving(base, "--state-directory", base, "--max-history", "100000") as url:
                time_large_folders(browser, url)


if __name__ == "__main__":
    main()
