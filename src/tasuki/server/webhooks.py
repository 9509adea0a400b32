"""A team's notices as HTTP requests, signed as the Standard Webhooks specification says."""

from __future__ import annotations

import asyncio
import base64
import hmac
import logging
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from time import time
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki.errors import UsageError
from tasuki.notices import Notice
from tasuki.server.callers import OWNER
from tasuki.server.outbox import Letter, Outbox
from tasuki.stores import Store
from tasuki.team import Team

if TYPE_CHECKING:
    from aiohttp import ClientSession

log = logging.getLogger("tasuki")

AnyTeam = TypeVar("AnyTeam", bound=Team[Any, Any, Any])

SECRET_VARIABLE = "TASUKI_WEBHOOK_SECRET"
RETRY_AFTER = (5, 60, 300, 1800, 7200, 18_000, 36_000, 36_000)

_SHORTEST_KEY = 24
_NEW_SECRET = "Make one with: echo whsec_$(openssl rand -base64 32)"
_FIELDS = ("status", "agent", "output", "pending", "jobs")


class Webhook:
    """Posts each `Notice` to `url`, at least once: `create_app(team, webhook=Webhook(url))`.

    Args:
        secret: `whsec_` and a key in base64; by default, $TASUKI_WEBHOOK_SECRET. To change keys without a
            gap, give both, with a space between them.
        retry_after: The seconds before each retry. Any answer but 2xx is a failure.
        timeout: The seconds that the receiver has to answer.
    """

    def __init__(
        self,
        url: str,
        secret: str | None = None,
        *,
        retry_after: Sequence[float] = RETRY_AFTER,
        timeout: float = 15.0,
    ) -> None:
        self._url = _checked_url(url)
        secrets = (os.environ.get(SECRET_VARIABLE, "") if secret is None else secret).split()
        if not secrets:
            raise UsageError(f"A webhook is signed, so set {SECRET_VARIABLE}. {_NEW_SECRET}")
        self._keys = [_key_of(each) for each in secrets]
        self._retry_after = tuple(retry_after)
        self._timeout = timeout
        self._outboxes: list[Outbox] = []

    def attach(self, team: AnyTeam) -> AnyTeam:
        """Return a copy of the team whose notices are also stored, for `deliver` to send."""
        store = team.threads.store
        if type(store).append_log is Store.append_log:
            raise UsageError(
                "A webhook's requests wait in the store's log. Implement the store's log methods."
            )
        outbox = Outbox(store, team.entry, self._retry_after)
        self._outboxes.append(outbox)

        async def notify(notice: Notice) -> None:
            try:
                await outbox.add([await _letter(store, notice)])
            finally:
                if team.notify:
                    await run_in_thread_if_sync(team.notify, notice)

        return team.override(notify=notify)

    async def deliver(self) -> None:
        """Send what the attached teams have stored, in any process, until cancelled."""
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=self._timeout)
        async with aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()) as session:
            await asyncio.gather(*(outbox.run(partial(self._send, session)) for outbox in self._outboxes))

    async def _send(self, session: ClientSession, letter: Letter) -> bool:
        body = letter.body.encode()
        try:
            headers = self._headers(letter.id, body)
            async with session.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                problem = "" if 200 <= response.status < 300 else f"status {response.status}"
        except Exception as error:
            problem = type(error).__name__  # its message may quote the URL, which may hold a token
        if problem:
            log.warning("The webhook for thread %r failed: %s.", letter.thread, problem)
        return not problem

    def _headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time()))
        signed = f"{message_id}.{now}.".encode() + body
        digests = [base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys]
        return {
            "Content-Type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{digest}" for digest in digests),
        }


async def _letter(store: Store, notice: Notice) -> Letter:
    info = await store.info(notice.thread)
    metadata = dict(info.metadata) if info else {}
    result = notice.result.to_json()
    data = {
        "thread": notice.thread,
        "owner": metadata.pop(OWNER, None),
        "metadata": metadata,
        "seq": max((event.seq for event in notice.result.events), default=0),
        **{field: result[field] for field in _FIELDS},
    }
    payload = {"type": f"thread.{notice.kind}", "timestamp": datetime.now(UTC), "data": data}
    body = msgspec.json.encode(payload).decode()
    return Letter(id=f"msg_{os.urandom(12).hex()}", thread=notice.thread, body=body)


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError("A webhook's address is a URL, such as https://example.com/hooks/tasuki.")
    return url


def _key_of(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise UsageError(
            f"A webhook's secret is 'whsec_' and {_SHORTEST_KEY} random bytes or more in base64. "
            f"{_NEW_SECRET}"
        )
    return key
