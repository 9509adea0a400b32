"""A pending call as a form for the client's user, and their response as a decision."""

from __future__ import annotations

from typing import Any

import mcp_types as types

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.server.peers import reply_in
from tasuki.server.schemas import Approval, Choice, PendingCall, Rejection, Reply

# Some clients accept a form with no fields by themselves, so an approval has one that must be set.
_APPROVAL = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Approve"},
        "reason": {"type": "string", "title": "If not, why not"},
    },
    "required": ["approve"],
}
_FIELD_TYPES = ("string", "number", "integer", "boolean")
_FIELD_KEYWORDS = ("type", "title", "description", "default", "minimum", "maximum", "minLength", "maxLength")


def can_elicit(call: PendingCall) -> bool:
    """Return False for an approval that is an operator's to give, so that the user is not asked in vain."""
    return call.may_approve if call.kind != "question" else not call.is_page_call


def form_for(call: PendingCall) -> types.ElicitRequestFormParams:
    if call.kind != "question":
        message = call.prompt if call.arguments is None else f"{call.prompt}\n{to_text(call.arguments)}"
        return types.ElicitRequestFormParams(message=message, requested_schema=_APPROVAL)
    schema = call.answer_schema or {"type": "string"}
    if _is_flat(schema):
        fields = {name: _field(field) for name, field in schema["properties"].items()}
        required = schema.get("required", [])
    else:
        as_json = {"type": "string", "description": f"JSON that fits {to_text(schema)}"}
        fields = {"answer": _field(schema) if _is_field(schema) else as_json}
        required = ["answer"]
    form = {"type": "object", "properties": fields, "required": required}
    return types.ElicitRequestFormParams(message=call.prompt, requested_schema=form)


def choice_in(response: object, asked: ev.Asked) -> Choice | None:
    """Return what the user decided, or None if they dismissed the form."""
    if not isinstance(response, types.ElicitResult) or response.action == "cancel":
        return None
    if response.action == "decline":
        return Rejection(decision="reject")
    content = response.content or {}
    if asked.kind == "question":
        return _answer(content, asked.schema)
    if content.get("approve") is False:
        return Rejection(decision="reject", reason=str(content.get("reason") or ""))
    return Approval(decision="approve", arguments=None) if content.get("approve") is True else None


def _answer(content: dict[str, Any], schema: dict[str, Any] | None) -> Reply | None:
    if schema and _is_flat(schema):
        return Reply(decision="answer", value=content)
    answer = content.get("answer")
    if isinstance(answer, str):
        return reply_in(answer, schema)
    return None if answer is None else Reply(decision="answer", value=answer)


def _is_field(schema: object) -> bool:
    return isinstance(schema, dict) and schema.get("type") in _FIELD_TYPES


def _is_flat(schema: dict[str, Any]) -> bool:
    fields = schema.get("properties") or {}
    return bool(fields) and all(map(_is_field, fields.values()))


def _field(schema: dict[str, Any]) -> dict[str, Any]:
    """Return only what a form's field may say. The whole schema still checks the answer."""
    keywords = (*_FIELD_KEYWORDS, "enum") if schema["type"] == "string" else _FIELD_KEYWORDS
    return {keyword: schema[keyword] for keyword in keywords if schema.get(keyword) is not None}
