"""Rules of the layout that import-linter cannot state."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import tasuki

SOURCE = Path(tasuki.__file__).parent


def test_no_modules_import_each_other_in_a_circle():
    """That includes imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("tasuki", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def files_that_use(attribute, folder=SOURCE):
    found = set()
    for path in folder.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        if any(isinstance(node, ast.Attribute) and node.attr == attribute for node in nodes):
            found.add(path.relative_to(SOURCE).as_posix())
    return found


def test_no_step_reads_the_conversation_without_a_members_restrictions():
    users = files_that_use("transcript", SOURCE / "engine") | files_that_use("everything")
    assert {name for name in users if not name.startswith("engine/history/")} == {
        "engine/journal/format1.py",
        "engine/results.py",
        "tracing/hidden_messages.py",
    }


def test_the_server_uses_only_public_names():
    assert (
        files_that_use("compiled", SOURCE / "server") | files_that_use("journals", SOURCE / "server") == set()
    )
