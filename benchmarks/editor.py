"""How soon the editor is usable, and how smoothly it moves a graph of 500 nodes.

python -m benchmarks.editor [--nodes 500]

It starts a server and a headless Chromium of its own.
"""

import argparse
import json
import math
import statistics
import tempfile
from itertools import pairwise
from typing import Any

from playwright.sync_api import Browser, Page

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


def time_drag(page: Page, label: str, start: tuple[float, float]) -> None:
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(start[0] + 4, start[1], steps=2)
    page.wait_for_timeout(300)
    page.evaluate(RECORD_FRAMES)
    for move in range(MOVES):
        angle = math.tau * move / MOVES
        page.mouse.move(start[0] + 90 * math.sin(angle), start[1] + 45 * (1 - math.cos(angle)))
    times = page.evaluate("() => { const all = frameTimes; frameTimes = null; return all; }")
    page.mouse.up()
    frames = [later - earlier for earlier, later in pairwise(times)]
    slow = statistics.quantiles(frames, n=20)[-1]
    print(f"{label:46} median {statistics.median(frames):5.1f} ms, 95th percentile {slow:5.1f} ms")


def time_large_graph(browser: Browser, url: str, size: int) -> None:
    page = browser.new_page(viewport=WINDOW, reduced_motion="reduce")
    page.goto(url)
    editor = Editor(page)
    workflow = tiled(editor, size)
    editor.open(workflow)
    count = len(workflow["nodes"])
    print(f"Reload with {count} nodes: usable after {usable_after(page, url):.0f} ms")
    page.wait_for_timeout(1000)

    def on_node(node_id: str) -> tuple[float, float]:
        box = editor.node(node_id).bounding_box()
        assert box
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 30

    middle = f"{count // 22}_sampler"
    for view in (f"all {count} in sight", "at full size"):
        time_drag(page, f"Dragging a node, {view}", on_node(middle))
        x, y = on_node(middle)
        time_drag(page, f"Panning, {view}", (x, y - 30))
        page.mouse.click(*on_node(middle))
        editor.press(".")
        page.wait_for_timeout(1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    size = parser.parse_args().nodes
    with tempfile.TemporaryDirectory() as base, serving(base) as url, chromium() as browser:
        print(f"Chromium {browser.version}, {WINDOW['width']}x{WINDOW['height']}")
        time_loading(browser, url)
        time_large_graph(browser, url, size)


if __name__ == "__main__":
    main()
