"""The conversation that every contender holds."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

Run = Callable[[list[Any]], Awaitable[str]]
Stream = Callable[[], Awaitable[int]]

VARIANT = os.environ.get("BENCH_VARIANT", "")
MODEL = "gpt-4o-mini"
KEY = "mock"
TRIAGE = "ROLE_TRIAGE Route the user to the right specialist."
BILLING = "ROLE_BILLING Answer billing questions using your tools."
SUPPORT = "ROLE_SUPPORT Answer technical questions."
WRITER = "ROLE_WRITER Write a long text."
QUESTION = "Is invoice A1 paid?"
ANSWER = "Your invoice is paid in full."
INVOICE_MARK = "INVOICE-OK"
DELTAS = 2000


async def lookup_invoice(invoice_id: str) -> str:
    """Look up an invoice by id."""
    return f"{INVOICE_MARK} {invoice_id}"


def transport() -> Any:
    """The openai SDK's aiohttp transport in that variant, else `None` for its default."""
    if VARIANT != "aiohttp":
        return None
    from openai import DefaultAioHttpClient

    return DefaultAioHttpClient()


def openai_client(url: str) -> Any:
    from openai import AsyncOpenAI

    # The default connect timeout of 5 s would fire once 1,000 runs saturate the event loop.
    return AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0, timeout=600, http_client=transport())
