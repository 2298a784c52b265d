"""Whatever the manual names exists: pages, headings, files, commands and options."""

import re
import shlex
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import typer

from nodes import built_in_nodes
from sfumato import catalogue
from sfumato.cli import app, main
from sfumato.folders import examples
from sfumato.reference import page as node_reference
from tests.manual import PAGES, ROOT

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=str)
SOURCE_PATH = re.compile(
    r"(?<![\w/.~-])(?:\.ci|benchmarks|diffusion|docs|executor|graph|nodes|sfumato|tests|web)/[\w/.-]*"
)


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    def is_broken(link):
        target = (page.path.parent / link.path).resolve() if link.path else page.path
        return not target.exists() or (
            link.fragment and link.fragment not in PAGES[target.stem].anchors()
        )

    links = [link for link in map(urlsplit, page.links()) if not link.scheme]
    assert [link.geturl() for link in links if is_broken(link)] == []


def test_every_page_and_picture_is_linked_from_another_page():
    linked = {
        (page.path.parent / path).resolve()
        for page in PAGES.values()
        for link in page.links()
        if (path := urlsplit(link).path)
    }
    assert set(ROOT.glob("docs/**/*.*")) - linked == set()


@each_page
def test_source_files_and_benchmarks_exist(page):
    code = "\n".join(page.code())
    modules = re.findall(r"-m (benchmarks[\w.]*)", code)
    paths = [*SOURCE_PATH.findall(code), *(module.replace(".", "/") for module in modules)]
    assert [p for p in paths if not (ROOT / p).exists() and not (ROOT / f"{p}.py").exists()] == []


@each_page
def test_commands_have_the_options_and_downloads_that_are_named(page, capsys):
    for line in page.code():
        if not (call := re.search(r"(?:^(?:\w+=.*\) )?|-m )sfumato ([a-z].*)", line)):
            continue
        words, command, depth = shlex.split(call[1], comments=True), typer.main.get_command(app), 0
        while words[depth:] and hasattr(command, "commands") and words[depth][0] != "-":
            assert words[depth] in command.commands, line
            command, depth = command.commands[words[depth]], depth + 1
        known = {name for each in command.params for name in each.opts + each.secondary_opts}
        if command.context_settings.get("ignore_unknown_options"):  # It has a parser of its own.
            with suppress(SystemExit):
                main([*words[:depth], "--help"])
            known = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
        assert {word.partition("=")[0] for word in words if word[:2] == "--"} <= known, line
        if words[:2] == ["models", "get"]:
            assert all(catalogue.find(word) for word in words[2:] if word.islower()), line


@each_page
def test_named_examples_exist(page):
    named = re.findall(r"examples?\s+(?:workflow\s+)?`(\w+)(?:\.json)?`", page.text)
    assert set(named) <= examples().keys()


def test_the_node_reference_is_current():
    is_current = PAGES["nodes"].text == node_reference(built_in_nodes()) + "\n"
    assert is_current, "Run `make docs`, and commit docs/nodes.md."
