"""From a team file's text to a checked document. This step imports nothing and reads no other file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tasuki.errors import nearest
from tasuki.teamfile.fields import CodeName, MemberName, ModelName, Section
from tasuki.teamfile.problems import MOST_PROBLEMS, Fault, Place, Problem, TeamFileError
from tasuki.teamfile.reading import MAX_SIZE, position, read_tree
from tasuki.teamfile.schemas import is_import_path
from tasuki.teamfile.secrets import pasted_keys
from tasuki.teamfile.spec import MODEL_ACCESS, VERSION, TeamSpec

MEMBER_SECTIONS = ("agents", "remote_agents", "people", "nodes")

_ENDS = ("START", "END")
_TOO_LARGE = Problem(f"The file is over {MAX_SIZE:,} bytes. Split the team into several.")
_EXPECTED = {
    "string_type": "must be text. Put text that holds ': ', or starts with '[' or '{', in quotes",
    "string_pattern_mismatch": "is empty",
    "model_type": "must be a mapping, with a 'key: value' on each line",
    "dict_type": "must be a mapping, with a 'name:' for each entry and no '-'",
    "missing": "is missing",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "int_parsing": "must be a whole number, in digits alone",
    "float_parsing": "must be a number, such as 0.5, with no unit",
}


@dataclass(frozen=True, eq=False)
class Document:
    """A team file that has been read and checked, but not built.

    Attributes:
        file: Its name in errors.
        path: Where it is, or would be. Modules and relative paths are found from its folder.
        spec: Its contents, typed, with each short form of an edge or a tool written out.
    """

    file: str
    path: Path
    spec: TeamSpec = field(repr=False)
    _tree: Any = field(repr=False)

    @property
    def data(self) -> dict[str, Any]:
        """`spec` as plain JSON, with only the keys that are written in the file."""
        return self.spec.model_dump(mode="json", by_alias=True, exclude_unset=True)

    @cached_property
    def members(self) -> dict[str, Place]:
        """Where each agent, person and node is declared."""
        return {name: (section, name) for section in MEMBER_SECTIONS for name in getattr(self.spec, section)}

    @cached_property
    def grants(self) -> frozenset[str]:
        """All that lets the file reach beyond itself: imports, commands, URLs, variables and other files.

        An edit gains no such reach if its grants are among those of the saved file.
        """
        spec = self.spec
        routers = list(filter(None, [spec.router, *(agent.router for agent in spec.agents.values())]))
        files = [spec.store, *(node.team for node in spec.nodes.values())]
        files += [file for router in routers for file in (router.model, router.examples, router.threads)]
        paths = [name for _, name in walk(spec) if isinstance(name, CodeName) and is_import_path(name)]
        reach = {"command", "args", "env", "cwd", "url", "headers", "auth"}
        access = [[getattr(model, key) for key in MODEL_ACCESS] for model in spec.models.values()]
        models: list[str] = [name for _, name in walk(spec) if isinstance(name, ModelName)]
        models += [model.name for model in spec.models.values()]
        return frozenset(
            [
                *(f"import {name}" for name in (*spec.modules, *paths)),
                *(f"open {file}" for file in files if file),
                *(f"connect {s.model_dump(include=reach, exclude_defaults=True)}" for s in spec.mcp.values()),
                *(f"call {agent.url} with {agent.headers}" for agent in spec.remote_agents.values()),
                *(f"read {name}" for name in models if "${" in name),
                *(f"call {parts}" for parts in access if any(parts)),
            ]
        )

    def position(self, *place: str | int) -> tuple[int, int]:
        """The line and column of a value, such as `position("agents", "triage", "handoffs", 0)`."""
        return position(self._tree, place)

    def problem(self, message: str, place: Place) -> Problem:
        return Problem(message, *self.position(*place), place)


def read(path: str | os.PathLike[str]) -> Document:
    """Read and check the team file at `path`, or raise `TeamFileError`."""
    try:
        with Path(path).expanduser().open("rb") as stream:
            data = stream.read(MAX_SIZE + 1)
        if len(data) <= MAX_SIZE:
            return parse(data.decode(json.detect_encoding(data)), path)
        problem = _TOO_LARGE
    except OSError as error:
        problem = Problem(f"The file cannot be read: {error.strerror}.")
    except UnicodeDecodeError as error:
        problem = Problem(
            "This line is not UTF-8. Save the file as UTF-8.", data.count(b"\n", 0, error.start) + 1
        )
    raise TeamFileError(str(path), [problem])


def parse(text: str, path: str | os.PathLike[str] = "team.yaml") -> Document:
    """Check a team file's text as if it were saved at `path`, or raise `TeamFileError`."""
    file = str(path)
    if problems := [_TOO_LARGE] if len(text) > MAX_SIZE else list(pasted_keys(text)):
        raise TeamFileError(file, problems)
    tree = read_tree(text, file)
    spec, faults = _validated(tree)
    if spec:
        document = Document(file, Path(path).expanduser().absolute(), spec, tree)
        faults = list(islice(_wrong_names(document), MOST_PROBLEMS))
        if not faults:
            return document
    raise TeamFileError(file, [Problem(str(f), *position(tree, f.place), f.place) for f in faults])


def _validated(tree: Any) -> tuple[TeamSpec | None, list[Fault]]:
    if not isinstance(tree, dict):
        return None, [
            Fault(f"A team file is a mapping that starts with 'version: {VERSION}', then 'agents:'.")
        ]
    if "version" in tree and tree["version"] not in (str(VERSION), f"{VERSION}.0"):
        return None, [
            Fault(f"This Tasuki reads 'version: {VERSION}' alone. A later one needs an upgrade.", "version")
        ]
    try:
        return TeamSpec.model_validate(tree), []
    except ValidationError as error:
        return None, [_fault(details) for details in error.errors()[:MOST_PROBLEMS]]


def _fault(details: ErrorDetails) -> Fault:
    """Pydantic's finding in the file's terms. It never holds the value, which may be a secret."""
    place, context = details["loc"], details.get("ctx", {})
    if isinstance(cause := context.get("error"), Fault):
        return Fault(str(cause), *place, *cause.place)
    if place == ("version",):
        return Fault(f"The file must give its format's version. Add 'version: {VERSION}' at the top.")
    key = next(step for step in reversed(place) if isinstance(step, str) and step != "[key]")
    expected = _EXPECTED.get(details["type"]) or re.sub("^Input should", "must", details["msg"])
    return Fault(f"{key!r} {expected}.", *place)


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every section and value that is written, with its place."""
    yield place, value
    if isinstance(value, Section):
        value = {"from" if name == "source" else name: item for name, item in value.given().items()}
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(item, (*place, step))


def _wrong_names(document: Document) -> Iterator[Fault]:
    spec, members = document.spec, document.members
    for section in MEMBER_SECTIONS:
        for name in getattr(spec, section):
            if name in _ENDS:
                yield Fault(f"{name} marks an end of the graph. Choose another name.", section, name)
            elif members[name][0] != section:
                yield Fault(f"{name!r} is also under {members[name][0]!r}. Rename one.", section, name)
    for place, name in walk(spec):
        if isinstance(name, MemberName) and name not in members:
            end = [] if place[0] != "edges" else ["START" if place[2] == "from" else "END"]
            if name not in end:
                hint = nearest(name, [*members, *end])
                person = " Declare a person under 'people'." if name.lower() in ("human", "person") else ""
                yield Fault(f"{name!r} is not in the team. {hint}{person}", *place)
        elif isinstance(name, ModelName) and not re.search(r":|\$\{", name) and name not in spec.models:
            hint = nearest(name, spec.models) if spec.models else "For example, 'openai:gpt-5.5'."
            yield Fault(f"The model {name!r} is neither 'provider:name' nor under 'models'. {hint}", *place)
