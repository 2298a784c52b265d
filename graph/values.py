"""Checking one number, text or switch against its input."""

import math
import sys
from typing import Any

from graph.ports import Input
from graph.problems import BadValue, brief, suggest

_EXPECTED = {
    "INT": "a whole number",
    "FLOAT": "a number",
    "STRING": "text",
    "BOOLEAN": "true or false",
}


def checked(port: Input, value: Any) -> Any:
    """The value in its normal form, so that 7 and 7.0 share a cache key. Raises `BadValue`."""
    if port.type not in _EXPECTED or port.unchecked:
        return value
    value = _typed(port.type, value)
    if bounds := port.range:
        if bounds.low is not None and value < bounds.low:
            raise BadValue("too_small", f"{brief(value)} is too small. Use {bounds.low} or more.")
        if bounds.high is not None and value > bounds.high:
            raise BadValue("too_large", f"{brief(value)} is too large. Use {bounds.high} or less.")
    if port.choices and value not in (options := list(port.choices())):
        advice = suggest(value, options) or f" Choose from: {', '.join(map(str, options))}."
        raise BadValue("not_a_choice", f"{brief(value)} is not a choice.{advice}")
    return value


def _typed(port_type: str, value: Any) -> Any:
    match port_type, value:
        case ("BOOLEAN", bool()) | ("STRING", str()):
            return value
        case _, bool():
            pass
        case "INT", int():
            return value
        case "INT", float() if math.isfinite(value) and value.is_integer():
            return int(value)
        case "FLOAT", int() | float() if abs(value) <= sys.float_info.max:
            return float(value)
    raise BadValue("wrong_type", f"Expected {_EXPECTED[port_type]}, not {brief(value)}.")
