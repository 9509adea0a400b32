"""Gemini on Vertex AI, signed in through google-auth."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Mapping
from typing import Any

from tasuki.errors import AuthenticationError, MissingExtra
from tasuki.models.http.errors import Failure
from tasuki.models.http.response import Response
from tasuki.models.http.transport import HttpTransport
from tasuki.models.settings import Settings

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class VertexTransport:
    """HTTP with a token that is renewed before it expires. With an API key, Vertex needs neither."""

    def __init__(self, url: str, api_key: str | None, settings: Settings) -> None:
        self._location = settings.location or os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        self._project = settings.project or os.environ.get("GOOGLE_CLOUD_PROJECT")
        self._credentials: Any = settings.credentials
        self._api_key = api_key
        self._ready = False
        self._lock = threading.Lock()
        headers = {"x-goog-api-key": api_key} if api_key else {}
        self._http = HttpTransport(url or _address(self._location), headers, settings)

    @property
    def secrets(self) -> list[str]:
        return self._http.secrets

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], response: Response) -> None:
        if not self._api_key:
            if not (self._ready and self._credentials.valid):
                await asyncio.to_thread(self._sign_in)
            self._credentials.apply(self._http.headers)
        if path.startswith("/models/"):
            path = f"/publishers/google{path}"
        if not (self._api_key or path.startswith("/projects/")):
            path = f"/projects/{self._project}/locations/{self._location}{path}"
        await self._http.post(f"/v1{path}", body, headers, response)

    async def aclose(self) -> None:
        await self._http.aclose()

    def _sign_in(self) -> None:
        try:
            import google.auth
            from google.auth.credentials import with_scopes_if_required
            from google.auth.exceptions import GoogleAuthError, TransportError
            from google.auth.transport.requests import Request
        except ImportError:
            raise MissingExtra("Gemini on Vertex AI", "vertex") from None
        with self._lock:
            try:
                credentials = self._credentials
                project = None
                if not credentials:
                    credentials, project = google.auth.default()
                self._credentials = with_scopes_if_required(credentials, _SCOPES)  # type: ignore[no-untyped-call]
                if not self._credentials.valid:
                    self._credentials.refresh(Request())
            except TransportError as error:
                raise Failure(f"Google's sign-in could not be reached: {error}", retry=True) from None
            except GoogleAuthError as error:
                raise Failure(f"Google's sign-in failed: {error}", AuthenticationError) from None
            self._project = self._project or project or getattr(self._credentials, "project_id", None)
            if not self._project:
                raise Failure("It has no project. Set GOOGLE_CLOUD_PROJECT, or pass project.")
            self._ready = True


def _address(location: str) -> str:
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"
