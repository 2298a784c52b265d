"""Failures that a user can cure. Their messages say what is wrong and what to do."""


class DiffusionError(ValueError):
    """The inputs cannot give a picture."""


class ModelFileError(DiffusionError):
    """A model file is damaged, unsupported or of the wrong kind."""


def nan_error(work: str, suspects: str) -> DiffusionError:
    return DiffusionError(
        f"{work} gave NaN. {suspects} may be damaged; if they work elsewhere, run with "
        "--precision fp32."
    )
