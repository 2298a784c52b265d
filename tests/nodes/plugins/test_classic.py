import json
import sys

import pytest
from PIL import Image

import nodes as our_nodes
from graph.reading import read_document
from sfumato import JobError, WorkflowError
from tests.drawing import box, drawn
from tests.toys import document, put

PLAIN = ("EmptyImage", {"width": 8, "height": 4, "color": 0xFFFFFF})


def classic(name, required="{}", returns='("INT",)', body="return (1,)", extra="", **groups):
    declared = ", ".join(
        f"{key!r}: {text}" for key, text in {"required": required, **groups}.items()
    )
    return (
        f"class {name}:\n"
        f" RETURN_TYPES, FUNCTION = {returns}, 'go'\n"
        f" INPUT_TYPES = classmethod(lambda cls: {{{declared}}})\n"
        f" def go(self, **given): {body}\n"
        f" {extra}\n"
    )


COUNTER = "self.calls = getattr(self, 'calls', 0) + 1; return (self.calls,)"


def test_import_nodes_means_comfyuis_in_every_file_of_a_pack(bench, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    bench.write("my-pack/library/side_door.py", "from nodes import MAX_RESOLUTION as SIDE")
    bench.write("my-pack/nodes.py", "def later():\n import nodes\n return nodes.MAX_RESOLUTION")
    head = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/library')\n"
    head += "from side_door import SIDE\nfrom .nodes import later\n"
    bench.pack(head + classic("Sides", body="return (SIDE + later(),)"), "my-pack/__init__.py")
    assert bench.values(a=("Sides", {})) == [2 * 16384]
    assert sys.modules["nodes"] is our_nodes
    assert "comfy" not in sys.modules


def test_an_unsupported_name_fails_only_when_called(bench):
    head = "import comfy.sd, comfy.samplers\nfrom comfy_extras.nodes_latent import LatentBatch\n"
    head += "from server import PromptServer\n@PromptServer.instance.routes.get('/x')\n"
    head += "async def x(request: comfy.sd.CLIP | None): ...\n"
    names = "{'name': (comfy.samplers.KSampler.SAMPLERS,)}"
    bench.pack(
        head
        + classic("Loads", body="comfy.sd.load_lora_for_models()")
        + classic("Names", names, "('STRING',)", "return (given['name'],)")
        + classic("Derived").replace("Derived", "Derived(LatentBatch)")
    )
    assert bench.values(a=("Names", {"name": "ddim"})) == ["ddim"]
    with pytest.raises(JobError, match=r"ComfyUI's comfy\.sd\.load_lora_for_models"):
        bench.run(a=("Loads", {}))
    with pytest.raises(WorkflowError, match=r"plugin pack.*nodes_latent\.LatentBatch"):
        bench.run(a=("Derived", {}))


def test_lists_map_flatten_and_arrive_whole(bench):
    value = "{'x': ('INT', {'default': 3})}"
    bench.pack(
        classic("Count", value, body="return ([*range(given['x'])],)", extra="OUTPUT_IS_LIST=[1]")
        + classic("Square", value, body="return [given['x'] ** 2]")
        + classic("Sum", value, body="return (sum(given['x']),)", extra="INPUT_IS_LIST = True")
    )
    squares = {"a": ("Count", {}), "b": ("Square", {"x": "@a.int"})}
    assert bench.values(**squares) == [0, 1, 4]
    assert bench.values(**squares, c=("Sum", {"x": "@b.int"})) == [5]
    assert bench.values(c=("Sum", {"x": 9})) == [9]


def test_a_lazy_input_runs_only_if_asked_for_and_a_blocker_skips_what_follows(bench):
    sides = "{'side': (['a', 'b'],), 'a': ('INT', {'lazy': True}), 'b': ('INT', {'lazy': True})}"
    asks = "def check_lazy_status(self, side, **rest): return [side] * (rest[side] is None)"
    bench.pack(
        "from comfy_execution.graph import ExecutionBlocker\n"
        + classic("Either", sides, body="return (given[given['side']],)", extra=asks)
        + classic("One")
        + classic("Fails", "{'x': ('INT', {'default': 0})}", body="1 / 0")
        + classic("Blocks", body="return (ExecutionBlocker(None),)")
    )
    either = ("Either", {"side": "b", "a": "@bad.int", "b": "@good.int"})
    assert bench.values(bad=("Fails", {}), good=("One", {}), either=either) == [1]
    assert bench.values(a=("Blocks", {}), b=("Fails", {"x": "@a.int"})) == []


@pytest.mark.parametrize(
    ("mark", "calls"), [("True", 1), ("float('nan')", 2), ("1 / 0", 2), ("next(CLOCK)", 2)]
)
def test_is_changed_is_a_fingerprint_and_the_instance_survives(bench, mark, calls):
    changed = f"IS_CHANGED = classmethod(lambda cls, **given: {mark})"
    bench.pack("CLOCK = iter(range(99))\n" + classic("Counts", body=COUNTER, extra=changed))
    bench.run(a=("Counts", {}))
    assert bench.values(a=("Counts", {})) == [calls]


def test_hidden_inputs_arrive_and_an_id_keeps_results_apart(bench):
    hidden = "{'id': 'UNIQUE_ID', 'prompt': 'PROMPT', 'info': 'EXTRA_PNGINFO'}"
    body = "return ((given['id'], given['prompt'][given['id']]['class_type'], given['info']),)"
    bench.pack(classic("Who", returns="('*',)", body=body, hidden=hidden))
    assert bench.values(a=("Who", {})) == [("a", "Who", None)]
    assert bench.values(b=("Who", {})) == [("b", "Who", None)]


def test_validate_inputs_replaces_the_checks_that_it_names(bench):
    inputs = "{'x': ('INT', {'max': 5}), 'y': ('INT', {'max': 5, 'default': 0})}"
    odd = "VALIDATE_INPUTS = classmethod(lambda cls, x: x % 2 == 0 or 'x must be even')"
    typed = "VALIDATE_INPUTS = classmethod(lambda cls, input_types: str(input_types))"
    bench.pack(classic("Even", inputs, extra=odd) + classic("Typed", inputs, extra=typed))
    assert bench.values(a=("Even", {"x": 100})) == [1]
    with pytest.raises(WorkflowError, match="y: 9 is too large"):
        bench.run(a=("Even", {"x": 2, "y": 9}))
    with pytest.raises(WorkflowError, match="x must be even"):
        bench.run(a=("Even", {"x": 1}))
    with pytest.raises(WorkflowError, match=r"^Node 'b' \(Typed\): \{'x': 'IMAGE'\}$"):
        bench.run(a=PLAIN, b=("Typed", {"x": "@a.image"}))


def test_an_editor_file_fills_widgets_and_undeclared_links(bench):
    wildcard = "class Any(str):\n __ne__ = lambda *_: False\n __eq__ = lambda *_: True\n"
    required = "{'wired': ('INT', {'forceInput': True}), 'seed': ('INT', {}), 'n': ([2, 4],)}"
    optional = "{'any': (Any('*'),), 'absent': ('INT', {'default': 3})}"
    source = classic("Echo", required, "(Any('*'),)", "return (given,)", optional=optional)
    bench.pack(wildcard + source + classic("One"))
    for values in ([7, "fixed", 4], [0, 7, "fixed", 4, None]):
        echo = box(2, "Echo", values, {"wired": (1, 0), "any": (1, 0), "extra": (1, 0)})
        flow = read_document(drawn(box(1, "One"), echo), bench.registry)
        (given,) = bench.runner.run(flow, targets=["2"]).values["2.value"]
        assert given == {"wired": 1, "seed": 7, "n": 4, "any": 1, "extra": 1}


def test_latents_are_dicts_and_edits_in_place_spoil_nothing(bench):
    inputs = "{'image': ('IMAGE',), 'latent': ('LATENT',)}"
    body = "given['image'].zero_(); given['latent']['samples'] += 1; return (given['latent'],)"
    bench.pack(classic("Vandal", inputs, "('LATENT',)", body).replace("def go", "async def go"))
    sources = {"a": PLAIN, "b": ("EmptyLatentImage", {})}
    (latent,) = bench.values(**sources, c=("Vandal", {"image": "@a.image", "latent": "@b.latent"}))
    assert latent.samples.min() == 1
    kept = bench.runner.run(document(**sources), targets=list(sources))
    assert kept.ran == []
    assert (kept.values["a.image"][0].min(), kept.values["b.latent"][0].samples.max()) == (1, 0)


def test_a_pack_resizes_and_saves_through_the_host(bench):
    bench.pack(
        """
        import comfy.utils, folder_paths, nodes

        class Doubled(nodes.SaveImage):
            def save_images(self, images, filename_prefix):
                comfy.utils.ProgressBar(1).update(1)
                large = comfy.utils.common_upscale(images.movedim(-1, 1), 16, 8, "area", "disabled")
                saved = super().save_images(large.movedim(1, -1), filename_prefix)
                free = folder_paths.get_save_image_path(filename_prefix, self.output_dir)[2]
                return {**saved, "result": (free,)}

            RETURN_TYPES = ("INT",)
        """
    )
    result = bench.run(a=PLAIN, b=("Doubled", {"images": "@a.image", "filename_prefix": "x/y"}))
    assert result.files == [bench.base / "output" / "x" / "y_00001_.png"]
    assert result.values == {"b.int": [2]}
    with Image.open(result.files[0]) as saved:
        assert (saved.size, json.loads(saved.info["sfumato"])["sfumato"]) == ((16, 8), 1)


@pytest.mark.parametrize(
    ("head", "words"),
    [
        ("", None),
        ("from . import install", "install.py is never run"),
        ("import subprocess; subprocess.run(['echo', 'pip', 'install', 'x'])", "may not install"),
        ("open(__file__.replace('__init__.py', 'config.json'), 'w')", "may not change"),
    ],
)
def test_loading_a_pack_installs_nothing_and_changes_nothing(bench, head, words):
    for script in ("install.py", "prestartup_script.py"):
        bench.write(f"pack/{script}", "open(__file__ + '.ran', 'w').close()")
    bench.write("pack/config.json", "{}")
    bench.write("pack/requirements.txt", "numpy>=1\r\nopencv-python\nno-such-library==2 # why\n")
    bench.pack(f"{head}\n{classic('One')}", "pack/__init__.py")
    put(bench.base, "custom_nodes/ComfyUI-Manager/__init__.py", "raise SystemExit")

    def contents():
        return {path: path.read_bytes() for path in bench.base.rglob("*") if path.is_file()}

    before, reports = contents(), bench.reports()
    assert contents() == before
    assert words in reports["pack"].error if words else reports["pack"].nodes == ["One"]
    assert reports["pack"].warnings[0].endswith("not installed: no-such-library.")
    assert reports["ComfyUI-Manager"].state == "skipped"


def test_a_shown_name_outside_the_folders_is_no_file_of_the_job(bench):
    names = [("a.png", "x"), ("../a.png", ""), ("a.png", str(bench.base))]
    shown = [{"filename": name, "subfolder": folder, "type": "output"} for name, folder in names]
    bench.pack(classic("Shows", body=f"return {{'ui': {{'images': {shown}}}, 'result': (1,)}}"))
    assert bench.run(a=("Shows", {})).files == [bench.base / "output/x/a.png"]
