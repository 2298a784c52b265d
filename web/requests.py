"""Reading requests. A bad one gets a 4xx answer that says what to change."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from aiohttp import web

from graph.problems import brief, malformed
from graph.reading import parse_json

MAX_BODY_BYTES = 100 * 2**20
SMALL_BODY_BYTES = 2**16

Value = TypeVar("Value")


async def work_on(request: web.Request, function: Callable[[bytes], Value]) -> Value:
    """Work whose cost follows the body's size. A thread would only slow a small one down."""
    body = await request.read()
    if len(body) <= SMALL_BODY_BYTES:
        return function(body)
    return await asyncio.to_thread(function, body)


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


def ids(fields: Mapping[str, Any], name: str) -> list[str] | None:
    values = field(fields, name, list)
    return None if values is None else [str(value) for value in values]


def whole_number(request: web.Request, name: str, default: int) -> int:
    try:
        return int(request.query.get(name, default))
    except ValueError:
        raise malformed(f'"{name}" must be a whole number.') from None
