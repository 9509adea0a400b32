"""Rewriting an answer, a call's arguments or a tool's result, before it is recorded."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import Json, SchemaValidationError, TypeSchema, read_arguments, to_json, to_text
from tasuki.commands import Command, ToolOutput
from tasuki.completion import FINAL_ANSWER, Reply
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.rewriting import Record, Review, digest_of, rewriters, was_reviewed
from tasuki.guardrails import Guardrail, ToolResult, ToolUse
from tasuki.handoff import Handoff
from tasuki.messages import ToolCall
from tasuki.tools import Tool
from tasuki.tools.calling import Returned
from tasuki.tools.results import Content, to_content


async def rewrite_reply(
    cursor: FrameCursor, reply: Reply, tools: dict[str, Any], schema: TypeSchema | None, record: Record
) -> Reply:
    """Return a model's reply with its calls rewritten, and its answer too if that may become the run's."""
    text = reply.text
    if text.strip() and not reply.calls:
        text = await rewrite_answer(cursor, text, schema, record)
    calls = [await _rewrite_call(cursor, call, tools, schema, record) for call in reply.calls]
    if text == reply.text and calls == list(reply.calls):
        return reply
    # The provider's own record of the reply, and its commentary, may repeat the original.
    return replace(reply, text=text, calls=calls, native=None, citations=(), commentary="")


async def _rewrite_call(
    cursor: FrameCursor, call: ToolCall, tools: dict[str, Any], schema: TypeSchema | None, record: Record
) -> ToolCall:
    try:
        if call.name == FINAL_ANSWER and schema:
            return replace(call, arguments=await rewrite_answer(cursor, call.arguments, schema, record))
        if call.name not in tools or not rewriters(cursor.options.guardrails, "tool"):
            return call
        parse = partial(_as_checked, tools[call.name])
        written = read_arguments(call.arguments)
        arguments = parse(written)
    except SchemaValidationError:
        return call  # it will be sent back
    new, _ = await rewrite_arguments(cursor, call.name, arguments, parse, record)
    return call if new == arguments else replace(call, arguments=to_text(as_written(written, arguments, new)))


def as_written(written: dict[str, Any], shown: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return `new`, with each unchanged argument as it was written. A secret is masked in those `shown`."""
    unchanged = {name for name in written.keys() & shown.keys() if new.get(name) == shown[name]}
    return {name: written[name] if name in unchanged else value for name, value in new.items()}


def _as_checked(target: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments as its guardrails are given them when it runs."""
    if isinstance(target, Tool):
        return target.parse(arguments)[1]
    if not isinstance(target, Handoff):
        target.task(arguments)
        return arguments
    schema = target.input_schema
    return dict(schema.wrap(schema.from_arguments(arguments))) if schema else {}


async def rewrite_arguments(
    cursor: FrameCursor,
    name: str,
    arguments: dict[str, Any],
    parse: Callable[[dict[str, Any]], dict[str, Any]],
    record: Record | None = None,
) -> tuple[dict[str, Any], str]:
    """Return a call's arguments after the guardrails that rewrite, and any reason to block it."""
    guardrails = rewriters(cursor.options.guardrails, "tool")
    if not guardrails or was_reviewed(cursor, digest_of("tool", guardrails, (name, arguments))):
        return arguments, ""

    def adopt(_: ToolUse, new: Any) -> ToolUse:
        given = new.arguments if isinstance(new, ToolUse) else new
        if not isinstance(given, dict):
            raise ValueError("it must be a ToolUse or a dict of arguments")
        return ToolUse(name, parse(to_json(given)))

    review = Review(cursor, "tool", record=record)
    try:
        use = await review.apply(guardrails, ToolUse(name, to_json(arguments)), adopt)
    finally:
        review.record_cost()
    review.rewritten = review.rewritten or [g.name for g in guardrails if use.arguments != arguments]
    review.record(digest_of("tool", guardrails, (name, use.arguments)))
    return use.arguments, review.reason


async def rewrite_answer(cursor: FrameCursor, text: str, schema: TypeSchema | None, record: Record) -> str:
    """Apply the output guardrails of each team whose answer this may become, innermost first."""
    for owner in _teams_answered_for(cursor):
        guardrails = rewriters(owner.team.settings.guardrails, "output")
        kind = owner.team.settings.output or schema
        if not guardrails:
            continue
        try:
            output = kind.read(text) if kind else text
        except SchemaValidationError:
            break  # it will be sent back
        new, _ = await rewrite_output(
            cursor, guardrails, output, kind.load(output) if kind else output, kind, record
        )
        if new != output:
            text = to_text(schema.wrap(new) if schema else new)
    return text


def _teams_answered_for(cursor: FrameCursor) -> list[FrameCursor]:
    owners = []
    for each in cursor.outward():
        exits = each.exits(each.frame.agent)
        tool_node = getattr(each.node, "tool_node", None)
        goes_on = (
            exits and not exits.is_open_ended and ev.END not in exits.targets and exits.targets != [tool_node]
        )
        if each.frame.pending_edges or goes_on or (exits and exits.fixed):
            break
        if each.options.is_team:
            owners.append(each)
        elif not (
            each.frame.kind == "delegate" and each.options.delegation and each.options.delegation.final
        ):
            break
    return owners


async def rewrite_output(
    cursor: FrameCursor,
    guardrails: list[Guardrail],
    output: Json,
    typed: Any,
    schema: TypeSchema | None,
    record: Record | None = None,
) -> tuple[Json, Review]:
    """Return an output after the guardrails that rewrite, unless it has been through them already.

    Without `record`, the output is on record already, so a rewrite is recorded as its replacement.
    """
    review = Review(cursor, "output", record=record)
    if was_reviewed(cursor, digest_of("output", guardrails, output)):
        return output, review

    before = to_json(typed)

    def adopt(old: Any, new: Any) -> Any:
        plain = to_json(new)
        if schema:
            return schema.load(plain)
        if isinstance(old, str) and not isinstance(new, str):
            raise ValueError(f"it must be text, not {type(new).__name__}")
        return new

    try:
        typed = await review.apply(guardrails, typed, adopt)
    finally:
        review.record_cost()
    new = to_json(typed)
    if new == before:
        new = output
    if new != output and not review.rewritten:  # changed in place
        review.rewritten = [guardrail.name for guardrail in guardrails]
    review.record(digest_of("output", guardrails, new), new if record is None and new != output else None)
    return new, review


async def rewrite_result(cursor: FrameCursor, use: ToolUse, returned: Returned) -> Returned:
    """Return a tool's result after its guardrails. One that they block is replaced by the reason."""
    content = returned.content
    if content is None:
        return returned
    review = Review(cursor, "tool_result")
    original = _as_result(use, content)
    try:
        guardrails = rewriters(cursor.options.guardrails, "tool_result")
        result = await review.apply(guardrails, original, partial(_adopt_result, use))
    finally:
        review.record()
    if review.blocker:
        return withheld(returned, f"a guardrail blocked it: {review.reason}")
    if result == original:
        return returned
    content = replace(content, text=str(result), is_json=not isinstance(result.output, str))
    value = returned.value
    value = dataclasses.replace(value, result=result.output) if isinstance(value, Command) else result.output
    return Returned(value, content)


def withheld(returned: Returned, reason: str) -> Returned:
    """Return a finished call with no result. Its writes stand, but it cannot end the frame with nothing."""
    value = returned.value
    command = Command(update=value.update) if isinstance(value, Command) else None
    return Returned(command, Content(prompts.RESULT_WITHHELD.format(reason=reason), unsent=True))


def _as_result(use: ToolUse, content: Content) -> ToolResult:
    return ToolResult.of(
        use, content.text, msgspec.json.decode(content.text) if content.is_json else content.text
    )


def _adopt_result(use: ToolUse, old: ToolResult, new: Any) -> ToolResult:
    content = to_content(new.output if isinstance(new, ToolOutput) else new)
    if content.unsent:
        raise ValueError("it has no form as data")
    if not (content.is_json or isinstance(old.output, str)):
        with suppress(ValueError):  # JSON stays JSON if masking its text has not broken it
            return _as_result(use, replace(content, is_json=True))
    return _as_result(use, content)
