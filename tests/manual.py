"""The manual's pages, parsed."""

import re
from collections import Counter
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text(encoding="utf-8")
        self.tokens = MarkdownIt("commonmark").enable("table").parse(self.text)
        self.spans = [span for token in self.tokens for span in token.children or ()]

    def __str__(self):
        return self.path.name

    def blocks(self, language):
        return [each.content for each in self.tokens if each.info == language]

    def code(self):
        """What stands between backticks, and each line of a shell or indented block."""
        indented = [each.content for each in self.tokens if each.type == "code_block"]
        lines = "".join(self.blocks("sh") + indented).replace("\\\n", " ").splitlines()
        return [span.content for span in self.spans if span.type == "code_inline"] + lines

    def links(self):
        targets = (span.attrs.get("href") or span.attrs.get("src") for span in self.spans)
        return list(filter(None, targets))

    def anchors(self):
        """As GitHub makes them from the headings."""
        slugs = Counter(
            re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-")
            for opening, title in zip(self.tokens, self.tokens[1:], strict=False)
            if opening.type == "heading_open"
        )
        repeats = {f"{slug}-{n}" for slug, count in slugs.items() for n in range(1, count)}
        return slugs.keys() | repeats


PAGES = {path.stem: Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
