"""A function's signature and docstring, as a model is told of them."""

from __future__ import annotations

import collections.abc
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin

from typing_extensions import TypedDict

from tasuki._utils.hints import alias_of, annotation_texts, field_hints, is_field, signature_of, unaliased
from tasuki._utils.schema import Json, Schema, add_description, to_json
from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.tools.annotations import Resolver, Unknown
from tasuki.tools.docstrings import split_docstring

_PLAIN = (str, int, float, bool, type(None))
_CREDENTIAL_NAME = re.compile(
    r"((api|access|secret|private|license)_?key|token|secret|passw(or)?d|credentials?|auth(orization)?"
    r"|cookies?|headers)$",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/:@\s]*:[^/@\s]+@")
_SHORTEST_KEY = 16  # a shorter value for `key` is a sort key or a dict's, which the model should know
_LIST_LIKE = (collections.abc.Iterable, collections.abc.Collection, collections.abc.Reversible)


class Signature:
    """A function's description, the parameter that takes the `Context`, and those that a model fills in."""

    def __init__(
        self, function: Callable[..., Any], name: str, local_names: dict[str, Any] | None = None
    ) -> None:
        self._name = name
        self._function = function
        self._resolver = Resolver(function, local_names or {})
        try:
            self._signature = signature_of(function)
        except ValueError:
            raise TeamError(
                f"Python cannot tell the parameters of {name!r}. Wrap it in a function of your own."
            ) from None
        # What a partial has fixed may be a secret or a permission, so the model is not offered it.
        fixed = _fixed_keywords(function)
        self._parameters = [p for p in self._signature.parameters.values() if p.name not in fixed]
        self._contexts = [p.name for p in self._parameters if self._is_context(p)]
        self._offered = [p for p in self._parameters if p.name not in self._contexts]
        self._by_position = any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in self._parameters)

    @cached_property
    def docstring(self) -> str:
        return _docstring(self._function)

    @cached_property
    def description(self) -> str:
        """The docstring, less the entries that describe parameters, with the return annotation's text."""
        returns = self._resolver.outline(self._signature.return_annotation)
        parts = [self._split_docstring[0], *(f"Returns: {text}" for text in annotation_texts(returns))]
        return "\n\n".join(part for part in parts if part)

    def with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return a call's arguments as they are recorded: with the defaults, but for credentials."""
        arguments = self._defaults | arguments
        for name, credential in self._credentials.items():
            if arguments.get(name) == credential:
                del arguments[name]
        return arguments

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """The plain defaults. Any other may be a live object, which no journal should hold."""
        return {p.name: p.default for p in self._offered if type(p.default) in _PLAIN}

    @cached_property
    def _credentials(self) -> dict[str, Any]:
        defaults = {p.name: p.default.default if is_field(p.default) else p.default for p in self._offered}
        return {name: value for name, value in defaults.items() if _is_credential(name, value)}

    @cached_property
    def context_types(self) -> tuple[Any, ...]:
        """The arguments of its `Context[...]`. One that cannot be resolved is `Any`."""
        if not self._contexts:
            return ()
        hint = unaliased(self._resolver.outline(self._signature.parameters[self._contexts[0]].annotation))
        arguments = get_args(hint) if get_origin(hint) is Context else ()
        return tuple(Any if argument is Unknown else argument for argument in arguments)

    @property
    def returns(self) -> Any:
        """The return annotation, or None if there is none that can be resolved."""
        if self._signature.return_annotation is not Parameter.empty:
            with suppress(NameError):
                return self._resolver.resolve(self._signature.return_annotation)
        return None

    def arguments_type(self) -> Any:
        """Build a TypedDict of the arguments. Unlike a model class, it allows any field name."""
        fields: dict[str, Any] = {}
        options: dict[str, Any] = {}
        extra = "forbid"
        for parameter in self._offered:
            hint = self._hint(parameter)
            if parameter.kind is not Parameter.VAR_KEYWORD:
                fields |= _field(parameter, hint)
            elif getattr(get_origin(hint), "__name__", "") == "Unpack":
                fields |= _unpacked(get_args(hint)[0])
            else:
                extra = "allow"
                options = {} if hint is Any else {"extra_items": hint}
        typed_dict: Any = TypedDict
        arguments = typed_dict(self._name, fields, **options)
        arguments.__pydantic_config__ = {"validate_by_name": True} | ({} if options else {"extra": extra})
        return arguments

    def document(self, schema: Schema) -> None:
        """Add the docstring's entries and the defaults to the schema of `arguments_type`."""
        properties = schema.get("properties", {})
        notes = self._split_docstring[1]
        for parameter in self._offered:
            alias = alias_of(parameter.default, *getattr(self._hint(parameter), "__metadata__", ()))
            field = properties.get(alias or parameter.name)
            if field is None:
                continue
            add_description(field, [notes.get(parameter.name, "")])
            if parameter.default is not Parameter.empty and not is_field(parameter.default):
                field.update(_default(parameter.default))
            if parameter.name in self._credentials:
                field.pop("default", None)

    def bind(self, arguments: dict[str, Any], ctx: Context) -> tuple[list[Any], dict[str, Any]]:
        """Arrange a call's arguments, and the context, as the function takes them."""
        named = dict(arguments)
        for name in self._contexts:
            named[name] = ctx
        if not self._by_position:
            return [], named
        positional: list[Any] = []
        for parameter in self._parameters:
            if parameter.kind is Parameter.VAR_POSITIONAL:
                positional += named.pop(parameter.name, ())
            elif parameter.kind < Parameter.VAR_POSITIONAL:
                positional.append(named.pop(parameter.name, parameter.default))
        return positional, named

    @cached_property
    def _split_docstring(self) -> tuple[str, dict[str, str]]:
        # The entry of **kwargs has no field to go to, so it stays. Those of hidden parameters are dropped.
        named = [p for p in self._signature.parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
        return split_docstring(self.docstring, {p.name: str(p.annotation) for p in named})

    def _hint(self, parameter: Parameter) -> Any:
        if parameter.annotation is Parameter.empty:
            return Any
        try:
            return self._resolver.resolve(parameter.annotation)
        except NameError as error:
            raise TeamError(
                f"The annotation of {parameter.name!r} in {self._name!r} cannot be resolved: {error}. "
                "Define or import that name at the top level of the function's module."
            ) from error

    def _is_context(self, parameter: Parameter) -> bool:
        if parameter.annotation is Parameter.empty:
            return parameter.name == "ctx"
        if _is_context_type(self._resolver.outline(parameter.annotation)):
            return True
        if parameter.name != "ctx":
            return False
        try:  # an alias that is defined or imported only for type checkers
            return _is_context_type(self._resolver.resolve(parameter.annotation))
        except NameError:
            return True


def innermost(function: Callable[..., Any]) -> Any:
    """Return the callable inside any partials that have no name or docstring of their own."""
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return function


def _fixed_keywords(function: Any) -> set[str]:
    fixed: set[str] = set()
    while function is not None:
        if isinstance(function, partial):
            fixed |= function.keywords.keys()
            function = function.func
        else:
            function = getattr(function, "__wrapped__", None)
    return fixed


def _docstring(function: Callable[..., Any]) -> str:
    """Return the docstring. A class, or a callable object, may have one on its method as well."""
    source = innermost(function)
    if inspect.isroutine(source) or hasattr(source, "__wrapped__"):
        return inspect.getdoc(source) or ""
    owner = source if isinstance(source, type) else type(source)
    method = vars(owner).get("__init__") if owner is source else owner.__call__
    texts = [owner.__doc__, method.__doc__ if inspect.isfunction(method) else None]
    # A dataclass with no docstring is given its signature as one.
    return "\n\n".join(inspect.cleandoc(t) for t in texts if t and not t.startswith(f"{owner.__name__}("))


def _is_context_type(hint: Any) -> bool:
    hint = unaliased(hint)
    kind = get_origin(hint) or hint
    if kind in (Annotated, Union, UnionType):
        return any(_is_context_type(option) for option in get_args(hint))
    kind = unaliased(kind)
    return Context in getattr(get_origin(kind) or kind, "__mro__", ())


def _field(parameter: Parameter, hint: Any) -> dict[str, Any]:
    hint = _concrete(hint)
    if parameter.kind is Parameter.VAR_POSITIONAL:
        hint = NotRequired[list[hint]]
    elif is_field(parameter.default):
        hint = Annotated[hint, parameter.default]
    elif parameter.default is not Parameter.empty:
        hint = NotRequired[hint]
    return {parameter.name: hint}


def _unpacked(options: Any) -> dict[str, Any]:
    """Return the fields of `**kwargs: Unpack[Options]`."""
    return {
        name: NotRequired[hint] if name in options.__optional_keys__ else hint
        for name, hint in field_hints(options).items()
    }


def _concrete(hint: Any) -> Any:
    """Take a list for an `Iterable`. Pydantic would give an iterator, which recording the call uses up."""
    origin = get_origin(hint) or hint
    if origin in _LIST_LIKE:
        return list[get_args(hint) or Any]  # type: ignore[misc]
    if origin is Annotated:
        return Annotated[_concrete(hint.__origin__), *hint.__metadata__]
    if origin in (Union, UnionType):
        return Union[tuple(_concrete(option) for option in get_args(hint))]  # noqa: UP007
    return hint


def _is_credential(name: str, default: Any) -> bool:
    """Whether a default looks like a credential, which must reach neither a provider nor a journal."""
    if not default or not isinstance(default, str | dict):
        return False
    if name == "key":
        return len(str(default)) >= _SHORTEST_KEY
    return bool(_CREDENTIAL_NAME.search(name) or _URL_WITH_PASSWORD.search(str(default)))


def _default(value: Any) -> dict[str, Json]:
    """Return the `default` keyword of a schema. A sentinel or a live object has none."""
    if not isinstance(value, collections.abc.Iterator):
        with suppress(ValueError):
            return {"default": to_json(value)}
    return {}
