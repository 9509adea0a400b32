"""Signing in to a server with OAuth. The MCP SDK runs the protocol, and renews the tokens."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.mcp.settings import Text, takes_context, text_for_connection, text_for_run

if TYPE_CHECKING:
    import httpx2
    from mcp.client import oauth as sdk

Grant = Literal["authorization_code", "client_credentials"]


@dataclass(frozen=True, kw_only=True, repr=False)
class OAuth:
    """How to sign in to an MCP server, for `MCPServer(auth=...)`. Tokens are renewed as they expire.

    With no arguments, whoever runs the program signs in once, in their browser.

    Attributes:
        grant: `"client_credentials"` signs in as a service, with no person and no browser.
        issuer: The authorization server that `client_id` is registered with.
        client_id: A client that you have registered. Without it, one is registered for you.
        client_secret: That client's secret.
        scopes: The scopes to ask for, in place of those that the server suggests.
        redirect_uri: The loopback address that the client is registered with. By default, any free port.
        client_metadata_url: The URL of your Client ID Metadata Document.
        directory: Where tokens from a browser are kept. By default, `~/.config/tasuki`.
        app: The MCP SDK's `OAuthApp`, for an application whose users each sign in through its own pages.
        user: With `app`, a function of `Context` that gives the id of the user whose tokens to send.
    """

    grant: Grant = "authorization_code"
    issuer: Text | None = None
    client_id: Text | None = None
    client_secret: Text | None = None
    scopes: Sequence[str] | None = None
    redirect_uri: str | None = None
    client_metadata_url: str | None = None
    directory: str | os.PathLike[str] | None = None
    app: sdk.OAuthApp | None = None
    user: Text | None = None

    def __post_init__(self) -> None:
        if self.grant not in ("authorization_code", "client_credentials"):
            raise TeamError("OAuth's grant is 'authorization_code' or 'client_credentials'.")
        if isinstance(self.scopes, str):
            object.__setattr__(self, "scopes", self.scopes.split())
        if bool(self.app) != bool(self.user):
            raise TeamError("OAuth takes app and user together: the app holds each user's tokens.")
        if self.app and (self.issuer or self.client_id or self.scopes or self.redirect_uri or self.directory):
            raise TeamError("OAuth with an app takes only user. Set the rest on the OAuthApp.")
        if self.grant == "client_credentials" and not (self.client_id and self.client_secret):
            raise TeamError("The client_credentials grant needs issuer, client_id and client_secret.")
        if self.client_id and not self.issuer:
            raise TeamError("OAuth's client_id needs its issuer, so that no other server gets its secret.")
        if self.client_secret and not self.client_id:
            raise TeamError("OAuth's client_secret needs its client_id.")
        if self.opens_browser and any(map(takes_context, self.settings().values())):
            raise TeamError("A browser signs in one person for all runs. For many, use OAuth(app=, user=).")

    @property
    def opens_browser(self) -> bool:
        return self.app is None and self.grant == "authorization_code"

    def settings(self) -> dict[str, Any]:
        """Return the fields that are set and may be functions."""
        fields = {name: getattr(self, name) for name in ("issuer", "client_id", "client_secret", "user")}
        return {name: value for name, value in fields.items() if value is not None}

    async def for_run(self, ctx: Context) -> OAuth:
        """Return a copy in which each function of the `Context` is replaced by its value."""
        values = {name: await text_for_run(value, ctx, name) for name, value in self.settings().items()}
        return replace(self, **values)

    async def http_auth(self, url: str, sign_in: sdk.AuthorizationHandler) -> httpx2.Auth:
        """Return the SDK's object that adds tokens to requests. `sign_in` sends a person to a browser."""
        from mcp.client import oauth as sdk

        given = {name: await text_for_connection(value, name) for name, value in self.settings().items()}
        try:
            if self.app:
                return self.app.auth(url, user_id=given["user"])
            if self.grant == "client_credentials":
                return sdk.ClientCredentialsAuth(
                    url,
                    issuer=given["issuer"],
                    client_id=given["client_id"],
                    client_secret=given["client_secret"],
                    scopes=self.scopes or [],
                )
            app = sdk.OAuthApp(
                "Tasuki",
                store=sdk.FileOAuthStore(Path(self.directory or _default_directory()), encryption_key=None),
                authorization_handler=sign_in,
                client_metadata_url=self.client_metadata_url,
                server_settings={url: self._browser_settings(given)},
            )
            return app.auth(url, user_id="local")
        except ValueError as error:
            raise TeamError(f"its OAuth settings cannot be used: {error}") from None

    def _browser_settings(self, given: dict[str, Any]) -> sdk.ServerSettings:
        from mcp.client import oauth as sdk

        return sdk.ServerSettings(
            client=sdk.RegisteredClient(**given) if "client_id" in given else None,
            issuer=given.get("issuer"),
            scopes=self.scopes,
            redirect_uri=self.redirect_uri,
            # A redirect must say which issuer it comes from, unless there can be only one.
            allow_fixed_redirect_uri="issuer" in given,
        )


def _default_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "tasuki")
