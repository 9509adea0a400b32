"""The manual and the error messages name only what exists, and the API reference shows no internals."""

import ast
import importlib
import inspect
import re
import typing
from pathlib import Path

import pytest

import tasuki
from tasuki import Agent, Team, testing
from tasuki.testing import FakeContext, ScriptedModel

ROOT = Path(__file__).parent.parent
REFERENCE = (ROOT / "docs/api.md").read_text("utf-8")
OUTSIDE_TYPES = """Any Awaitable Callable Collection False FastAPI Iterable Literal Mapping None PathLike
Pattern Sequence True TypeForm Unpack"""
EXPLAINED_IN_PROSE = "Deps Event Node Observer Output State"


@pytest.fixture(scope="module")
def subjects():
    """What each word stands for when it comes before a dot."""
    team = Team(Agent("agent"), model=ScriptedModel(["Hello."]))
    classes = {name: getattr(tasuki, name) for name in [*tasuki.__all__, *tasuki._LAZY] if name[0].isupper()}
    classes |= {name: getattr(testing, name) for name in testing.__all__}
    values = {"team": team, "threads": team.threads, "ctx": FakeContext(), "result": team.run_sync("Hi.")}
    return classes | values | {"tasuki": tasuki, "Team": team, "Result": values["result"]}


def texts():
    """The code in each page's prose, and every message that the source raises."""
    for page in [*(ROOT / "docs").glob("*.md"), ROOT / "README.md"]:
        prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
        if page.name == "coming-from.md":
            prose = re.sub(r"(?m)^\|[^|]*", "", prose)  # the first column has other frameworks' names
        yield from ((page.name, code) for code in re.findall(r"`([^`]+)`", prose))
    for path in (ROOT / "src/tasuki").rglob("*.py"):
        raised = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Raise)]
        for node in (part for statement in raised for part in ast.walk(statement)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield path.name, node.value


TEXTS = list(texts())


def exists(subject, names):
    """Follow a dotted name for as long as it leads through Tasuki's own modules and `team.threads`."""
    for name in names:
        if inspect.ismodule(subject) and not hasattr(subject, name):
            try:
                importlib.import_module(f"{subject.__name__}.{name}")
            except ModuleNotFoundError:
                return False
        if name not in dir(subject) and not hasattr(subject, name):
            return any(name in inspect.get_annotations(base) for base in getattr(subject, "__mro__", ()))
        if not inspect.ismodule(subject) and name != "threads":
            break
        subject = getattr(subject, name)
    return True


def keywords(function):
    """The keywords that it takes, or None if it takes any."""
    parameters = inspect.signature(function).parameters.values()
    rest = next((p for p in parameters if p.kind is p.VAR_KEYWORD), None)
    if rest is None:
        return {p.name for p in parameters}
    if not (options := re.match(r"Unpack\[(\w+)", str(rest.annotation))):
        return None
    owner = function.__init__ if isinstance(function, type) else function
    return {p.name for p in parameters} | set(owner.__globals__[options[1]].__annotations__)


def test_a_method_of_the_wrong_object_is_noticed(subjects):
    assert exists(subjects["team"], ["threads", "cancel"])
    assert not exists(subjects["team"], ["cancel"])


def test_every_dotted_name_exists(subjects):
    not_python = re.compile(r"\.(py|md|ya?ml|db|jsonl?|html)\b")
    missing = []
    for source, text in TEXTS:
        for dotted in re.findall(r"(?<![\w./-])\w+(?:\.[a-z_A-Z]\w*)+", text):
            first, *names = dotted.split(".")
            is_attribute = source in ("tracing.md", "architecture.md") and first in ("tasuki", "result")
            if first in subjects and not is_attribute and not not_python.search(dotted):
                missing += [] if exists(subjects[first], names) else [f"{source}: {dotted}"]
    assert missing == []


def test_every_keyword_exists(subjects):
    team = subjects["team"]
    functions = {name: getattr(tasuki, name) for name in [*tasuki.__all__, *tasuki._LAZY]}
    functions |= {"run": team.run, "resume": team.resume, "as_tool": Agent("a").as_tool}
    missing = []
    for source, text in TEXTS:
        for name, arguments in re.findall(r"(?<![\w-])(\w+)\(([^()]*)", text):
            named = set(re.findall(r"(\w+)=(?!=)", arguments))
            if named and name in functions and not typing.get_origin(functions[name]):
                unknown = named - (keywords(functions[name]) or named)
                missing += [f"{source}: {name}({keyword}=)" for keyword in unknown]
    assert missing == []


def test_the_reference_explains_every_type_that_it_shows():
    signatures = re.sub(r"'[^']*'", "", " ".join(re.findall(r"```pyi\n(.*?)```", REFERENCE, re.DOTALL)))
    used = set(re.findall(r"(?<![\w.])_?[A-Z]\w+", signatures))
    explained = re.findall(r"^### (\w+)|^(\w+) = ", REFERENCE, re.MULTILINE)
    known = {*sum(explained, ()), *OUTSIDE_TYPES.split(), *EXPLAINED_IN_PROSE.split()}
    assert used - known == set(), "list it in scripts/api_reference.py, or mark what uses it as internal"


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("*.md")), ids=lambda page: page.name)
def test_pages_for_users_avoid_the_engines_own_words(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    found = re.findall(r"\b(?:debts?|owe[sd]|slips?|mend(?:s|ed)?|child frames?)\b", prose)
    assert page.name == "architecture.md" or found == []
