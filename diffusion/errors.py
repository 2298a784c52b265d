"""Failures that a user can cure. Their messages say what is wrong and what to do."""


class DiffusionError(ValueError):
    """The inputs cannot give a picture."""


class ModelFileError(DiffusionError):
    """A model file is damaged, unsupported or of the wrong kind."""
