"""Outputs of the original authors' code, where they lie beside the checkout. Else tests skip."""

import json
import runpy
from pathlib import Path

import pytest
from safetensors import safe_open

FOLDER = Path(__file__).parents[2] / "shared" / "conformance"


def _synth():
    if not FOLDER.is_dir():
        pytest.skip("the conformance references are absent")
    return runpy.run_path(str(FOLDER / "synth.py"))


def weights(name):
    return _synth()["state_dict"](name)


def reference(name):
    """A module's `in.*` and `out.*` tensors, with the inputs that are stored as seeds."""
    noise = _synth()["noise"]
    with safe_open(FOLDER / "modules" / f"{name}.safetensors", "pt") as file:
        seeded = json.loads((file.metadata() or {}).get("noise", "{}"))
        stored = {key: file.get_tensor(key) for key in file.offset_keys()}
    return stored | {key: noise(*arguments) for key, arguments in seeded.items()}


def assert_matches(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()
