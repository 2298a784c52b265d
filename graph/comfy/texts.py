"""Text that ComfyUI's editor changes as it sends a workflow, and that its server never does."""

import random
import re
import time
from collections.abc import Callable

DYNAMIC_PROMPTS = {
    "CLIPTextEncode": ("text",),
    "CLIPTextEncodeSDXL": ("text_g", "text_l"),
    "CLIPTextEncodeSDXLRefiner": ("text",),
}

_TOKEN = re.compile(r"\\.|[{|}]|[^\\{|}]+|\\", re.DOTALL)
_PLACEHOLDER = re.compile(r"%([^%]+)%")
_DATE_PART = re.compile("yyyy|yy|MM?|dd?|hh?|mm?|ss?")
_CLOCK = {
    "yyyy": "%year%",
    "MM": "%month%",
    "dd": "%day%",
    "hh": "%hour%",
    "mm": "%minute%",
    "ss": "%second%",
}
_MAX_BRACES = 64


def without_comments(text: str) -> str:
    # After the last "*/" no block can end, and looking for one would take quadratic time.
    head, closer, tail = text.rpartition("*/")
    head = re.sub(r"/\*[\s\S]*?\*/|//.*", "", head + closer + "\0")
    is_in_comment = not head.endswith("\0")
    return head.removesuffix("\0") + re.sub("//.*", "", "//" * is_in_comment + tail)


def pick_alternatives(text: str, chance: random.Random) -> tuple[str, bool]:
    """Each `{a|b}` becomes one of its parts. Also says whether there was any choice."""
    levels: list[list[list[str]]] = [[[]]]
    has_choice = False

    def close() -> None:
        chosen = "".join(chance.choice(levels.pop()))
        levels[-1][-1].append(chosen)

    for token in _TOKEN.findall(text):
        if token == "{" and len(levels) <= _MAX_BRACES:
            levels.append([[]])
        elif token == "|" and len(levels) > 1:
            levels[-1].append([])
            has_choice = True
        elif token == "}" and len(levels) > 1:
            close()
        else:
            levels[-1][-1].append(token[1] if token in (r"\{", r"\|", r"\}") else token)
    while len(levels) > 1:
        close()
    return "".join(levels[0][0]), has_choice


def translate_prefix(prefix: str, refer: Callable[[str, str], str | None]) -> str:
    """`%date:yyyy-MM-dd%` and `%Node.widget%` in our own placeholders, where we have them."""

    def translate(match: re.Match[str]) -> str:
        if match[1].startswith("date:"):
            return _DATE_PART.sub(_date_part, match[1].removeprefix("date:"))
        node, _, widget = match[1].partition(".")
        replacement = refer(node, widget)
        return match[0] if replacement is None else replacement

    return _PLACEHOLDER.sub(translate, prefix)


def _date_part(match: re.Match[str]) -> str:
    now = time.localtime()
    unpadded = dict(zip("Mdhms", map(str, now[1:6]), strict=True))
    return {**_CLOCK, **unpadded, "yy": time.strftime("%y", now)}[match[0]]
