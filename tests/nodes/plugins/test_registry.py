import runpy
import shutil
import sys
import threading
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from nodes.plugins import registry
from sfumato import JobError, WorkflowError
from sfumato.cli import app
from tests import tiny
from tests.toys import document, put

ROOT = Path(__file__).parents[3]
PLAIN = ("EmptyImage", {"width": 8, "height": 8, "color": 0xFFFFFF})


def number(name, expression="1", head=""):
    return f"from sfumato import node\n{head}\n@node\ndef {name}() -> int:\n return {expression}\n"


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("image[0]", r"image must be .* \[batch, height, width, channels\], not .* \[8, 8, 3\]"),
        ("image.byte()", "not torch.uint8"),
        ("image.numpy()", "not a ndarray"),
        ("None", "not None"),
        ("image.glow()", r"AttributeError: .* \(mine.py, line 4\)"),
    ],
)
def test_a_plugins_mistake_is_its_own_and_saves_nothing(bench, result, words):
    head = "from sfumato import Image, node\n@node\ndef mine(image: Image) -> Image:"
    bench.write("mine.py", f"{head}\n return {result}")
    mine, save = ("Mine", {"image": "@a.image"}), ("SaveImage", {"images": "@b.image"})
    with pytest.raises(JobError, match=f"Node 'b'.*{words}"):
        bench.run(a=PLAIN, b=mine, c=save)
    assert not list(bench.base.rglob("*.png"))


def test_a_mask_may_be_none_if_its_type_says_so(bench):
    bench.write("mine.py", "from sfumato import Mask, node\n@node\ndef mine() -> Mask | None: ...")
    assert bench.values(a=("Mine", {})) == [None]


def test_any_import_of_sfumato_makes_a_plugin_ours(bench):
    bench.write("joint.py", "import math, sfumato\n@sfumato.node\ndef one() -> int: return 1")
    bench.write("plain.py", "def two() -> int: return 2")
    reports = bench.reports()
    assert reports["joint"].nodes == ["One"]
    assert "neither imports sfumato" in reports["plain"].warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lacking_libraries_are_named(bench, encoding):
    lines = "-e .\n\n gone; python_version > '3'\nold; python_version < '3'\nnumpy\nlost==1 # x"
    bench.write("mine/__init__.py", number("one"))
    (bench.base / "custom_nodes/mine/requirements.txt").write_text(lines, encoding, newline="\r\n")
    assert bench.reports()["mine"].warnings[0].endswith("not installed: gone, lost.")


def test_a_misplaced_or_missaved_file_is_explained(bench):
    bench.write("unzipped/pack/__init__.py", number("one"))
    bench.write("pair/__init__.py", "import helper")
    bench.write("pair/helper.py", "")
    bench.write("weights/model.pth", "")
    (bench.base / "custom_nodes/wide.py").write_text(number("two"), "utf-16")
    reports = bench.reports()
    assert "no __init__.py" in reports["unzipped"].error
    assert "from . import" in reports["pair"].error
    assert "Save it as UTF-8" in reports["wide"].error
    assert "weights" not in reports


def test_a_folder_of_helpers_does_not_hide_the_plugin_of_its_name(bench):
    bench.write("fade/tool.py", "")
    bench.write("fade.py", number("one"))
    assert bench.values(a=("One", {})) == [1]


def test_a_beginners_slips_are_named(bench):
    bench.write("sound.py", number("one"))
    bench.write("bare.py", number("two").replace("@node", ""))
    bench.write("pair.py", number("three").replace("-> int", "-> tuple[int, int]"))
    reports = bench.reports()
    assert bench.registry["One"].category == "sound"
    assert reports["bare"].warnings == ["It has no function under @node."]
    assert "NamedTuple" in reports["pair"].error
    with pytest.raises(WorkflowError, match=r"did not load: pair\. Did you mean 'KSampler'"):
        bench.run(a=("KSamplr", {}))
    with pytest.raises(WorkflowError, match=r"ComfyUI's name.*'CLIPEncode'"):
        bench.run(a=("CLIPTextEncode", {}))


def test_an_edit_reloads_one_plugin_and_spoils_only_its_results(bench):
    bench.write("first/__init__.py", number("one", "VALUE", "from .helper import VALUE"))
    bench.write("first/helper.py", "VALUE = 1")
    bench.write("second.py", number("two", "2"))
    nodes = {"a": ("One", {}), "b": ("Two", {})}

    def run():
        return bench.runner.run(document(**nodes), targets=["a", "b"])

    assert run().values == {"a.int": [1], "b.int": [2]}
    assert run().ran == []
    bench.write("first/helper.py", "VALUE = 7")
    result = run()
    assert (result.values["a.int"], result.ran) == ([7], ["a"])
    bench.write("first/helper.py", "VALUE =")
    with pytest.raises(WorkflowError, match=r"plugin first, which did not load\. SyntaxError"):
        run()
    bench.write("first/helper.py", "VALUE = 8")
    assert run().values["a.int"] == [8]
    assert not list(bench.base.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("import no_such_library.part", "needs the library no_such_library"),
        ("raise SystemExit('bye')", "SystemExit: bye (broken.py, line 2)"),
    ],
)
def test_a_broken_plugin_harms_no_other_and_is_named(bench, head, cause):
    bench.write("broken.py", number("soft_glow", head=head))
    bench.write("sound.py", number("one"))
    bench.write("off.disabled/__init__.py", "raise SystemExit")
    assert bench.values(a=("One", {})) == [1]
    with pytest.raises(WorkflowError, match="in the plugin broken") as refusal:
        bench.run(a=("SoftGlow", {}))
    assert cause in str(refusal.value)
    assert {name: each.state for name, each in bench.reports().items()} == {
        "broken": "failed",
        "sound": "loaded",
    }


def test_a_plugin_that_hangs_delays_neither_the_start_nor_other_nodes(bench, monkeypatch):
    monkeypatch.setattr(registry, "TURN_SECONDS", 0.05)
    monkeypatch.setitem(sys.modules, "gate", gate := threading.Event())
    bench.write("hung.py", number("late", head="import gate; gate.wait()"))
    bench.write("sound.py", number("one"))
    try:
        bench.registry.prepare()
        assert bench.values(a=("One", {})) == [1]
        assert [each.state for each in bench.registry.reports()] == ["loading", "loaded"]
    finally:
        gate.set()
    assert bench.values(a=("Late", {})) == [1]


def test_built_in_nodes_load_no_plugin_and_cannot_be_replaced(bench):
    bench.write("rival.py", number("empty_image"))
    assert bench.values(a=PLAIN)[0].shape == (1, 8, 8, 3)
    assert bench.registry.reports() == []
    assert "EmptyImage" in bench.reports()["rival"].warnings[0]
    assert bench.values(a=PLAIN)[0].shape == (1, 8, 8, 3)


def test_an_entry_point_names_a_plugin(bench, monkeypatch):
    site = bench.base / "site"
    put(site, "glow-1.dist-info/METADATA", "Name: glow\nVersion: 1\n")
    put(site, "glow-1.dist-info/entry_points.txt", "[sfumato.plugins]\nglow = glow_nodes\n")
    put(site, "glow_nodes/__init__.py", number("one"))
    monkeypatch.syspath_prepend(site)
    assert bench.values(a=("One", {})) == [1]
    put(site, "glow_nodes/__init__.py", number("one", "2"))
    assert bench.values(a=("One", {})) == [2]


def test_an_edit_in_place_cannot_spoil_the_cache(bench):
    bench.write(
        "vandal.py",
        """
        from sfumato import Image, Latent, Lazy, node

        @node
        def vandal(image: Image, late: Lazy[Image], latents: list[Latent]) -> int:
            late().zero_(), image.zero_(), latents[0].samples.add_(1)
            return 0
        """,
    )
    sources = {"plain": PLAIN, "empty": ("EmptyLatentImage", {})}
    links = {"image": "@plain.image", "late": "@plain.image", "latents": "@empty.latent"}
    bench.run(**sources, vandal=("Vandal", links))
    result = bench.runner.run(document(**sources), targets=list(sources))
    assert result.ran == []
    assert result.values["plain.image"][0].min() == 1
    assert result.values["empty.latent"][0].samples.max() == 0


def test_a_new_plugin_passes_its_test_and_runs(bench):
    arguments = ["nodes", "new", "soft-glow", "--base-directory", str(bench.base)]
    _, test = CliRunner().invoke(app, arguments).stdout.splitlines()
    black = ("EmptyImage", {"width": 1, "height": 1})
    assert bench.values(a=black, b=("SoftGlow", {"image": "@a.image"}))[0].mean() == 0.5
    names = runpy.run_path(test, run_name="sfumato_plugin_soft_glow.test")
    names["test_black_fades_by_the_amount"]()
    assert "exists already" in str(CliRunner().invoke(app, arguments).exception)
    assert "SoftGlow " in CliRunner().invoke(app, ["nodes", *arguments[-2:]]).stdout


def test_the_worked_example_adds_a_port_type_an_annotator_and_a_sampler(bench):
    shutil.copytree(ROOT / "custom_nodes" / "vignette", bench.base / "custom_nodes" / "vignette")
    nodes = {
        "plain": PLAIN,
        "falloff": ("VignetteFalloff", {"start": 0.5}),
        "dark": ("Vignette", {"image": "@plain.image", "amount": 1, "falloff": "@falloff.falloff"}),
        "kind": ("ShadowsAnnotator", {}),
    }
    annotator = ("Annotator", {"image": "@dark.image", "custom": "@kind.annotator_kind"})
    (hint,) = bench.values(**nodes, hint=annotator)
    assert hint[0, ..., 0].nonzero().tolist() == [[0, 0], [0, 7], [7, 0], [7, 7]]

    tiny.checkpoint(bench.base / "models" / "checkpoints" / "tiny.safetensors")
    nodes = {
        "tiny": ("LoadCheckpoint", {"ckpt_name": "tiny.safetensors"}),
        "text": ("CLIPEncode", {"text": "a", "clip": "@tiny.clip"}),
        "empty": ("EmptyLatentImage", {"width": 64, "height": 64}),
        "own": ("PlainEuler", {}),
    }
    inputs = {"model": "@tiny.model", "latent_image": "@empty.latent", "steps": 2}
    inputs |= dict.fromkeys(["positive", "negative"], "@text.conditioning")
    (built_in,) = bench.values(**nodes, out=("KSampler", {**inputs, "sampler_name": "euler"}))
    linked = {**inputs, "sampler_name": "heun", "sampler": "@own.sampler"}
    (own,) = bench.values(**nodes, out=("KSampler", linked))
    torch.testing.assert_close(own.samples, built_in.samples, atol=1e-3, rtol=1e-3)
