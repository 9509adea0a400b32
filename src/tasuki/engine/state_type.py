"""The shared state: typed for users' code, and plain JSON in the journal."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

import msgspec

from tasuki._utils.schema import describe, portable, to_json
from tasuki.engine.journal.patches import checksum, diff
from tasuki.errors import CallbackError, StateError, TeamError, nearest
from tasuki.events import Change

Plain = dict[str, Any]
_ABSENT = object()


class StateType:
    """A pydantic model, a dataclass or a TypedDict; with none, the state is a dict of JSON values."""

    def __init__(self, kind: Any = None) -> None:
        self.kind: Any = None if dict in (kind, get_origin(kind)) else kind
        if self.kind is not None and not isinstance(kind, type):
            raise TeamError(
                f"state= takes a type here, not {kind!r}. Pass the first value to run(state=...)."
            )

    @cached_property
    def _adapter(self) -> Any:
        from pydantic import TypeAdapter

        # A TypedDict has no defaults, so its fields are absent until a step writes them.
        return TypeAdapter(portable(self.kind, all_optional=True))

    @cached_property
    def _hints(self) -> dict[str, Any]:
        if hasattr(self.kind, "model_fields"):
            return {name: Annotated[Any, None, *f.metadata] for name, f in self.kind.model_fields.items()}
        return get_type_hints(self.kind, include_extras=True) if self.kind else {}

    @cached_property
    def reducers(self) -> dict[str, Callable[[Any, Any], Any]]:
        """The fields declared like `Annotated[list[str], operator.add]`."""
        return {name: reducer for name, hint in self._hints.items() if (reducer := _reducer(hint))}

    def has_fields(self, value: Any) -> bool:
        """Return True if `value` is a dict of nothing but this type's fields."""
        return isinstance(value, dict) and bool(value) and value.keys() <= self._hints.keys()

    def load(self, plain: Plain) -> Any:
        """Return a private, typed copy."""
        encoded = msgspec.json.encode(plain)
        if self.kind is None:
            return msgspec.json.decode(encoded)
        try:
            return self._adapter.validate_json(encoded, by_name=True, by_alias=False)
        except ValueError as error:
            raise StateError(
                f"The state does not fit {self.kind.__name__}: {describe(error)}. "
                "Write a value of the field's type, give the field a default, or pass state= to run."
            ) from None

    def dump(self, state: Any) -> Plain:
        if self.kind is None:
            return {name: _plain(name, value) for name, value in state.items()}
        try:
            return dict(self._adapter.dump_python(state, mode="json", round_trip=True, warnings=False))
        except ValueError:
            return {name: _plain(name, value) for name, value in _fields(state).items()}

    def stored(self, state: Any) -> Plain:
        """Return `state` as plain JSON. Raise, naming the field, if it would not come back the same."""
        plain = self.dump(state)
        restored = _fields(self.load(plain))
        for name, value in _fields(state).items():
            self.check_field(name)
            if restored.get(name, _ABSENT) != value and plain.get(name, _ABSENT) != value:
                raise StateError(_unstorable(name, value))
        return plain

    def updated(self, plain: Plain, update: Mapping[str, Any]) -> Plain:
        """Return `plain` with some fields replaced by users' values."""
        for name in update:
            self.check_field(name)
        given = {name: _plain(name, value) for name, value in update.items()}
        state = self.load(plain | given)
        restored = _fields(state)
        for name, value in update.items():
            if restored.get(name, _ABSENT) != value and given[name] != value:
                raise StateError(_unstorable(name, value))
        return self.dump(state)

    def opening_changes(self, plain: Plain, given: Any) -> tuple[Change, ...]:
        """Return the changes for a run's `state=`. They include defaults, since a factory may vary."""
        if given is None and self.kind is None:
            return ()
        after = plain | self.updated(plain, {} if given is None else _fields(given))
        return tuple(diff(plain, plain, after))

    def changes(self, stored: Plain, before: Plain, after: Plain, update: Mapping[str, Any]) -> list[Change]:
        """Return a step's writes: from its copy as it was and is, and from a `Command`'s update."""
        replaced = {name: value for name, value in update.items() if name not in self.reducers}
        after = self.updated(after, replaced) if replaced else after
        changes = list(diff(stored, before, after))
        touched = {change.path[0] for change in changes}
        # Writing the value that a field already has is still a write, which a parallel branch may dispute.
        for name, value in update.items():
            if name not in replaced:
                changes.append(self.reduction(name, value))
            elif name not in touched:
                was = checksum(stored.get(name, after[name]))
                changes.append(Change(op="set", path=(name,), value=after[name], was=was))
        return changes

    def reduction(self, name: str, value: Any) -> Change:
        """Return the change that gives a field's reducer a value."""
        return Change(op="reduce", path=(name,), value=_plain(name, value))

    def reduce(self, plain: Plain, change: Change) -> list[Change]:
        name = change.path[0]
        old = _fields(self.load(plain)).get(name, _ABSENT)
        try:
            new = _fields(self.load(plain | {name: change.value}))[name]
        except StateError:  # a reducer may take something else than its field holds, such as one item
            new = change.value
        try:
            value = new if old is _ABSENT else self.reducers[name](old, new)
        except Exception as error:
            raise CallbackError(f"The reducer of {name!r} raised {type(error).__name__}") from error
        return list(diff(plain, plain, plain | self.updated(plain, {name: value})))

    def check_field(self, name: str) -> None:
        if self.kind is not None and name not in self._hints:
            raise StateError(f"{self.kind.__name__} has no field {name!r}. {nearest(name, self._hints)}")


def _reducer(hint: Any) -> Any:
    if get_origin(hint) in (Required, NotRequired):
        hint = get_args(hint)[0]
    extras = getattr(hint, "__metadata__", ())
    return next(
        (extra for extra in reversed(extras) if callable(extra) and not isinstance(extra, type)), None
    )


def _fields(state: Any) -> Mapping[str, Any]:
    if isinstance(state, Mapping):
        return state
    if hasattr(state, "__dict__"):
        return {name: value for name, value in vars(state).items() if not name.startswith("_")}
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    raise StateError(
        f"The state must be a pydantic model, a dataclass or a dict, not {type(state).__name__}."
    )


def _plain(name: str, value: Any) -> Any:
    try:
        return to_json(value, by_alias=False)
    except ValueError:
        raise StateError(_unstorable(name, value)) from None


def _unstorable(name: str, value: Any) -> str:
    return (
        f"The state's field {name!r} holds a {type(value).__name__} that would not come back the same from "
        "JSON. Declare its type in Team(state=...), or use plain JSON values; keep live objects in deps."
    )
