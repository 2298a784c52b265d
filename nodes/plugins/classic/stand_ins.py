"""Modules in which any name can be imported, so that one missing name does not lose a pack."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NoReturn


class Unsupported(type):
    """A name that we lack. It can be looked into, subclassed or annotated with, but not called."""

    host_name: str

    def __getattr__(cls, name: str) -> "Unsupported":
        if name.startswith("__"):
            raise AttributeError(name)
        return unsupported(f"{cls.host_name}.{name}")

    def __call__(cls, *arguments: object, **keywords: object) -> NoReturn:
        raise ValueError(
            f"It uses ComfyUI's {cls.host_name}, which Sfumato does not have. Packs work here on "
            "pictures, masks, latents, text and numbers, and not on models or samplers."
        )

    def __getitem__(cls, key: object) -> "Unsupported":
        return cls

    def __iter__(cls) -> NoReturn:
        cls()
        raise AssertionError


def unsupported(name: str, **known: object) -> Unsupported:
    return Unsupported(name.rpartition(".")[2], (), {"host_name": name, **known})


class StandIn(ModuleType):
    def __init__(self, name: str, known: object) -> None:
        """`known` is a mapping of names, or an object whose public attributes are meant."""
        super().__init__(name)
        if not isinstance(known, Mapping):
            known = {key: getattr(known, key) for key in dir(known) if not key.startswith("_")}
        vars(self).update(known)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return unsupported(f"{self.__name__}.{name}")
