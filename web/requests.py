"""Reading requests. A bad one gets a 4xx answer that says what to change."""

import asyncio
from collections.abc import Mapping
from typing import Any, TypeVar

from aiohttp import web

from graph.problems import brief, malformed
from graph.reading import parse_json

MAX_BODY_BYTES = 100 * 2**20
SMALL_BODY_BYTES = 2**16
"""A thread would only slow the work on such a body down."""

Value = TypeVar("Value")


async def read_object(request: web.Request) -> dict[str, Any]:
    if len(body := await request.read()) <= SMALL_BODY_BYTES:
        return parse_object(body)
    return await asyncio.to_thread(parse_object, body)


def parse_object(body: bytes) -> dict[str, Any]:
    """An empty body counts as `{}`."""
    document = parse_json(body or b"{}")
    if not isinstance(document, dict):
        raise malformed(f"Expected a JSON object, not {brief(document)}.")
    return document


def field(fields: Mapping[str, Any], name: str, kind: type[Value]) -> Value | None:
    """An optional field, which must have the right type if it is there."""
    value = fields.get(name)
    if value is None or isinstance(value, kind):
        return value
    raise malformed(f'"{name}" must be of type {kind.__name__}, not {brief(value)}.')


def switch(fields: Mapping[str, Any], name: str) -> bool:
    """The text "false" would count as true, and clear a history."""
    if (value := fields.get(name)) not in (None, True, False):
        raise malformed(f'"{name}" must be true or false, not {brief(value)}.')
    return bool(value)


def ids(fields: Mapping[str, Any], name: str) -> list[str] | None:
    values = field(fields, name, list)
    return None if values is None else [str(value) for value in values]


def whole_number(request: web.Request, name: str, default: int) -> int:
    try:
        return int(request.query.get(name, default))
    except ValueError:
        raise malformed(f'"{name}" must be a whole number.') from None
