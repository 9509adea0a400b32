"""A change to a team file's values, and to where its comments stand."""

from __future__ import annotations

from functools import reduce
from operator import getitem
from typing import Any

from pydantic import BaseModel

from tasuki.studio import comments
from tasuki.studio.comments import Comments
from tasuki.studio.references import listed
from tasuki.studio.yaml_edit import data_of, holds, rewritten
from tasuki.teamfile.problems import Place
from tasuki.teamfile.spec import LimitsSpec, RouterSpec

_INNER_SPECS: dict[str, type[BaseModel]] = {"limits": LimitsSpec, "router": RouterSpec}


class Patch:
    """Change `data`, and then ask for the `text`.

    Attributes:
        keeps_comments: Whether an entry that goes leaves its comments behind.
    """

    def __init__(self, text: str) -> None:
        self.data: dict[str, Any] = data_of(text)
        self.keeps_comments = True
        self._text = text
        self._arriving: list[tuple[Place, Comments]] = []

    def lift_comments(self, item: Place) -> Comments:
        """Take out the comments of a list's item, before the list changes. An only item has its key's too."""
        is_alone = len(listed(reduce(getitem, item[:-1], self.data))) == 1  # type: ignore[arg-type]
        self._text, own = comments.lift(self._text, item)
        if not is_alone:
            return own
        self._text, outer = comments.lift(self._text, item[:-1])
        if outer.beside and own.beside:
            return Comments((*outer.above, outer.beside.strip(), *own.above), own.beside)
        return Comments((*outer.above, *own.above), own.beside or outer.beside)

    def put_comments(self, item: Place, lifted: Comments) -> None:
        """`item` is a place in the changed data."""
        self._arriving.append((item, lifted))

    def text(self) -> str:
        text = rewritten(self._text, self.data, keep_comments=self.keeps_comments)
        for place, lifted in self._arriving:
            commented = comments.put(text, place, lifted)
            if holds(commented, self.data):
                text = commented
        return text


def set_option(section: dict[str, Any], spec: type[BaseModel], key: str, value: Any) -> None:
    """Set a key such as `sticky` or `limits.hops`. A value that is empty or the default is not written."""
    key, _, inner_key = key.partition(".")
    if inner_key:
        inner = section[key] if isinstance(section.get(key), dict) else {}
        set_option(inner, _INNER_SPECS[key], inner_key, value)
        value = inner or key == "router"  # a router with no settings is still on
    default = spec.model_fields[key].default
    is_default = value in ("", [], default) or (value is False and default is None)
    put(section, key, None if is_default else value, spec)


def put(section: dict[str, Any], key: str, value: Any, spec: type[BaseModel]) -> None:
    """Set a key, or with `None` remove it. A new one goes where the format lists it."""
    if value is None:
        section.pop(key, None)
    elif key in section:
        section[key] = value
    else:
        order = sorted(spec.model_fields, key=lambda name: name not in ("to", "use"))
        earlier = order[: order.index(key)]
        items = list(section.items())
        place = max((n for n, (other, _) in enumerate(items, 1) if other in earlier), default=0)
        section.clear()
        section.update([*items[:place], (key, value), *items[place:]])
