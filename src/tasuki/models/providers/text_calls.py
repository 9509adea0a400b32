"""Read the tool calls that a model wrote as text, in the formats of the common chat templates.

A call that cannot be read keeps its text as its arguments, so that the engine sends it back to the model.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from tasuki._utils.names import TRANSFER_PREFIX
from tasuki.messages import ToolCall
from tasuki.models.providers.wire import dumps

MARKERS = (
    "<tool_call>",
    "<tool_calls>",
    "<toolcall>",
    "<TOOLCALL>",
    "<function_call>",
    "<function_calls>",
    "<function=",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<|tool_call",
    "<|python_tag|>",
    "<|start|>assistant<|channel|>commentary to=",
    "<|channel|>commentary to=",
    "<｜tool▁call",
    "<｜DSML｜",
    "[TOOL_CALLS]",
)
_MARKER = re.compile("|".join(map(re.escape, MARKERS)))
_FENCED = re.compile(r"```\w*+(.*?)```", re.DOTALL)
_CLOSING_TAG = re.compile(r"</[\w:]*(?:call|calls|function|invoke)>|_end\|>", re.IGNORECASE)
_LEADING_TAGS = re.compile(r"(?:\s*(?:<[^<>]{1,40}>|\[TOOL_CALLS\]))*\s*")
_NAME_FIELDS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_FIELDS = ("arguments", "parameters", "args", "input", "action_input")
_CALL_FIELDS = {*_NAME_FIELDS, *_ARGUMENT_FIELDS, "type", "id", "index"}
# Formats that put the name first. The arguments follow it as JSON, or as one element each.
_NAMED = re.compile(
    r'(?:<function=|invoke name="|<tool_call>\s*|\[TOOL_CALLS\]\s*|(?:to=|begin\|>\s*)functions\.'
    r"|<｜tool▁sep｜>|<｜tool▁call▁begin｜>(?!function<)|<\|tool_call>call:)([\w.-]+)"
)
_ELEMENT = re.compile(
    r'(?:<parameter=|<[^<>/]{0,8}parameter name="|<arg_key>)([\w.-]+)(?:</arg_key>\s*<arg_value|[^<>]*)>'
)
_ELEMENT_END = re.compile(r"</(?:[^<>]{0,8}parameter|arg_value)>")
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


def find_calls(text: str, tools: Sequence[str]) -> tuple[str, list[ToolCall]]:
    """Return the words before the calls, and the calls.

    A template's own tags make a call wherever they open a line or end the reply. Without tags, the whole
    reply must be calls to tools that are on offer. So an answer that shows or discusses a call is left alone.
    """
    body = text.strip()
    if not body:
        return text, []
    if opens_like_a_call(body, tools):
        fenced = _FENCED.fullmatch(body)
        body = fenced[1].strip() if fenced else body
        calls = _tagged_calls(body) if _MARKER.match(body) else _bare_calls(body, tools)
        if calls and all(_is_offered(call.name, tools) for call in calls):
            return "", calls
    marker = _MARKER.search(text)
    if marker is None or _is_mentioned(text, marker.start()):
        return text, []
    return text[: marker.start()], _tagged_calls(text[marker.start() :])


def opens_like_a_call(start: str, tools: Sequence[str]) -> bool | None:
    """Return whether a reply that starts so may be an untagged call, or None if it is too soon to tell."""
    if not tools:
        return False
    if start[0] in "{[":
        return True
    openings = ("```", *(f"{name}(" for name in tools))
    if start.startswith(openings):
        return True
    return None if any(opening.startswith(start) for opening in openings) else False


def _is_offered(name: str, tools: Sequence[str]) -> bool:
    """A transfer to an agent that is out of reach counts, so that the model is told its choices."""
    return name in tools or name.startswith(TRANSFER_PREFIX)


def _is_mentioned(text: str, at: int) -> bool:
    before = text[:at]
    line = before.rpartition("\n")[2]
    if before.count("```") % 2 or line.count("`") % 2:
        return True
    return bool(line.strip()) and not text.rstrip().endswith((">", "}", "]"))


def _bare_calls(body: str, tools: Sequence[str]) -> list[ToolCall]:
    calls, rest = _json_calls(body)
    if calls:
        return calls if not _LEADING_TAGS.sub("", rest) else []
    calls = _python_calls(body)
    if calls:
        return calls
    broken = re.match(r'\[?\s*\{\s*"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:', body)
    if broken and _read_json(body)[0] is None:
        return [ToolCall("", broken[1], body)]
    return []


def _tagged_calls(text: str) -> list[ToolCall]:
    """Read the calls in a text that starts with a marker. Words after them are dropped."""
    calls: list[ToolCall] = []
    while True:
        start = _leading_tags(text)
        found, rest = _json_calls(text[start:])
        if not found or _NAMED.search(text, 0, start):  # after a name, the JSON is only arguments
            return calls + _other_calls(text)
        calls += found
        marker = _MARKER.search(rest)
        if marker is None or _leading_tags(rest) == len(rest):
            return calls
        text = rest[marker.start() :]


def _leading_tags(text: str) -> int:
    match = _LEADING_TAGS.match(text)
    return match.end() if match else 0


def _other_calls(text: str) -> list[ToolCall]:
    """Read tagged calls that are not a JSON object with a name in it."""
    inside = _CLOSING_TAG.split(text[_leading_tags(text) :], maxsplit=1)[0].removesuffix("<|tool_call")
    calls = _python_calls(inside.strip())
    if calls:
        return calls
    _, *named = _NAMED.split(text)
    if named:
        return [_named_call(name, body) for name, body in zip(named[::2], named[1::2], strict=True)]
    name = re.search(r"""["']name["']\s*:\s*["']([^"']+)""", text)
    return [ToolCall("", name[1] if name else "unreadable_call", text)]


def _named_call(name: str, body: str) -> ToolCall:
    name = name.removeprefix("functions.")
    _, *elements = _ELEMENT.split(body)
    if elements:
        values = [_ELEMENT_END.split(value, maxsplit=1) for value in elements[1::2]]
        if all(len(value) == 2 for value in values):
            arguments = {
                key: _element_value(value[0]) for key, value in zip(elements[::2], values, strict=True)
            }
            return ToolCall("", name, dumps(arguments).decode())
    elif "{" in body:
        arguments, _ = _read_json(body[body.index("{") :])
        if arguments is not None:
            return ToolCall("", name, dumps(arguments).decode())
    elif not re.sub(r'^"?>|<[^<>]*>|\s', "", body):
        return ToolCall("", name)
    return ToolCall("", name, body)


def _element_value(text: str) -> Any:
    """Elements have no types. A scalar stays text, which validation turns into a number where one is due."""
    text = text.removeprefix("\n").removesuffix("\n")
    return json.loads(text) if text[:1] in ("{", "[") and _is_json(text) else text


def _json_calls(text: str) -> tuple[list[ToolCall], str]:
    """Read the JSON calls that `text` starts with, and return the rest of it too."""
    calls: list[ToolCall] = []
    while True:
        value, rest = _read_json(text)
        if isinstance(value, dict) and value.keys() == {"tool_calls"}:
            value = value["tool_calls"]
        found = [_as_call(item) for item in (value if isinstance(value, list) else [value])]
        if not found or None in found:
            return calls, text
        calls += filter(None, found)
        text = rest.lstrip(" \n\r\t,;")


def _as_call(value: Any) -> ToolCall | None:
    if not isinstance(value, dict) or value.keys() - _CALL_FIELDS:
        return None
    if isinstance(value.get("function"), dict):
        return _as_call(value["function"])
    name = next((value[key] for key in _NAME_FIELDS if key in value), None)
    if not isinstance(name, str):
        return None
    arguments: Any = next((value[key] for key in _ARGUMENT_FIELDS if value.get(key)), {})
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return ToolCall("", name.removeprefix("functions."), text)


def _python_calls(text: str) -> list[ToolCall]:
    """Read `[weather(city="Oslo")]`, with or without the brackets. Nothing is evaluated."""
    if not re.match(r"\[?\s*\w+\(", text):
        return []
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    calls = []
    for node in tree.elts if isinstance(tree, ast.List) else [tree]:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            return []
        calls.append(ToolCall("", node.func.id, _python_arguments(node) or text))
    return calls


def _python_arguments(call: ast.Call) -> str | None:
    if call.args:
        return None
    try:
        return dumps({keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}).decode()
    except (ValueError, TypeError):
        return None


def _read_json(text: str) -> tuple[Any, str]:
    try:
        value, end = _decode_prefix(text)
    except (ValueError, RecursionError):
        return None, text
    return value, text[end:]


def _is_json(text: str) -> bool:
    value, rest = _read_json(text)
    return value is not None and not rest.strip()
