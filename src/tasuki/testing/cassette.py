"""A recording's file: each model call as what was sent and what came back, in no provider's format."""

from __future__ import annotations

import difflib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from tasuki import errors
from tasuki.completion import Reply, Request
from tasuki.messages import Message, ToolCall
from tasuki.usage import Usage

Json = dict[str, Any]

AGAIN = "To record again, run with TASUKI_RECORD=1 and your keys. That calls the real models."
_HEADER = "# Model calls recorded by tasuki.testing.Recording. `continues: N` repeats what call N sent.\n"
_LONGEST_DIFFERENCE = 60
_REPLY_EXTRAS = ("commentary", "hosted_calls", "citations")
_ERROR_DETAILS = ("status", "transient", "input_refused", "limit", "size")


class ReplayError(errors.TasukiError, AssertionError):
    """The run did not go as it did when it was recorded."""


@dataclass
class Take:
    """One call. `outcome` holds its `reply` or its `error`, and is empty if it was cancelled."""

    sent: Json
    outcome: Json

    def play(self, agent: str) -> Reply:
        result = self.result(agent)
        if isinstance(result, Reply):
            return result
        raise result

    def result(self, agent: str) -> Reply | errors.ModelError:
        fields = self.outcome.get("reply") or self.outcome["error"]
        usage = msgspec.convert(fields.get("usage", {}), Usage)
        if "error" in self.outcome:
            kinds = {kind.__name__: kind for kind in errors.ModelError.__subclasses__()}
            kind = kinds.get(fields["type"], errors.ModelError)
            details = {name: fields[name] for name in _ERROR_DETAILS if name in fields}
            return kind(fields["message"], agent=agent, usage=usage, **details)
        calls = [ToolCall("", call["tool"], call["arguments"]) for call in fields.get("calls", ())]
        extras = msgspec.convert({name: fields[name] for name in _REPLY_EXTRAS if name in fields}, Reply)
        return replace(
            extras, text=fields.get("text", ""), calls=calls, usage=usage, model=fields.get("model", "")
        )


def describe_request(model: str, request: Request) -> Json:
    """Call ids and reasoning are left out: they differ on each run, and say nothing of the prompt."""
    brief = request.brief
    return _filled(
        agent=request.agent,
        model=model,
        instructions=brief.instructions,
        tools=[
            {"name": tool.name, "description": tool.description, "parameters": json.dumps(tool.parameters)}
            for tool in brief.tools
        ],
        hosted=[repr(tool) for tool in brief.hosted],
        output=brief.output and json.dumps(brief.output),
        require_tool=request.require_tool,
        messages=[_describe_message(message) for message in request.messages],
    )


def describe_reply(reply: Reply) -> Json:
    extras = {name: json.loads(msgspec.json.encode(getattr(reply, name))) for name in _REPLY_EXTRAS}
    fields = _filled(text=reply.text, calls=_calls(reply.calls), **extras, model=reply.model)
    return {"reply": fields | {"usage": msgspec.to_builtins(reply.usage)}}


def describe_error(error: errors.ModelError) -> Json:
    fields = _filled(type=type(error).__name__, message=error.args[0], usage=msgspec.to_builtins(error.usage))
    details = {name: getattr(error, name, None) for name in _ERROR_DETAILS}
    return {"error": fields | {name: value for name, value in details.items() if value is not None}}


def save(path: Path, takes: list[Take], clean: Callable[[str], str]) -> None:
    entries = [
        {"call": index + 1, **_shortened(take.sent, takes[:index]), **with_texts(take.outcome, clean)}
        for index, take in enumerate(takes)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_HEADER + _yaml(entries), encoding="utf-8", newline="\n")


def load(path: Path) -> list[Take]:
    if not path.is_file():
        raise ReplayError(f"There is no recording at {path}. {AGAIN.replace('again', 'it')}")
    takes: list[Take] = []
    try:
        for entry in msgspec.convert(YAML(typ="safe").load(path), list[Json]):
            takes.append(_read_take(entry, takes))
    except (YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ReplayError(f"{path} is not a recording ({type(error).__name__}: {error}). {AGAIN}") from None
    return takes


def mismatch(path: Path, sent: Json, unused: list[Take]) -> ReplayError:
    """Show how `sent` differs from the recorded call that is most like it."""
    agent = sent["agent"]
    now = _yaml(sent).splitlines()
    candidates = [take for take in unused if take.sent["agent"] == agent] or unused
    if not candidates:
        return ReplayError(f"{agent!r} makes a call after the last one in {path}. {AGAIN}")
    differences = [
        [*difflib.unified_diff(_yaml(take.sent).splitlines(), now, "recorded", "now", lineterm="")]
        for take in candidates[:50]
    ]
    shown = "\n".join(min(differences, key=len)[:_LONGEST_DIFFERENCE])
    return ReplayError(f"{agent!r} sends a request that is not in {path}:\n\n{shown}\n\n{AGAIN}")


def with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _describe_message(message: Message) -> Json:
    files = [  # a URL's query may hold a signature, which is secret and differs on each run
        f"{file.media_type} {file.url.partition('?')[0] or sha256(file.data).hexdigest()[:16]}"
        for file in message.attachments
    ]
    details = _filled(calls=_calls(message.tool_calls), files=files, error=message.error)
    return {message.role: message.content, **details}


def _calls(calls: Any) -> list[Json]:
    return [{"tool": call.name, "arguments": call.arguments} for call in calls]


def _filled(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def _shortened(sent: Json, earlier: list[Take]) -> Json:
    """Keep only the messages since the call that this one continues, so the file grows linearly."""
    for number in range(len(earlier), 0, -1):
        before = earlier[number - 1].sent
        length = len(before["messages"])
        if before == sent | {"messages": sent["messages"][:length]}:
            return {"agent": sent["agent"], "continues": number, "messages": sent["messages"][length:]}
    return sent


def _read_take(entry: Json, earlier: list[Take]) -> Take:
    outcome: Json = {key: entry.pop(key) for key in ("reply", "error") if key in entry}
    del entry["call"]
    if "continues" in entry:
        before = earlier[entry["continues"] - 1].sent
        entry = before | {"messages": before["messages"] + entry["messages"]}
    take = Take(entry, outcome)
    if outcome:
        take.result(entry["agent"])  # a bad edit shows now, with the file's name
    return take


def _yaml(value: Any) -> str:
    yaml = YAML()
    text = io.StringIO()
    yaml.width = 1 << 30  # folded lines make for noisy diffs
    yaml.dump(with_texts(value, _styled), text)
    return text.getvalue()


def _styled(text: str) -> Any:
    """Lines stay lines, wherever YAML keeps them exactly."""
    if text.isprintable():
        return text
    plain = text.replace("\n", "").isprintable() and not text[0].isspace() and not text.endswith("\n\n")
    return LiteralScalarString(text) if plain else DoubleQuotedScalarString(text)
