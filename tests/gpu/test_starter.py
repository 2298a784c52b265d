import pytest

import sfumato
from sfumato.folders import BUNDLED

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def paint(tmp_path_factory):
    def paint(device, precision):
        settings = {"base_directory": tmp_path_factory.mktemp("base"), "precision": precision}
        result = sfumato.run(
            BUNDLED / "starter.json", targets=["decode"], device=device, **settings
        )
        return result.values["decode.image"][0]

    return paint


@pytest.fixture(scope="module")
def reference(paint):
    return paint("cpu", "fp32")


@pytest.mark.parametrize(("precision", "decibels"), [("fp32", 50), ("auto", 37)])
def test_the_starter_paints_the_same_picture_on_a_gpu(paint, reference, precision, decibels):
    error = (paint("cuda", precision) - reference).square().mean()
    assert -10 * error.log10() > decibels
