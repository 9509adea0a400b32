"""Functions that a model can call."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial, update_wrapper
from typing import Any, Generic, TypedDict, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki._utils.names import LEGAL_NAME, tool_name
from tasuki._utils.schema import Schema, TypeSchema, to_json
from tasuki.completion import ToolSpec
from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.tools.signatures import Signature, innermost

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)

Approval = bool | Callable[..., bool | Awaitable[bool]]
"""Whether a person must approve: always, never, or by a function of `(arguments)` or `(ctx, arguments)`."""


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    schema: Schema | None
    approval: Approval
    idempotent: bool
    timeout: float | None


class Tool(Generic[P, R]):
    """An effect whose start and result are recorded. It stays callable, like the function it wraps.

    Args:
        function: Sync or async. A sync one runs in a worker thread.
        name: Defaults to the function's name.
        description: Defaults to its docstring, whose `Args` section describes the parameters.
        schema: A JSON Schema to use in place of the signature. The function then takes keyword arguments.
        approval: Whether a person must approve the call: `True`, or a predicate on its arguments.
        idempotent: Whether it is safe to run again when nobody knows if it took effect.
        timeout: Seconds after which the model is told that the call may or may not have run.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        schema: Schema | None = None,
        approval: Approval = False,
        idempotent: bool = False,
        timeout: float | None = None,
    ) -> None:
        source = innermost(function)
        if not callable(source) or inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
            raise TeamError(f"A tool must be a function that returns its result, which {function!r} is not.")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise TeamError(f"A tool's timeout must be a number of seconds above 0, not {timeout!r}.")
        update_wrapper(self, source, updated=())
        self.function: Callable[..., R] = function
        own_name = getattr(source, "__name__", type(source).__name__)
        self.name = checked_name(name) if name else tool_name(own_name)
        self.approval, self.idempotent, self.timeout = approval, idempotent, timeout
        self._description, self._schema = description, schema

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name})"

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """Bind `self` when the tool is a method."""
        return self if instance is None else self.replace(partial(self.function, instance))

    def replace(self, function: Callable[..., Any] | None = None, **changes: Unpack[ToolOptions]) -> Tool:
        """A copy with another function or other options."""
        options: ToolOptions = {
            "name": self.name,
            "description": self._description,
            "schema": self._schema,
            "approval": self.approval,
            "idempotent": self.idempotent,
            "timeout": self.timeout,
        }
        return Tool(function or self.function, **(options | changes))

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.function, self.name)

    @cached_property
    def shape(self) -> TypeSchema:
        """The shape of its arguments."""
        shape = TypeSchema(
            self._signature.arguments_type() if self._schema is None else {"type": "object", **self._schema}
        )
        shape.check(f"The arguments of tool {self.name!r}")
        if shape.wrapped:
            raise TeamError(
                f"The schema of tool {self.name!r} must describe an object, with a field for each argument."
            )
        return shape

    @property
    def description(self) -> str:
        return self._signature.description if self._description is None else self._description

    @property
    def schema(self) -> Schema:
        return self.spec.parameters

    @cached_property
    def spec(self) -> ToolSpec:
        """What a model is told of it."""
        parameters = {key: value for key, value in self.shape.schema.items() if key != "title"}
        return ToolSpec(self.name, self.description, parameters)

    def parse(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """A call's arguments as the function takes them and as plain JSON, or `SchemaValidationError`.

        People and predicates judge the second, so "500" is 500 to them, as it is to the function.
        """
        loaded = self.shape.load(arguments)
        defaults = self._signature.defaults if self._schema is None else {}
        return loaded, to_json(defaults | loaded)

    def invoke(self, arguments: dict[str, Any], ctx: Context) -> Awaitable[Any]:
        """Call it with arguments that `parse` has loaded."""
        if self._signature.context:
            arguments = {**arguments, self._signature.context: ctx}
        return run_in_thread_if_sync(self.function, **arguments)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a `Tool` of a function, as `@tool` or `@tool(approval=True)`."""
    return partial(Tool, **options) if function is None else Tool(function, **options)


class Toolset(ABC):
    """Tools that are known only at run time, such as a server's. `name` stands for it in errors."""

    name: str

    @abstractmethod
    async def tools(self) -> Sequence[Tool]:
        """The tools on offer now. It is asked at every step, so keep the objects while they are unchanged."""

    @abstractmethod
    async def aclose(self) -> None:
        """Let go of connections. The team calls this when it closes."""


def checked_name(name: str) -> str:
    """A tool name that the programmer chose, or an error if a provider would refuse it."""
    if not LEGAL_NAME.fullmatch(name):
        raise TeamError(
            f"{name!r} cannot be a tool's name. Use up to 64 letters, digits, '_' and '-', "
            f"starting with a letter, such as {tool_name(name)!r}."
        )
    return name
