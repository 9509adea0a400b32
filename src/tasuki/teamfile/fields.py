"""The kinds of value that a team file holds, and the short ways to write them."""

from __future__ import annotations

import re
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from tasuki.errors import nearest
from tasuki.teamfile import schemas, secrets
from tasuki.teamfile.problems import Fault
from tasuki.teamfile.reading import Bare, as_json, is_nothing

T = TypeVar("T")

_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class MemberName(str):
    """The name of an agent, a person or a node."""


class ModelName(str):
    """A name from `models`, or `provider:name`."""


class CodeName(str):
    """A name that `modules` offer, or an import path."""


class Section(BaseModel):
    """A mapping with known keys. A key with no value counts as absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    short: ClassVar[str | None] = None  # the key that a lone value stands for
    habits: ClassVar[dict[str, str]] = {}  # keys that people bring from elsewhere, and the mend for each

    @model_validator(mode="before")
    @classmethod
    def _written(cls, value: Any) -> Any:
        if is_nothing(value):
            return {}
        if cls.short and isinstance(value, str):
            return {cls.short: value}
        if not isinstance(value, dict):
            return value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value:
            if key not in known and not key.startswith("x-"):
                raise Fault(
                    f"There is no key {key!r} here. {cls.habits.get(key) or nearest(key, known)}", key
                )
        return {key: item for key, item in value.items() if key in known and not cls._is_absent(item)}

    @staticmethod
    def _is_absent(value: Any) -> bool:
        return is_nothing(value)

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        definition = handler.resolve_ref_schema(schema)
        definition["patternProperties"] = {"^x-": {}}
        definition["type"] = ["object", "string"] if cls.short else ["object", "null"]
        return schema

    def given(self, *but: str) -> dict[str, Any]:
        """The fields that are written in the file, but for some."""
        return {name: value for name, value in self if name in self.model_fields_set and name not in but}


class _OneOrMany:
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        return {"anyOf": [schema, schema["items"]]}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _truth(value: Any) -> Any:
    return _TRUTH.get(value.lower(), value) if isinstance(value, Bare) else value


def _truth_or_text(value: Any) -> Any:
    if not isinstance(value, str | bool):
        raise Fault("This must be true, false or text.")
    return _truth(value)


def _code(value: Any) -> Any:
    return CodeName(value) if isinstance(value, str) else value


def _duration(value: Any) -> Any:
    found = _DURATION.fullmatch(str(value))
    if not found:
        raise Fault("This must be a number of seconds, or a time such as 90s, 15m, 4h or 2d.")
    return float(found[1]) * _UNITS[found[2]]


def name_or_section(value: Any, section: type[Section], expected: str) -> Any:
    """Take a name as it is, and a mapping as a `section`."""
    if isinstance(value, dict):
        return section.model_validate(value)
    if not (isinstance(value, str) and value.strip()):
        raise Fault(f"This must be {expected}.")
    return value


def _name_or_redaction(value: Any) -> Any:
    return name_or_section(value, Redaction, "full, summary, none, a function's name, or {redact: PATTERN}")


def _context(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.lower() if value.lower() in ("full", "summary", "none") else CodeName(value)


def _text_or_function(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, dict) and value.keys() == {"function"}:
        return Computed.model_validate(value)
    raise Fault("This must be text, or {function: NAME}. Put text that holds ': ' in quotes, or under '|'.")


def _no_settings(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() != {"function"}:
        raise Fault("Declare a model with settings under 'models', and give only its name here.")
    return value


def _model(value: Any) -> Any:
    return ModelName(value) if isinstance(value, str) else value


def _schema(value: Any) -> Any:
    written = schemas.typed(value)
    return CodeName(written) if isinstance(written, str) and schemas.is_import_path(written) else written


Many = Annotated[list[T], BeforeValidator(_listed), _OneOrMany()]
Name = Annotated[str, Field(pattern=r"\S")]
Member = Annotated[Name, AfterValidator(MemberName)]
Code = Annotated[Name, AfterValidator(CodeName)]
ModelReference = Annotated[Name, AfterValidator(ModelName)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]
Json = Annotated[dict[str, Any], BeforeValidator(as_json)]
Truth = BeforeValidator(_truth)
Note = Annotated[bool | str, BeforeValidator(_truth_or_text)]
Approval = Annotated[Note, AfterValidator(_code)]
Duration = Annotated[Seconds, BeforeValidator(_duration, json_schema_input_type=float | str)]
Schema = Annotated[Any, AfterValidator(_schema), WithJsonSchema({"type": ["object", "array", "string"]})]
Setting = Annotated[str, AfterValidator(secrets.without_secret)]
Settings = Annotated[dict[str, Setting], AfterValidator(secrets.without_secret_values)]


class Computed(Section):
    """A value that a function of `Context` gives at each step."""

    function: Code


class Redaction(Section):
    """A context filter that masks each match of some regular expressions."""

    redact: Annotated[Many[str], Field(min_length=1)]
    replacement: str = "***"


ContextRule = Annotated[
    Name | Redaction,
    BeforeValidator(_name_or_redaction),
    AfterValidator(_context),
    Field(examples=["full", "summary", "none"]),
]


def _setting_or_function(value: Any) -> Any:
    if isinstance(value, Computed):
        return value
    written = _text_or_function(value)
    return secrets.without_secret(written) if isinstance(written, str) else written


def _settings_or_function(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"function"}:
        return Computed.model_validate(value)
    return _SERVER_SETTINGS.validate_python(value)


def _without_secret_values(values: dict[str, Any]) -> dict[str, Any]:
    secrets.without_secret_values({name: value for name, value in values.items() if isinstance(value, str)})
    return values


ServerSetting = Annotated[str | Computed, BeforeValidator(_setting_or_function)]
ServerSettings = Annotated[dict[str, ServerSetting], AfterValidator(_without_secret_values)]
_SERVER_SETTINGS: TypeAdapter[Any] = TypeAdapter(ServerSettings)
Headers = Annotated[Computed | ServerSettings, BeforeValidator(_settings_or_function)]
Instructions = Annotated[str | Computed, BeforeValidator(_text_or_function)]
ModelChoice = Annotated[Instructions, BeforeValidator(_no_settings), AfterValidator(_model)]


def _flag_or_names(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if not isinstance(value, bool) and not (
        isinstance(names, list) and all(isinstance(n, str) for n in names)
    ):
        raise Fault("This must be true, false or a list of names.")
    return names


Which = Annotated[bool | list[str], BeforeValidator(_flag_or_names), Truth]
