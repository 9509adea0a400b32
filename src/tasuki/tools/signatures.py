"""What a function's signature and docstring tell a model."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import Annotated, Any, NotRequired, get_args, get_origin, get_type_hints

from typing_extensions import TypedDict

from tasuki.context import Context
from tasuki.errors import TeamError


class Signature:
    """A function's description, the parameter that takes the `Context`, and the others."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        source = innermost(function)
        self._hints = self._resolve_hints(source if inspect.isroutine(source) else type(source).__call__)
        self.description, self._notes = _read_docstring(inspect.getdoc(source) or "")
        # What a partial has fixed may be a secret or a permission, so the model is not offered it.
        fixed = function.keywords if isinstance(function, partial) else {}
        self._parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in fixed]
        self.context = next((p.name for p in self._parameters if self._is_context(p)), None)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The plain defaults. Any other may be a live object, which no journal should hold."""
        plain = (str, int, float, bool, type(None))
        return {
            p.name: p.default for p in self._parameters if type(p.default) in plain and p.name != self.context
        }

    @property
    def returns(self) -> Any:
        return self._hints.get("return")

    def arguments_type(self) -> Any:
        """A TypedDict of what a model must supply. Unlike a model class, it allows any field name."""
        offered = [p for p in self._parameters if p.name != self.context]
        if odd := next((p for p in offered if p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL)), None):
            raise TeamError(f"Tool {self._name!r}: a model passes arguments by name, so '{odd}' cannot work.")
        fields = {p.name: self._field(p) for p in offered if p.kind is not p.VAR_KEYWORD}
        typed_dict: Any = TypedDict
        arguments = typed_dict(self._name, fields)
        arguments.__pydantic_config__ = {"extra": "forbid" if len(fields) == len(offered) else "allow"}
        return arguments

    def _field(self, parameter: inspect.Parameter) -> Any:
        from pydantic.fields import Field, FieldInfo

        hint = self._hints.get(parameter.name, Any)
        if note := self._notes.get(parameter.name):
            hint = Annotated[hint, Field(description=note)]
        if isinstance(parameter.default, FieldInfo):
            return Annotated[hint, parameter.default]
        return hint if parameter.default is parameter.empty else NotRequired[hint]

    def _is_context(self, parameter: inspect.Parameter) -> bool:
        if parameter.name not in self._hints:
            return parameter.name == "ctx"
        hint = self._hints[parameter.name]
        return any(Context in (option, get_origin(option)) for option in (hint, *get_args(hint)))

    def _resolve_hints(self, function: Any) -> dict[str, Any]:
        module = getattr(inspect.unwrap(function), "__globals__", {})
        try:
            return get_type_hints(function, {"Context": Context, **module}, include_extras=True)
        except NameError as error:
            raise TeamError(
                f"An annotation of {self._name!r} cannot be resolved: {error}. "
                "Define or import that name at the top level of the function's module."
            ) from error


def innermost(function: Callable[..., Any]) -> Any:
    return function.func if isinstance(function, partial) else function


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    if "\n" not in text:  # no sections, so the parser need not load
        return text, {}
    from docstring_parser import parse

    parsed = parse(text)
    notes = {param.arg_name: param.description for param in parsed.params if param.description}
    return (parsed.description or "").strip(), notes
