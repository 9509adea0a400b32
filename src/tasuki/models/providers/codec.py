"""What the APIs' codecs share. A codec turns a request into bytes and bytes into a reply, with no I/O."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from tasuki.completion import AgentPrompt, Listener, Request
from tasuki.errors import TeamError
from tasuki.hosted import HostedTool, ProviderTool
from tasuki.models.extra_body import merged
from tasuki.models.hosts import HOSTS, Host
from tasuki.models.profiles import Profile, find_profile
from tasuki.models.providers.reader import Continuation, Reader
from tasuki.models.providers.target import Target
from tasuki.models.providers.transcript import Transcript
from tasuki.models.providers.wire import Json, dumps, present
from tasuki.models.settings import Settings


class Mode(Struct, frozen=True, gc=False):
    """The options that may differ between requests with the same prompt."""

    stream: bool
    force: bool
    may_think: bool


class Codec(Target, ABC):
    """One model's requests and replies. `name` is its "provider:name"."""

    history_field: ClassVar[str]
    reader_type: ClassVar[type[Reader]]
    headers: ClassVar[dict[str, str]] = {}
    hosted_options: ClassVar[tuple[str, ...]] = ()  # the options of hosted tools that the API takes

    def __init__(self, name: str, host: Host, settings: Settings, profile: Profile | None = None) -> None:
        super().__init__(name, host, settings, profile)
        # Equal codecs share their cached bytes, so a model made anew for each run adds nothing.
        shape = astuple(replace(settings, headers={}, credentials=None))
        self._key = f"codec {hash((name, host, self.profile, repr(shape)))}"

    @abstractmethod
    def path(self, stream: bool) -> str:
        """Return where a request goes, below the base URL."""

    @abstractmethod
    def fields(self, prompt: AgentPrompt, mode: Mode) -> Json:
        """Return all of the body but the conversation."""

    @abstractmethod
    def new_transcript(self, request: Request) -> Transcript:
        """Return an empty transcript."""

    def hosted_tool(self, tool: HostedTool) -> Json:
        """Return the entry in `tools` for one of the portable hosted tools."""
        raise TeamError(f"{self.name} has no {type(tool).__name__}().")

    def request_headers(self, prompt: AgentPrompt) -> dict[str, str]:
        """Return the headers that only some requests need."""
        return {}

    @property
    def must_stream(self) -> bool:
        return False

    def with_profile(self, profile: Profile) -> Codec:
        return type(self)(self.name, self.host, self.settings, profile)

    def reader(
        self, request: Request, on_text: Callable[[str], None] | None = None, listener: Listener | None = None
    ) -> Reader:
        """Return a reader for one reply. It streams text to `on_text`, and all else to `listener`."""
        return self.reader_type(self, request, on_text, listener)

    def transcript(self, request: Request) -> Transcript:
        """Return the part of the request's view that is encoded already."""
        transcript: Transcript | None = request.memo.get(self._key)
        if transcript is None or not transcript.can_extend(request.messages):
            transcript = request.memo[self._key] = self.new_transcript(request)
        return transcript

    def encode(self, request: Request, stream: bool = False, more: Continuation | None = None) -> bytes:
        """Return the body of a request. Only the messages that this view has not sent before are encoded."""
        transcript = self.transcript(request)
        turns = transcript.extend(request.messages)
        prompt = request.brief
        mode = Mode(stream, request.require_tool and bool(prompt.tools), transcript.may_think)
        heads = prompt.__dict__.setdefault(self._key, {})
        head = heads.get(mode)
        if head is None:
            head = heads[mode] = self._head(prompt, mode)
        if more:
            head = self._head(prompt, mode, more.fields)
            turns += [b",", dumps(more.turn)] if more.turn else []
        return b"".join((head, *turns, b"]}"))

    def drop_reasoning(self, request: Request) -> bool:
        """Stop sending the provider's own parts of this view so far. Return False if there were none."""
        if not self.transcript(request).has_native_parts:
            return False
        transcript = request.memo[self._key] = self.new_transcript(request)
        transcript.extend([message.replace(native=None) for message in request.messages])
        return True

    def sampling(self, *, reasons: bool) -> Json:
        """Return `temperature` and `top_p`, unless the model would refuse them."""
        if self.profile.sampling == "never" or (reasons and self.profile.sampling == "without_reasoning"):
            return {}
        return present(temperature=self.settings.temperature, top_p=self.settings.top_p)

    def forces_call(self, prompt: AgentPrompt, mode: Mode) -> bool:
        """A model that is forced to call a function cannot use a hosted tool first."""
        return mode.force and self.profile.forced_tools and not self.has_hosted_tools(prompt)

    def hosted_tools(self, prompt: AgentPrompt) -> list[Json]:
        """Return the prompt's hosted tools as the API takes them, or raise a `TeamError`."""
        if prompt.hosted and prompt.tools and not self.profile.hosted_with_functions:
            raise TeamError(
                f"{self.name} cannot use {prompt.hosted[0]!r} beside other tools or handoffs. "
                "Use a newer model, or give the tool to an agent of its own and call that with as_tool()."
            )
        return [self._checked_hosted_tool(tool) for tool in prompt.hosted]

    def _checked_hosted_tool(self, tool: HostedTool) -> Json:
        if isinstance(tool, ProviderTool):
            if not self._serves(tool.provider):
                raise TeamError(f"{self.name} cannot run a ProviderTool for {tool.provider!r}.")
            return dict(tool.spec)
        if tool.name not in self.profile.hosted_tools:
            responses = self.host.name.removesuffix("-chat")
            hint = "Choose a model that has it, or write a tool of your own."
            if tool.name in find_profile(responses, self.model).hosted_tools:
                hint = f"Use '{responses}:{self.model}'."
            raise TeamError(f"{self.name} has no {type(tool).__name__}(). {hint}")
        for option in tool.options:
            if option not in self.hosted_options:
                raise TeamError(f"{self.name} cannot apply {option} to {type(tool).__name__}().")
        return self.hosted_tool(tool)

    def _serves(self, provider: str) -> bool:
        """Return True for this model's provider, and for another name of the same vendor's API."""
        if provider == self.name.partition(":")[0]:
            return True
        other = HOSTS.get(provider)
        return other is not None and other.api == self.host.api != "chat"

    def _head(self, prompt: AgentPrompt, mode: Mode, more: Json | None = None) -> bytes:
        """Return the body up to the opening bracket of the conversation."""
        fields = self.fields(prompt, mode)
        for path in self.profile.omit:
            parent, _, child = path.partition(".")
            if not child:
                fields.pop(parent, None)
            elif parent in fields:
                fields[parent] = merged(fields[parent], {child: None})
        fields = merged(fields, self.settings.extra_body)
        return dumps({**fields, **(more or {}), self.history_field: []})[:-2]
