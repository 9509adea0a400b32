"""HTTP, on aiohttp."""

from __future__ import annotations

import io
import os
import ssl
import sys
import urllib.request
from collections.abc import Mapping
from functools import cache

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from tasuki.errors import AuthenticationError
from tasuki.models.http import pools
from tasuki.models.http.errors import Failure, secrets_among
from tasuki.models.http.response import Response
from tasuki.models.settings import Settings

_LARGE_BODY = 2**20  # aiohttp wants more than this as a file, to send it in pieces


class HttpTransport:
    """Posts to one base URL. The environment is read once: aiohttp would do it in a thread on every call."""

    def __init__(self, url: str, headers: dict[str, str], settings: Settings, default_path: str = "") -> None:
        base = _parse(url, "base URL")
        self._base = base.with_path(default_path).with_query(base.query) if base.path == "/" else base
        self._origin = str(base.origin())
        self._urls: dict[str, URL] = {}
        self.headers = CIMultiDict({"user-agent": "tasuki", **headers})
        self.headers.update(settings.headers)
        for name, value in self.headers.items():
            if not (name + value).isprintable() or not (name + value).isascii():
                raise Failure(
                    f"The key or header {name!r} holds a character that HTTP forbids.", AuthenticationError
                )
        if (base.user or base.password) and "authorization" in self.headers:
            raise Failure(
                "Both a key and a password in the base URL are given. Remove one of them.",
                AuthenticationError,
            )
        self._proxy = _proxy_for(base)
        self._ssl = trusted_certificates() if base.scheme == "https" else True
        self._timeout = aiohttp.ClientTimeout(sock_connect=min(settings.timeout, 10))

    @property
    def secrets(self) -> list[str]:
        urls = filter(None, (self._base, self._proxy))
        passwords = [password for url in urls for password in (url.password, url.raw_password) if password]
        return [*passwords, *secrets_among([*self.headers.items(), *self._base.query.items()])]

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], response: Response) -> None:
        all_headers = self.headers
        if headers:
            all_headers = self.headers.copy()
            all_headers.update(headers)
        url = self._urls[path] if path in self._urls else self._url(path)
        pool = await pools.borrow(self._origin)
        try:
            answer = await pool.session.post(
                url,
                data=_payload(body),
                headers=all_headers,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._ssl,
                timeout=self._timeout,
            )
            await _read(answer, response)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError) as error:
            raise self._failure(error) from None
        finally:
            if pool.give_back():
                await pool.close()

    async def aclose(self) -> None:
        await pools.retire(self._origin)

    def _url(self, path: str) -> URL:
        route, _, query = path.partition("?")
        base = self._base
        version = route[: route.find("/", 1)]  # users write a base URL with or without it
        folder = base.path.rstrip("/").removesuffix(version if version.startswith("/v1") else "")
        url = base.with_path(folder + route).with_query(base.query).update_query(query)
        return self._urls.setdefault(path, url)

    def _failure(self, error: Exception) -> Failure:
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return Failure(f"Connecting to {self._origin} timed out.", retry=True)
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return Failure(
                f"The certificate of {self._origin} is not trusted ({error.certificate_error}). "
                "Add its authority to the system's certificates, or set SSL_CERT_FILE."
            )
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return Failure(f"The proxy answered {error.status} {error.message}.", retry=error.status >= 500)
        return Failure(f"The connection to {self._origin} failed: {error}", retry=True)


def _payload(body: bytes) -> aiohttp.Payload:
    if len(body) < _LARGE_BODY:
        return aiohttp.BytesPayload(body, content_type="application/json")
    return aiohttp.BytesIOPayload(io.BytesIO(body), content_type="application/json")


async def _read(answer: aiohttp.ClientResponse, response: Response) -> None:
    """Pass on an answer. aiohttp frees its connection at its end, so only one that is cut short needs it."""
    try:
        response.start(answer.status, answer.headers)
        while not answer.content.at_eof():
            response.feed(await answer.content.readany())
    except BaseException:
        answer.release()
        await answer.wait_for_close()
        raise


def _parse(address: str, what: str) -> URL:
    try:
        url = URL(address)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise Failure(f"The {what} must be an address that starts with http:// or https://.")
    return url


def _proxy_for(url: URL) -> URL | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if (
        not proxy
        or urllib.request.proxy_bypass(f"{url.host}:{url.port}")
        or urllib.request.proxy_bypass(url.host or "")
    ):
        return None
    return _parse(proxy if "://" in proxy else f"http://{proxy}", "proxy in the environment")


def trusted_certificates() -> ssl.SSLContext:
    return _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Trust the named certificates, or else the system's. aiohttp reads the variables only on import."""
    if sys.platform in ("darwin", "win32") and not (file or folder):
        import truststore  # OpenSSL cannot read these systems' stores

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise Failure(f"The certificates in SSL_CERT_FILE ({file}) cannot be read: {error}") from None
