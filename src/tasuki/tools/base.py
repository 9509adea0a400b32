"""Functions that a model can call."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from functools import cached_property, partial, reduce, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, Unpack

from typing_extensions import ParamSpec, TypeVar

from tasuki._utils.callbacks import required_arguments
from tasuki._utils.names import LEGAL_NAME, tool_name
from tasuki._utils.schema import Schema, TypeSchema, to_json, well_formed
from tasuki.approvals import Answer, Approve, Deadline, Reject, check_deadline
from tasuki.completion import ToolSpec
from tasuki.context import Context
from tasuki.errors import TeamError, nearest
from tasuki.tools.annotations import defining_function, local_types
from tasuki.tools.scalar_arguments import schema_of_arguments
from tasuki.tools.signatures import Signature, innermost

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any, covariant=True)
Deps = TypeVar("Deps", default=Any, contravariant=True)

Approval = bool | Callable[..., bool | Awaitable[bool]]
"""Whether a person must approve: always, never, or by a function of `(arguments)` or `(ctx, arguments)`."""


Condition = Callable[[Context], bool | Awaitable[bool]]
"""Whether a tool is offered at this step."""


class ToolOptions(TypedDict, total=False):
    """The options of a `Tool`.

    Attributes:
        name: Defaults to the function's name.
        description: Defaults to its docstring, whose `Args` section describes the parameters.
        schema: A JSON Schema to use in place of the signature. The function then takes keyword arguments.
        approval: Whether a person must approve the call: `True`, or a predicate on its arguments.
        deadline: How long that person has, and what is decided if they take longer.
        background: Tell the model at once that the call has started, and give it the result when it comes.
        idempotent: Whether it is safe to run again when nobody knows if it took effect.
        timeout: Seconds after which the model is told that the call may or may not have run.
        when: A predicate on `Context`. The tool is offered, and can run, only while it is true.
        instructions: Added to the agent's while the tool is offered, once however many tools have them.
    """

    name: str | None
    description: str | None
    schema: Schema | None
    approval: Approval
    deadline: Deadline | None
    background: bool
    idempotent: bool
    timeout: float | None
    when: Condition | None
    instructions: str


class Tool(Generic[P, R, Deps]):
    """An effect whose start and result are recorded. It stays callable, like the function it wraps.

    `function` is any callable, sync or async, or a generator. `ToolOptions` describes the rest.
    """

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        source = innermost(function)
        if not (callable(source) or isinstance(source, classmethod)):
            raise TeamError(f"A tool must be a function, which {function!r} is not.")
        if isinstance(source, Tool):  # a partial of a tool that needs approval still needs it
            options = source._options | options
        _check_options(options)
        update_wrapper(self, source, updated=())
        known_types = function._local_types if isinstance(function, Tool) else {}
        function = function.function if isinstance(function, Tool) else function
        self.__wrapped__ = function
        self.function: Callable[..., R] = function
        name = options.get("name")
        self.name = (
            checked_name(name) if name else tool_name(getattr(source, "__name__", type(source).__name__))
        )
        self.approval = options.get("approval", False)
        self.deadline = options.get("deadline")
        check_deadline(self.deadline, f"The tool {self.name!r}", Approve, Reject, Answer, waits=self.approval)
        self.background = options.get("background", False)
        self.idempotent = options.get("idempotent", False)
        self.timeout = options.get("timeout")
        self.when = options.get("when")
        self.instructions = options.get("instructions", "")
        self._options: ToolOptions = options | ToolOptions(name=self.name)
        self._local_types: dict[str, Any] = known_types | local_types(function)

    if TYPE_CHECKING:
        __sizeof__: None  # type: ignore[assignment]  # see `PlainFunction`

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name})"

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R, Deps]:
        """Bind the function when the tool is a method, a class method or a static method."""
        bind = getattr(type(self.function), "__get__", None)
        bound = bind(self.function, instance, owner) if bind else self.function
        return self if bound is self.function else self.replace(bound)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is immutable, like the function

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Pickle finds a function by its name, which `@tool` has given to a tool.
        path = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        named: Any = reduce(lambda owner, name: getattr(owner, name, None), path.split("."), module)
        if named is self:
            return path
        if isinstance(named, Tool) and named.function is self.function:
            return partial(Tool.replace, **self._options), (named,)
        return partial(Tool, **self._options), (self.function,)

    def replace(self, function: Callable[..., Any] | None = None, **changes: Unpack[ToolOptions]) -> Tool:
        """Return a copy with another function or other options."""
        copy = Tool(function or self.function, **(self._options | changes))
        copy._local_types = self._local_types | copy._local_types
        return copy

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function, self.name, self._local_types)

    @cached_property
    def is_async(self) -> bool:
        """True if calling it cannot block, so that it needs no thread."""
        return inspect.iscoroutinefunction(self.function) or inspect.isasyncgenfunction(self.function)

    @cached_property
    def is_generator(self) -> bool:
        """True if it is written with `yield`."""
        source = defining_function(self.function)
        return inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source)

    @cached_property
    def _arguments(self) -> TypeSchema:
        given = self._options.get("schema")
        if given is None:
            arguments = schema_of_arguments(self.signature.arguments_type())
        else:
            arguments = TypeSchema({"type": "object", **given})
        arguments.check(f"The arguments of tool {self.name!r}")
        if arguments.wrapped:
            raise TeamError(
                f"The schema of tool {self.name!r} must describe an object, with a field for each argument."
            )
        if given is None:
            self.signature.document(arguments.schema)
        return arguments

    @property
    def description(self) -> str:
        if (given := self._options.get("description")) is not None:
            return given
        return self.signature.description if self._options.get("schema") is None else self.signature.docstring

    @property
    def schema(self) -> Schema:
        return self.spec.parameters

    @cached_property
    def spec(self) -> ToolSpec:
        """The name, description and schema that a model is given."""
        parameters = {key: value for key, value in self._arguments.schema.items() if key != "title"}
        return ToolSpec(self.name, well_formed(self.description), parameters)

    def parse(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a call's arguments as the function takes them, and as plain JSON.

        People and predicates judge the second, so "500" is 500 to them, as it is to the function.

        Raises:
            SchemaValidationError: They do not fit.
        """
        loaded, _ = self._arguments.load_leniently(arguments)
        has_signature = self._options.get("schema") is None
        return loaded, to_json(self.signature.with_defaults(loaded) if has_signature else loaded)


def _check_options(options: ToolOptions) -> None:
    for unknown in options.keys() - ToolOptions.__optional_keys__:
        raise TeamError(
            f"A tool has no option {unknown!r}. {nearest(unknown, ToolOptions.__optional_keys__)}"
        )
    check_condition(options.get("when"))
    timeout = options.get("timeout")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise TeamError(f"A tool's timeout must be a number of seconds above 0, not {timeout!r}.")


def check_condition(when: object) -> None:
    if when is not None and not (callable(when) and required_arguments(when) <= 1):
        raise TeamError(f"when={when!r} must be a function of one argument, the Context.")


def checked_name(name: str) -> str:
    """Return a tool name that the programmer chose, or raise if a provider would refuse it."""
    if not LEGAL_NAME.fullmatch(name):
        raise TeamError(
            f"{name!r} cannot be a tool's name. Use up to 64 letters, digits, '_' and '-', "
            f"starting with a letter, such as {tool_name(name)!r}."
        )
    return name
