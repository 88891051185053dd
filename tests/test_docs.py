import re

import pytest
from typer.main import get_group

from wcirs_app.cli import app


@pytest.fixture
def pages(pytestconfig):
    return [pytestconfig.rootpath / "README.md", *(pytestconfig.rootpath / "docs").glob("*.md")]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_docs_links_resolve(pages):
    links = [
        (page.parent / (file_name or page.name), anchor)
        for page in pages
        for file_name, anchor in re.findall(
            r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        )
    ]
    assert any(anchor for _, anchor in links)
    assert [path for path, _ in links if not path.exists()] == []
    assert [
        (path, anchor) for path, anchor in links if anchor and anchor not in list_anchors(path)
    ] == []


def iter_command_lines(command, line="wcirs"):
    yield line
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_lines(subcommand, f"{line} {name}")


def test_docs_mention_every_command(pages):
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    lines = list(iter_command_lines(get_group(app)))
    assert "wcirs scan" in lines
    assert [line for line in lines if line not in manual] == []


def iter_option_names(command):
    for parameter in command.params:
        yield from (*parameter.opts, *parameter.secondary_opts)
    for subcommand in getattr(command, "commands", {}).values():
        yield from iter_option_names(subcommand)


def test_command_reference_matches_command_tree(pytestconfig):
    reference = (pytestconfig.rootpath / "docs" / "commands.md").read_text(encoding="utf-8")
    documented_lines = {
        f"wcirs {name} {subcommand}".strip()
        for name, subcommands in re.findall(r"`wcirs ([a-z]+) ?([a-z\\|]*)", reference)
        for subcommand in ("", *subcommands.split("\\|"))
    }
    root = get_group(app)
    assert set(iter_command_lines(root)) - {"wcirs"} == documented_lines
    assert set(re.findall(r"--[a-z][a-z-]*", reference)) <= {"--help", *iter_option_names(root)}
