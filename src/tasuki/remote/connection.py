"""Reaching a remote agent. All requests go to the origin of its `url`, whatever its card or replies say."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from time import monotonic
from urllib.parse import unquote

import httpx
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.types import AgentCard

from tasuki._utils.schema import well_formed
from tasuki.models.http.transport import trusted_certificates
from tasuki.remote.failures import Failure, as_failures
from tasuki.remote_agent import TASUKI_EXTENSION, RemoteAgent

log = logging.getLogger("tasuki")

MAX_RESPONSE_BYTES = 64_000_000

_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_LONGEST_DESCRIPTION = 1000
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_CARD = 10
_SECONDS_BETWEEN_CARD_TRIES = 30


class Connection:
    """One user's requests to one agent. No cookie or credential outlives it."""

    def __init__(self, agent: RemoteAgent, headers: Mapping[str, str], http: httpx.AsyncClient) -> None:
        self.agent = agent
        self.headers = headers
        self.card = AgentCard()
        self._http = http
        self._url = httpx.URL(agent.url)

    @property
    def is_tasuki(self) -> bool:
        """Whether it is a Tasuki team, which never runs the same message twice."""
        return any(extension.uri == TASUKI_EXTENSION for extension in self.card.capabilities.extensions)

    @property
    def can_hand_back(self) -> bool:
        return any(
            extension.uri == TASUKI_EXTENSION and dict(extension.params).get("handsBack") is True
            for extension in self.card.capabilities.extensions
        )

    async def client(self) -> Client:
        """Return the SDK's client, reading the card if that is not known."""
        known = self.agent.known
        self.card = known.card = known.card or await self._read_card()
        known.description = known.description or _description_of(self.card)
        config = ClientConfig(
            httpx_client=self._http,
            supported_protocol_bindings=_BINDINGS,
            polling=not self.card.capabilities.streaming,
        )
        try:
            return ClientFactory(config).create(self.card)
        except ValueError:
            raise Failure("has a card that offers neither JSON-RPC nor HTTP+JSON.") from None

    async def download(self, url: str) -> bytes | None:
        """Return a file that a reply links to, or None unless it lies under the agent's own address."""
        if not self._is_own(url):
            return None
        with as_failures(self.headers):
            response = await self._http.get(url)
        return response.content if response.is_success else None

    def _is_own(self, url: str) -> bool:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            return False
        base = self._url.path.partition("/.well-known/")[0].rstrip("/")
        path = unquote(address.path)
        is_under = path.startswith(f"{base}/") and ".." not in path and not address.userinfo
        return is_under and (address.scheme, address.netloc) == (self._url.scheme, self._url.netloc)

    async def _read_card(self) -> AgentCard:
        resolver = A2ACardResolver(self._http, self.agent.url)
        path = "/" if self._url.path.endswith(".json") else None
        with as_failures(self.headers):
            card = await resolver.get_agent_card(path, {"timeout": _SECONDS_FOR_A_CARD})
            for interface in card.supported_interfaces:
                if interface.protocol_binding in _BINDINGS:
                    interface.url = self._at_own_origin(interface.url)
        return card

    def _at_own_origin(self, url: str) -> str:
        """Keep only the path. Many cards name `localhost`, and none may send credentials elsewhere."""
        return str(self._url.copy_with(raw_path=httpx.URL(url).raw_path))


@asynccontextmanager
async def connect(agent: RemoteAgent, headers: Mapping[str, str]) -> AsyncIterator[Connection]:
    async with httpx.AsyncClient(
        headers={**headers, "Accept-Encoding": "identity"},
        verify=trusted_certificates(),
        timeout=httpx.Timeout(None, connect=_SECONDS_TO_CONNECT),
        follow_redirects=False,
        event_hooks={"response": [_limit_size]},
    ) as http:
        yield Connection(agent, headers, http)


async def read_description(agent: RemoteAgent, headers: Mapping[str, str]) -> None:
    """Read the card for its description. A service that is down must not stop the rest of the team."""
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_CARD), connect(agent, headers) as connection:
            await connection.client()
    except (Failure, TimeoutError) as error:
        agent.known.retry_at = monotonic() + _SECONDS_BETWEEN_CARD_TRIES
        log.warning("%r has no description, because %s %s", agent, agent.url, str(error) or "is too slow.")


def _description_of(card: AgentCard) -> str:
    skills = " ".join(skill.description or skill.name for skill in card.skills)
    text = card.description.strip() or skills.strip() or card.name.strip() or "An agent in another service."
    return well_formed(text[:_LONGEST_DESCRIPTION])


async def _limit_size(response: httpx.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":  # its real size is unknown
        raise Failure("compressed its answer, though it was asked not to.")
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _LimitedStream(response.stream)


class _LimitedStream(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_RESPONSE_BYTES:
                raise Failure(f"sent more than {MAX_RESPONSE_BYTES:,} bytes in one answer.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
