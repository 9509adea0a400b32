"""Join the fragments of streamed Chat Completions calls, however a host numbers and repeats them."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from tasuki.completion import Request
from tasuki.messages import ToolCall
from tasuki.models.providers import wire
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.wire import Json

_NO_ARGUMENTS = ("", "{}", "null", '""')


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | Json | None = None


class CallFragment(Struct, gc=False):
    index: int | str | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _OpenCall(Struct):
    id: str = ""
    name: str = ""
    fragments: list[str] = []
    extra: Json = {}

    @property
    def is_complete(self) -> bool:
        """Whether its arguments are a whole JSON object."""
        if not (self.fragments and self.fragments[-1].rstrip().endswith("}")):
            return False
        try:
            msgspec.json.decode("".join(self.fragments), type=msgspec.Raw)
        except (ValueError, RecursionError):
            return False
        return True

    @property
    def has_placeholder(self) -> bool:
        return len(self.fragments) == 1 and self.fragments[0].strip() in _NO_ARGUMENTS

    def add_arguments(self, text: str) -> None:
        """Append a fragment. Some hosts open with "{}", or send all of the arguments again."""
        if self.fragments and text.startswith("{"):
            so_far = "".join(self.fragments)
            if self.has_placeholder or (len(so_far) > 1 and text.startswith(so_far)):
                self.fragments.clear()
            elif text == "{}" and self.is_complete:
                return
        self.fragments.append(text)


class CallJoiner(Struct):
    _request: Request
    _calls: list[_OpenCall] = []
    _by_index: dict[str, _OpenCall] = {}

    def add(self, fragment: CallFragment, *, whole: bool) -> tuple[str, str]:
        """Take a fragment. Return its call's name so far, and the text that it has for the arguments."""
        function = fragment.function or _Function()
        call_id = "" if fragment.id in (None, "null", "None") else str(fragment.id)
        name = function.name or ""
        arguments = wire.as_arguments(function.arguments) if function.arguments else ""
        index = str(fragment.index)
        call = None if whole else self._find(index, call_id, name, arguments)
        if call is None:
            call = _OpenCall()
            self._calls.append(call)
        self._by_index[index] = call
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if arguments:
            call.add_arguments(arguments)
        if fragment.extra_content:
            call.extra = {"extra_content": fragment.extra_content}
        return call.name, arguments

    def pieces(self) -> list[Piece]:
        return [
            Piece(ToolCall("", call.name, _arguments(call), call.id), call.extra)
            for call in self._calls
            if call.name or not (call.has_placeholder or not call.fragments)
        ]

    def _find(self, index: str, call_id: str, name: str, arguments: str) -> _OpenCall | None:
        """Return the call that a fragment continues, or None if it starts one."""
        call = self._by_index.get(index)
        if call_id and not (call and call.id == call_id):
            known = next((other for other in reversed(self._calls) if other.id == call_id), None)
            if known and not (name and (call is None or known.is_complete)):
                return known
        if call is None:
            # A fragment with nothing to start a call from goes on with the last one, whatever its index.
            last = self._calls[-1] if self._calls else None
            is_new = name or (call_id and not (last and last.fragments and not last.is_complete))
            return None if is_new else last
        if not (name and call.name):
            return call
        return call if self._continues(call, call_id, name, arguments) else None

    def _continues(self, call: _OpenCall, call_id: str, name: str, arguments: str) -> bool:
        """Decide about a named fragment at the index of a named call. Some hosts give all calls one index."""
        same_id = not call_id or call_id == call.id
        if name != call.name:
            tools = self._request.tools
            is_partial = call.name not in tools and any(tool.startswith(call.name + name) for tool in tools)
            return same_id and is_partial and not call.fragments
        if not call.is_complete:
            return same_id or bool(call.fragments) or bool(arguments and not arguments.endswith("}"))
        if not same_id:
            return False
        repeats = arguments in _NO_ARGUMENTS or arguments == "".join(call.fragments)
        return call.has_placeholder or (repeats and (bool(call_id) or not arguments))


def _arguments(call: _OpenCall) -> str:
    text = "".join(call.fragments).strip() or "{}"
    if text.startswith('"{'):  # encoded twice
        try:
            return msgspec.json.decode(text, type=str)
        except ValueError:
            return text
    return text
