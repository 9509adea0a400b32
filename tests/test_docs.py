"""The manual's examples run, print what they say, and link to pages that exist."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tasuki.testing import StrictProvider, call, transfer

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs").glob("*.md"))


def run_page(page, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    command = [sys.executable, str(ROOT / "tests/run_page.py"), str(page)]
    done = subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, tmp_path, request):
    if page.name == "router.md":
        request.getfixturevalue("router_runs")
    run_page(page, tmp_path)


def test_the_readmes_example_runs_against_a_provider(tmp_path):
    script = [transfer("billing"), call("refund", order="A-1001"), "I have refunded order A-1001."]
    with StrictProvider(script) as provider:
        run_page(ROOT / "README.md", tmp_path, OPENAI_BASE_URL=provider.url(), OPENAI_API_KEY="test")


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("*.md"), ROOT / "examples/README.md"], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    source = ROOT / "src/tasuki"
    folders = (ROOT, source, source / "engine", source / "engine/steps")
    assert paths
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES if f"docs/{page.name}" not in readme] == []


def test_the_api_reference_matches_the_docstrings():
    written = subprocess.run(
        [sys.executable, str(ROOT / "scripts/api_reference.py")], capture_output=True, check=True
    )
    assert written.stdout == (ROOT / "docs/api.md").read_bytes(), "run `make format`"


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}
