"""A real server and a real Chromium, and the editor as a user handles it."""

import json
import mimetypes
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

CHROMIUM = os.environ.get("SFUMATO_CHROMIUM") or shutil.which("chromium")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
WINDOW = {"width": 1600, "height": 900}


@contextmanager
def serving(base, *options, port=0, env=None):
    """Yields the address of `sfumato serve`."""
    command = [sys.executable, "-m", "sfumato", "serve", "--device", "cpu", "--port", str(port)]
    with subprocess.Popen(
        [*command, "--base-directory", base, *options],
        cwd=Path(__file__).parents[1],
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            lines = (re.match(r"Sfumato is at (http://[\d.:]+)", line) for line in server.stdout)
            yield next(filter(None, lines))[1]
        finally:
            server.terminate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


class Editor:
    def __init__(self, page):
        self.page = page
        self.nodes = page.locator(".react-flow__node-node")
        self.wires = page.locator(".react-flow__edge")
        self.toast = page.locator(".toast")
        self.dialog = page.get_by_role("dialog")

    def node(self, node_id):
        return self.page.get_by_test_id(f"rf__node-{node_id}")

    def field(self, node_id, label):
        return self.node(node_id).get_by_label(label, exact=True)

    def port(self, address, side):
        node_id, name = address.rsplit(".", 1)
        return self.node(node_id).get_by_role("button", name=f"{name} {side}", exact=True)

    def status(self, node_id):
        return self.node(node_id).locator(".status")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, *chords):
        for chord in chords:
            self.page.keyboard.press(chord)

    def menu(self, name):
        self.button("File").click()
        self.page.get_by_role("menuitem", name=name).first.click()

    def select(self, node_id, **options):
        self.node(node_id).get_by_role("heading").click(**options)

    def enter(self, node_id, label, value):
        self.field(node_id, label).fill(str(value))
        self.field(node_id, label).blur()

    def pick(self, query):
        """Takes the first offer of the open search box."""
        self.dialog.get_by_role("combobox").fill(query)
        self.press("Enter")

    def add(self, query, x, y):
        self.page.mouse.dblclick(x, y)
        self.pick(query)

    def drag(self, start, end, steps=3):
        """Each end is a locator or a point."""
        self.page.mouse.move(*_point(start))
        self.page.mouse.down()
        self.page.mouse.move(*_point(end), steps=steps)
        self.page.mouse.up()

    def link(self, source, target):
        self.drag(self.port(source, "output"), self.port(target, "input"))

    def open(self, content, name="workflow.json", kind="application/json"):
        """Opens bytes or a document from disk, and waits until it is drawn."""
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        old = self.page.locator(".react-flow").element_handle()
        with self.page.expect_file_chooser() as chooser:
            self.menu("Open from disk")
        chooser.value.set_files({"name": name, "mimeType": kind, "buffer": data})
        old.wait_for_element_state("hidden")

    def drop(self, files, target=".react-flow__pane"):
        """`files` has the bytes for each name."""
        transfer = self.page.evaluate_handle(
            """(files) => {
                const transfer = new DataTransfer();
                for (const [name, type, bytes] of files) {
                    transfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
                }
                return transfer;
            }""",
            [[name, mimetypes.guess_type(name)[0], list(data)] for name, data in files.items()],
        )
        event = {"dataTransfer": transfer, "clientX": 300, "clientY": 200}
        self.page.dispatch_event(target, "drop", event)

    @contextmanager
    def holding(self, pattern):
        """The page's request to such an address reaches the server only after the block."""
        held = []
        self.page.route(pattern, lambda route: held.append(route), times=1)
        yield
        while not held:
            self.page.wait_for_timeout(10)
        held[0].continue_()

    def run(self):
        """Presses Run, and waits for the job's end."""
        with self.page.expect_response("**/prompt"):
            self.button("Run").click()
        expect(self.button("Cancel")).to_be_disabled()

    def workflow(self):
        """As downloaded."""
        with self.page.expect_download() as download:
            self.menu("Download")
        return json.loads(download.value.path().read_bytes())


def _point(place):
    if isinstance(place, tuple):
        return place
    box = place.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
