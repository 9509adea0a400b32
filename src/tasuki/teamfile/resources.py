"""What a team file's names stand for: code, schemas, models, servers and files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tasuki._utils.schema import TypeSchema
from tasuki.completion import ChatModel, Listener, Reply, Request
from tasuki.errors import AuthenticationError, TasukiError, TeamError, nearest
from tasuki.models import Model
from tasuki.teamfile.document import Document
from tasuki.teamfile.fields import CodeName, Computed
from tasuki.teamfile.modules import folder_of, offers_of
from tasuki.teamfile.problems import MOST_PROBLEMS, Fault, Place, Problem, TeamFileError
from tasuki.teamfile.schemas import Expansion, is_import_path
from tasuki.teamfile.secrets import VARIABLE, UnsetVariable, expand
from tasuki.teamfile.spec import MODEL_ACCESS, ModelSpec, OAuthSpec, RemoteAgentSpec, ServerSpec
from tasuki.tools import Toolset

MAX_FALLBACKS = 8


class Resources:
    """Each is made once. `given` holds tools from the program, which come before those of the modules."""

    def __init__(self, document: Document, given: Mapping[str, Any] | None = None) -> None:
        self._document, self._spec = document, document.spec
        self._folder = folder_of(document.path)
        self._models: dict[str, Model] = {}
        self._schemas: dict[str, Any] = {}
        self._rivals: dict[str, tuple[str, str]] = {}
        self.problems: list[Problem] = []
        self.servers: dict[str, Toolset] = {}
        self.offers = self._gather_offers() | dict(given or {})
        self.raise_problems()  # or each name from a missing module would be reported too

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Note an error as a problem at `place` and go on, so that one attempt reports them all."""
        try:
            yield
        except (Fault, TasukiError) as error:
            if len(self.problems) >= MOST_PROBLEMS:  # each costs a search for the nearest name
                self.raise_problems()
            self.problems.append(self._document.problem(str(error), getattr(error, "place", place)))

    def raise_problems(self) -> None:
        if self.problems:
            raise TeamFileError(self._document.file, self.problems)

    def declare(self) -> None:
        """Make all that has a name, so that a fault is found where it is written, used or not."""
        for name in self._spec.schemas:
            with self.at("schemas", name):
                self.schema(name, ("schemas", name))
        for name in self._spec.models:
            with self.at("models", name):
                self.model(name)
        for name, server in self._spec.mcp.items():
            with self.at("mcp", name):
                self.servers[name] = self._server(name, server)
        self.raise_problems()

    def code(self, name: str, *others: str) -> Any:
        """What a name or an import path stands for. `others` are words that would also have been right."""
        if name in self._rivals:
            first, second = self._rivals[name]
            raise TeamError(
                f"Both {first!r} and {second!r} offer {name!r}. Say which, as in '{first}:{name}'."
            )
        if name in self.offers:
            return self.offers[name]
        if is_import_path(name):
            return self._folder.attribute(name)
        known = [*others, *self.offers]
        hint = nearest(name, known) if known else f"List its module there, or write 'module:{name}'."
        raise TeamError(f"Nothing under 'modules' offers {name!r}. {hint}")

    def schema(self, written: Any, place: Place) -> Any:
        """A Python type or a JSON Schema. Plain text is `str`, which needs neither."""
        if isinstance(written, CodeName):
            return self.code(written)
        if isinstance(written, str) and isinstance(self._spec.schemas.get(written), CodeName):
            return self.code(self._spec.schemas[written])
        if (key := repr(written)) not in self._schemas:
            schema = _Shared(Expansion(self._spec.schemas).of(written, place))
            TypeSchema(schema).check("This schema")
            self._schemas[key] = str if schema == {"type": "string"} else schema
        return self._schemas[key]

    def model(self, name: str, depth: int = 0) -> Model:
        if depth > MAX_FALLBACKS:
            raise TeamError(f"These fallbacks form a ring, or a chain of over {MAX_FALLBACKS}. Remove one.")
        if name not in self._models:
            spec = self._spec.models.get(name) or ModelSpec(name=name)
            fallback = [self.model(other, depth + 1) for other in spec.fallback]
            self._models[name] = _model(spec, fallback, self._document.path.parent)
        return self._models[name]

    def location(self, written: str) -> str:
        """A URL as it is, and a path from the file's folder."""
        place = expand(written)
        if "://" in place or place == ":memory:":
            return place
        return str(self._document.path.parent / Path(place).expanduser())

    def _gather_offers(self) -> dict[str, Any]:
        offers: dict[str, Any] = {}
        sources: dict[str, str] = {}
        for index, module in enumerate(self._spec.modules):
            with self.at("modules", index):
                for name, item in offers_of(self._folder.module(module)).items():
                    if offers.setdefault(name, item) is not item:
                        self._rivals[name] = (sources[name], module)
                    sources.setdefault(name, module)
        return {name: item for name, item in offers.items() if name not in self._rivals}

    def remote_access(self, spec: RemoteAgentSpec) -> dict[str, Any]:
        """Return a remote agent's url and headers. A header's variable is read only when it is sent."""
        return {"url": expand(spec.url), "headers": _each(spec.headers, self._server_setting)}

    def _server(self, name: str, spec: ServerSpec) -> Toolset:
        from tasuki.mcp import MCPServer

        if name in self.offers:
            raise TeamError(f"{name!r} names both an MCP server and a Python tool. Rename the server.")
        options = spec.given()
        for key in options.keys() & {"url", "args", "env", "headers"}:
            options[key] = _each(options[key], self._server_setting)
        if spec.auth is not None:
            options["auth"] = self._oauth(spec.auth)
        if spec.command:
            options |= {"command": expand(spec.command), "cwd": self.location(spec.cwd or ".")}
        return MCPServer(name=name, **options)

    def _oauth(self, spec: OAuthSpec) -> Any:
        from tasuki.mcp import OAuth

        options = spec.given()
        for key in options.keys() & {"issuer", "client_id", "client_secret", "user"}:
            options[key] = self._server_setting(options[key])
        if spec.app:
            options["app"] = self.code(spec.app)
        if spec.directory:
            options["directory"] = self.location(spec.directory)
        return OAuth(**options)

    def _server_setting(self, written: str | Computed) -> Any:
        """Return text, or a function that gives it. A variable is read only when the server connects."""
        if not isinstance(written, Computed):
            return partial(expand, written) if VARIABLE.search(written) else written
        function = self.code(written.function)
        if not callable(function):
            raise TeamError(f"{written.function!r} must be a function.")
        return function


class _Shared(dict[str, Any]):
    """A schema that can be a key, so that the team prepares it once however many agents have it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: change(item) for key, item in value.items()}
    return [change(item) for item in value] if isinstance(value, list) else change(value)


def _model(spec: ModelSpec, fallback: list[Model], folder: Path) -> Model:
    settings: dict[str, Any] = spec.given("name", "fallback", *MODEL_ACCESS) | (
        {"price": spec.price.given()} if spec.price else {}
    )
    access = {key: value for key, value in spec.given().items() if key in MODEL_ACCESS}
    name = expand(spec.name)
    provider, _, weights = name.partition(":")
    if provider == "local" and weights.endswith(".gguf") and (folder / weights).is_file():
        name = f"local:{folder / weights}"

    def make() -> Model:
        expanded = {key: _each(value, expand) for key, value in access.items()}
        return Model(name, fallback=fallback, **expanded, **settings)

    with suppress(UnsetVariable):
        return make()
    return _Waiting(make, name, fallback=fallback, **settings)


class _Waiting(Model):
    """A model whose variables are not set yet. Its team can still be checked, drawn and tested."""

    def __init__(self, make: Callable[[], ChatModel], name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._make = make

    @cached_property
    def _ready(self) -> ChatModel:
        try:
            return self._make()
        except UnsetVariable as error:
            raise AuthenticationError(f"{self.name} cannot be called. {error}") from None

    async def complete(self, request: Request, listener: Listener) -> Reply:
        return await self._ready.complete(request, listener)

    async def aclose(self) -> None:
        if "_ready" in vars(self):
            await self._ready.aclose()
