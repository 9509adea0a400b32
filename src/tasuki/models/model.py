"""A model, by name."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Self, Unpack
from urllib.parse import urlsplit

from tasuki.completion import AgentPrompt, ChatModel, Listener, Reply, Request
from tasuki.errors import TeamError, UsageError, nearest
from tasuki.models.hosts import HOSTS
from tasuki.models.settings import ModelSettings, check_settings


class Model:
    """A provider's model and how to call it, such as `Model("anthropic:claude-sonnet-5-5", retries=4)`.

    `base_url` and `api_key` default to the variables that the vendor's SDK reads, at the first call.
    `client` is a client of the openai or anthropic SDK, which then signs and sends the requests.
    `fallback` answers when this model cannot. `like` names the model that an alias stands for.
    One object serves any number of threads and event loops.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        fallback: str | ChatModel | Sequence[str | ChatModel] | None = None,
        **settings: Unpack[ModelSettings],
    ) -> None:
        self._name = name
        self._given: dict[str, Any] = dict(settings)
        access = {"base_url": base_url, "api_key": api_key, "client": client}
        self._access = {key: value for key, value in access.items() if value is not None}
        self._fallbacks = _as_models(fallback)
        if _provider(name) == "local":
            self._own  # noqa: B018 (it checks its own settings, and should do so now)
        else:
            self._settings = check_settings(name, settings)
            _check_access(name, **access)
            if self._settings.like and _provider(self._settings.like) == "local":
                raise TeamError(f"Model {name!r}: like= names a hosted model, such as 'vllm:qwen3'.")

    @property
    def name(self) -> str:
        """The "provider:name" that this model was given."""
        return self._name

    @property
    def priced(self) -> bool:
        """Whether the cost of every reply can be known, a fallback's included."""
        return all(model.priced for model in (self._own, *self._fallbacks))

    @cached_property
    def public_settings(self) -> dict[str, Any]:
        """Its host and port, and whichever sampling settings and limits it was given. None is a secret."""
        names = ("temperature", "top_p", "max_tokens", "stop")
        settings = {name: self._given[name] for name in names if self._given.get(name) is not None}
        if self._name.startswith("local:"):
            return settings
        url = urlsplit(self._locate()[1])
        if not url.hostname:
            return settings
        return settings | {"host": url.hostname, "port": url.port or (443 if url.scheme == "https" else 80)}

    async def complete(self, request: Request, listener: Listener) -> Reply:
        """Answer a request, with retries and fallbacks, or raise a `ModelError`."""
        if not self._fallbacks:
            return await self._own.complete(request, listener)
        from tasuki.models.http.retries import first_answer

        return await first_answer((self._own, *self._fallbacks), request, listener)

    def preview(self, request: Request) -> dict[str, Any]:
        """Return the body that `request` is sent as, unstreamed. It needs no key and holds none."""
        preview = getattr(self._own, "preview", None)
        if preview is None:
            raise UsageError(f"{self._name} runs in this process, so it has no request body to show.")
        body: dict[str, Any] = preview(request)
        return body

    def each_alone(self) -> list[ChatModel]:
        """Return this model and each of its fallbacks, none of which falls back."""
        chain: list[ChatModel] = [self._alone]
        for fallback in self._fallbacks:
            chain += fallback.each_alone() if isinstance(fallback, Model) else [fallback]
        return chain

    def check_hosted_tools(self, prompt: AgentPrompt) -> None:
        """Raise a `TeamError` if this model, or a fallback, cannot run the prompt's hosted tools."""
        if self._name.startswith("local:"):
            if prompt.hosted:
                raise TeamError(f"{self._name} runs in this process, so it has no {prompt.hosted[0]!r}.")
        else:
            _, _, codec = self._locate()
            codec.hosted_tools(prompt)
        for fallback in self._fallbacks:
            if isinstance(fallback, Model):
                fallback.check_hosted_tools(prompt)

    async def aclose(self) -> None:
        """Close connections. The model may still be used afterwards."""
        if "_own" in self.__dict__:
            await self._own.aclose()
        for model in self._fallbacks:
            await model.aclose()

    def _locate(self) -> tuple[Any, str, Any]:
        """Return its host, its URL and its codec. That needs no key, and does not load the HTTP client."""
        from tasuki.models.providers import locate

        address = {key: value for key, value in self._access.items() if key != "api_key"}
        return locate(self._name, self._settings, **address)

    @cached_property
    def _alone(self) -> Self:
        """A copy without fallbacks. It keeps the class, since a subclass may change how it is called."""
        if not self._fallbacks:
            return self
        alone = object.__new__(type(self))
        vars(alone).update(vars(self), _fallbacks=())
        return alone

    @cached_property
    def _own(self) -> ChatModel:
        """This model without its fallbacks. Its modules are slow to import, so they wait until now."""
        if self._name.startswith("local:"):
            from tasuki.models.local import LocalModel

            return LocalModel(self._name.removeprefix("local:"), **self._access, **self._given)
        from tasuki.models.http.client import RemoteModel

        return RemoteModel(self._name, self._settings, **self._access)

    def __repr__(self) -> str:
        fallback = f", fallback={list(self._fallbacks)!r}" if self._fallbacks else ""
        return f"Model({self._name!r}{fallback})"

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no secret: the process that loads it reads its own environment."""
        if "client" in self._access:
            raise UsageError(
                f"{self!r} holds an SDK client, which cannot be pickled. Build it where it runs."
            )
        public = {key: value for key, value in self._given.items() if key not in ("headers", "credentials")}
        base_url = self._access.get("base_url") and _without_secrets(self._access["base_url"])
        return partial(Model, base_url=base_url, fallback=self._fallbacks, **public), (self._name,)


def _without_secrets(url: str) -> str:
    from tasuki.models.http.errors import secrets_among

    address, _, query = url.partition("?")
    kept = [field for field in query.split("&") if not secrets_among([(field.partition("=")[0], "")])]
    return f"{address}?{'&'.join(kept)}".removesuffix("?")


def _provider(name: object) -> str:
    if not isinstance(name, str):
        raise TeamError(f"A model's name is text, such as 'openai:gpt-5.5', not a {type(name).__name__}.")
    provider, _, model = name.partition(":")
    if not model.strip() and name != "local:":
        raise TeamError(
            f"The model {name!r} must be named 'provider:name', such as 'openai:gpt-5.5' or "
            f"'anthropic:claude-sonnet-5-5'. The providers are {', '.join(HOSTS)} and local."
        )
    if provider != "local" and provider not in HOSTS:
        hint = "Did you mean 'google'?" if provider == "gemini" else nearest(provider, [*HOSTS, "local"])
        raise TeamError(
            f"The model {name!r} names an unknown provider. {hint} For any other compatible server, "
            "use Model('openai-chat:NAME', base_url=...)."
        )
    return provider


def _check_access(name: str, base_url: object, api_key: object, client: object) -> None:
    if base_url is not None and not (
        isinstance(base_url, str) and base_url.startswith(("http://", "https://"))
    ):
        raise TeamError(f"Model {name!r}: base_url must be text that starts with http:// or https://.")
    if base_url is not None and "@" in base_url.split("/")[2]:
        raise TeamError(f"Model {name!r}: base_url holds a password. Pass it as api_key or in headers.")
    if api_key is not None and not isinstance(api_key, str):
        raise TeamError(f"Model {name!r}: api_key must be text, not a {type(api_key).__name__}.")
    if client is None:
        return
    if base_url or api_key:
        raise TeamError(f"Model {name!r}: a client has its own URL and key, so omit base_url and api_key.")
    api = HOSTS[_provider(name)].api
    if api == "gemini":
        raise TeamError(
            f"Model {name!r} takes no client. For Vertex AI, use 'vertex:NAME' with credentials=."
        )
    sdk = "anthropic" if api == "anthropic" else "openai"
    if not any(kind.__module__.partition(".")[0] == sdk for kind in type(client).__mro__):
        raise TeamError(f"Model {name!r} takes a client of the {sdk} SDK, not a {type(client).__name__}.")


def _as_models(fallback: object) -> tuple[ChatModel, ...]:
    if fallback is None:
        return ()
    if isinstance(fallback, str):
        return (Model(fallback),)
    if isinstance(fallback, list | tuple):
        return tuple(model for entry in fallback for model in _as_models(entry))
    # `isinstance` with the protocol would read `priced`, and so load the price list.
    if not hasattr(fallback, "complete"):
        raise TeamError(
            f"A fallback is a model, its name or a list of them, not a {type(fallback).__name__}."
        )
    return (fallback,)  # type: ignore[return-value]
