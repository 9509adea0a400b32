"""Editing the shop's team file as the page would, without a page."""

from pydantic import TypeAdapter

from tasuki.studio import Draft
from tasuki.studio.edits import Edit

BILLING, TECH, TRIAGE = "member/billing", "member/tech", "member/triage"
TO_BILLING, TO_TECH = "handoff/triage/billing/0", "handoff/triage/tech/0"

_EDIT = TypeAdapter(Edit)


def edit(draft, op, **details):
    return draft.edit(_EDIT.validate_python({"op": op, **details}))


def put(draft, subject, key, value, was=None):
    return edit(draft, "set", subject=subject, key=key, value=value, was=was)


def opened(folder, text, modules=()):
    (folder / "team.yaml").write_text(text)
    return Draft(folder / "team.yaml", modules)


def shown(draft, subject, key):
    """The field as the inspector would show it."""
    picture = draft.version.picture
    owner = next(owner for owner in [*picture.boxes.values(), *picture.arrows] if owner.id == subject)
    return next(field for field in owner.fields if field.key == key)
