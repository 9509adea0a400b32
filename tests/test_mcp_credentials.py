import asyncio
import base64
import contextvars
import hashlib
import json
import webbrowser
from urllib.parse import parse_qsl, urlencode

import pytest

pytest.importorskip("mcp")

import httpx2
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp
from mcp.server.mcpserver import Context as ServerContext
from mcp.server.mcpserver import MCPServer as Server
from mcp.server.mcpserver.exceptions import ToolError as ServerError
from mcp_hosting import hosting, last_result, listening, serving, use
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from tasuki import Agent, MCPServer, OAuth, Team, TeamError, UsageError, load_team
from tasuki.checks import check
from tasuki.errors import CallbackError, OutcomeUnknown
from tasuki.mcp import MCPUnavailable, link
from tasuki.testing import ScriptedModel, call


def token_of(ctx):
    return ctx.headers["authorization"].removeprefix("Bearer ")


def whoami_server():
    server = Server("s", log_level="CRITICAL")

    @server.tool()
    def whoami(ctx: ServerContext) -> str:
        return token_of(ctx)

    @server.tool()
    def session(ctx: ServerContext) -> str:
        return ctx.headers.get("mcp-session-id", "")

    @server.tool()
    def fail(ctx: ServerContext) -> str:
        raise ServerError(f"No stock for {token_of(ctx)}")

    return server


def team_of(server, *script):
    return Team(Agent("a", tools=[server]), model=ScriptedModel([*script], repeat=True))


def ask_who(request):
    if request.messages[-1].role == "tool":
        return json.dumps([last_result(request), [tool.name for tool in request.brief.tools]])
    return call(request.brief.tools[0].name)


@pytest.fixture
def connections():
    before = link._open.copy()
    return lambda: link._open - before


async def async_header(ctx):
    return f"Bearer {ctx.deps}"


@pytest.mark.parametrize(
    ("protocol", "headers"),
    [
        ("current", lambda ctx: {"Authorization": f"Bearer {ctx.deps}"}),
        ("sessions", {"Authorization": lambda ctx: f"Bearer {ctx.deps}"}),
        ("sse", {"Authorization": async_header}),
    ],
)
async def test_each_tenant_has_its_own_token_connection_and_tools(protocol, headers, connections):
    async def hide_from_guests(ctx, call_next):
        result = await call_next(ctx)
        if ctx.method == "tools/list" and "admin" not in ctx.request.headers["authorization"]:
            return {**result, "tools": result["tools"][:1]}
        return result

    remote = whoami_server()
    remote.middleware.append(hide_from_guests)
    tenants = ["admin", "guest-1", "guest-2"] * 3
    with hosting(remote, protocol) as url:
        async with team_of(MCPServer(url, headers=headers, approval=["fail"]), ask_who) as team:
            results = await asyncio.gather(*(team.run("Who?", deps=name) for name in tenants))
            assert len(connections()) == 3
        assert not connections()
    for name, result in zip(tenants, results, strict=True):
        offered = ["whoami", "session", "fail"] if name == "admin" else ["whoami"]
        assert json.loads(result.output) == [name, offered]


async def test_a_refused_tenant_is_not_offered_the_tools_of_another():
    def gate(headers):
        return 401 if "wrong" in headers["authorization"] else None

    with hosting(whoami_server(), gate=gate) as url:
        server = MCPServer(url, name="crm", headers={"Authorization": async_header})
        async with team_of(server, ask_who) as team:
            await team.run("Who?", deps="right")
            said, offered = json.loads((await team.run("Who?", deps="wrong")).output)
            assert json.loads((await team.run("Who?", deps="right")).output)[0] == "right"
    assert offered == ["reconnect_crm"]
    assert "HTTP 401" in said


async def test_a_missing_credential_stops_the_run_before_anything_is_sent():
    seen = []
    with hosting(whoami_server(), gate=seen.append) as url:
        server = MCPServer(url, headers={"Authorization": lambda ctx: ctx.deps["token"]})
        async with team_of(server, ask_who) as team:
            with pytest.raises(CallbackError, match="'Authorization' raised KeyError"):
                await team.run("Who?", deps={})
            with pytest.raises(TeamError, match="must return text, not NoneType"):
                await team.run("Who?", deps={"token": None})
            with pytest.raises(UsageError, match="pass it the Context"):
                await server.connect()
    assert not seen


async def test_a_shared_connection_never_takes_the_first_users_context_variable():
    user = contextvars.ContextVar("user")
    user.set("Bearer first-user")
    with hosting(whoami_server()) as url, pytest.raises(MCPUnavailable, match="must take the Context"):
        await MCPServer(url, headers={"Authorization": lambda: user.get()}).connect()


async def test_old_tenants_connections_are_closed(monkeypatch, connections):
    monkeypatch.setattr(link, "MAX_LINKS", 2)
    with hosting(whoami_server()) as url:
        async with team_of(MCPServer(url, headers={"Authorization": async_header}), ask_who) as team:
            for name in "abcda":
                assert json.loads((await team.run("Who?", deps=name)).output)[0] == name
            assert sum(not connection.is_spent for connection in connections()) == 2
        monkeypatch.setattr("tasuki.mcp.server.IDLE_SECONDS", 0.05)
        async with team_of(MCPServer(url, headers={"Authorization": async_header}), ask_who) as team:
            await team.run("Who?", deps="a")
            while connections():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            assert json.loads((await team.run("Who?", deps="a")).output)[0] == "a"


@pytest.mark.parametrize("protocol", ["current", "sessions", "sse"])
async def test_an_expired_token_is_read_again_and_a_refused_call_has_not_run(protocol):
    tokens = {"valid": "first-token", "held": "first-token"}

    def gate(headers):
        return tokens.get("status") or (None if headers["authorization"].endswith(tokens["valid"]) else 401)

    with hosting(whoami_server(), protocol, gate) as url:
        async with MCPServer(url, headers={"Authorization": lambda: f"Bearer {tokens['held']}"}) as server:
            session = await use(server, "session")
            tokens.update(valid="second-token", held="second-token")
            assert await use(server, "whoami") == "second-token"
            assert await use(server, "session") == session
            for status, error in ((403, MCPUnavailable), (429, MCPUnavailable), (502, OutcomeUnknown)):
                tokens["status"] = status
                with pytest.raises(error, match=f"HTTP {status}"):
                    await use(server, "whoami")
            tokens.update(status=None, valid="third-token")
            with pytest.raises(MCPUnavailable, match="HTTP 401"):
                await use(server, "whoami")
            tokens["held"] = "third-token"
            assert await use(server, "whoami") == "third-token"


class Issuer:
    """An authorization server, and the MCP server that trusts it, on one origin."""

    def __init__(self, origin):
        self.origin = origin
        self.url = f"{origin}/mcp"
        self.valid = set()
        self.grants = []
        self.challenges = {}
        self.person = "ann"
        self.inner = whoami_server().streamable_http_app()

    async def __call__(self, scope, receive, send):
        response = await self.respond(Request(scope, receive)) if scope["type"] == "http" else None
        await (response or self.inner)(scope, receive, send)

    async def respond(self, request):
        path = request.url.path
        if "protected-resource" in path:
            return JSONResponse({"resource": self.url, "authorization_servers": [self.origin]})
        if "authorization-server" in path:
            endpoints = {f"{name}_endpoint": f"{self.origin}/{name}" for name in _ENDPOINTS}
            return JSONResponse({"issuer": self.origin, **endpoints, **_SUPPORTED})
        if path == "/registration":
            return JSONResponse({**await request.json(), "client_id": "registered"}, 201)
        if path == "/authorization":
            query = request.query_params
            self.challenges[self.person] = query["code_challenge"]
            answer = urlencode({"code": self.person, "state": query["state"]})
            return RedirectResponse(f"{query['redirect_uri']}?{answer}", 302)
        if path == "/token":
            return self.token(dict(parse_qsl((await request.body()).decode())))
        if request.headers.get("authorization", "").removeprefix("Bearer ") not in self.valid:
            return Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
        return None

    def token(self, form):
        grant = form["grant_type"]
        if (
            grant == "client_credentials"
            and form.get("client_secret") != f"secret-of-{form.get('client_id')}"
        ):
            return JSONResponse({"error": "invalid_client"}, 401)
        if grant == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == self.challenges[form["code"]]
        owner = form.get("code") or form.get("refresh_token") or form["client_id"]
        self.grants.append(grant)
        token = f"{owner}-token-{len(self.grants)}"
        self.valid.add(token)
        renewal = {} if grant == "client_credentials" else {"refresh_token": owner}
        return JSONResponse({"access_token": token, "token_type": "Bearer", "expires_in": 3600, **renewal})


_ENDPOINTS = ("authorization", "token", "registration")
_SUPPORTED = {
    "response_types_supported": ["code"],
    "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
    "code_challenge_methods_supported": ["S256"],
}


@pytest.fixture
def issuer():
    with listening() as (sock, origin), serving(made := Issuer(origin), sock):
        yield made


async def test_a_person_signs_in_once_and_tokens_are_renewed_and_hidden(issuer, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True))
    async with MCPServer(issuer.url, auth=OAuth()) as server:
        assert await use(server, "whoami") == "ann-token-1"
        issuer.valid.clear()
        assert await use(server, "whoami") == "ann-token-2"
    async with team_of(MCPServer(issuer.url, auth=OAuth()), call("fail"), last_result) as team:
        assert (await team.run("Go")).output.endswith("No stock for [hidden]")
    assert issuer.grants == ["authorization_code", "refresh_token"]
    assert [file.stat().st_mode & 0o077 for file in (tmp_path / "tasuki").iterdir()] == [0]


async def test_each_tenant_signs_in_as_its_own_service(issuer, caplog):
    auth = OAuth(
        grant="client_credentials",
        issuer=issuer.origin,
        client_id=lambda ctx: ctx.deps[0],
        client_secret=lambda ctx: ctx.deps[1],
    )
    async with team_of(MCPServer(issuer.url, auth=auth), ask_who) as team:

        async def whoami(name, secret=None):
            result = await team.run("Who?", deps=(name, secret or f"secret-of-{name}"))
            return json.loads(result.output)[0]

        assert [await whoami(name) for name in "aba"] == ["a-token-1", "b-token-2", "a-token-1"]
        issuer.valid.clear()
        assert await whoami("b") == "b-token-3"
        refused = await whoami("a", "wrong-secret")
    assert "signing in failed" in refused
    assert "wrong-secret" not in refused + caplog.text + repr(auth)


async def test_each_user_of_an_application_signs_in_through_its_pages(issuer):
    app = OAuthApp("Desk", store=InMemoryOAuthStore(), redirect_uri="http://127.0.0.1:1/{issuer_hash}/back")
    server = MCPServer(issuer.url, auth=OAuth(app=app, user=lambda ctx: ctx.deps))
    async with team_of(server, ask_who) as team:
        assert "must sign in" in (await team.run("Who?", deps="ann")).output
        started = await app.auth(issuer.url, user_id="ann").start_authorization(session_id="s")
        async with httpx2.AsyncClient() as browser:
            callback = (await browser.get(started.url)).headers["location"]
        await app.finish_authorization(callback, user_id="ann", session_id="s")
        assert json.loads((await team.run("Who?", deps="ann")).output)[0] == "ann-token-1"
        assert "must sign in" in (await team.run("Who?", deps="bob")).output


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: OAuth(client_id="a"), "needs its issuer"),
        (lambda: OAuth(grant="client_credentials"), "needs issuer, client_id and client_secret"),
        (lambda: OAuth(user=lambda ctx: "ann"), "app and user together"),
        (lambda: OAuth(issuer="https://a.example", client_id=lambda ctx: "a"), "one person for all runs"),
        (lambda: MCPServer("python", auth=OAuth()), "are for a url"),
        (lambda: MCPServer("https://a.example", auth="token"), "A token goes in headers"),
        (lambda: MCPServer("https://a.example", auth=OAuth(), headers={"authorization": "x"}), "not both"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(make, words):
    with pytest.raises(TeamError, match=words):
        make()


TEAM_FILE = """
version: 1
modules: [tenants]
mcp:
  crm: {crm}
agents: {{a: {{tools: [crm]}}}}
"""


def team_file(folder, crm):
    (folder / "tenants.py").write_text(
        "def token(ctx):\n    return f'Bearer {ctx.deps}'\n"
        "def headers(ctx):\n    return {'Authorization': token(ctx)}\n"
        "def client(ctx):\n    return ctx.deps\n"
    )
    (folder / "team.yaml").write_text(TEAM_FILE.format(crm=crm))
    return folder / "team.yaml"


@pytest.mark.parametrize("headers", ["{function: headers}", "{Authorization: {function: token}, X-App: '1'}"])
async def test_a_team_file_gives_each_tenant_its_token(tmp_path, headers):
    with hosting(whoami_server()) as url:
        file = team_file(tmp_path, f"{{url: '{url}', headers: {headers}, resources: yes, elicitation: no}}")
        async with load_team(file, model=ScriptedModel([ask_who], repeat=True)) as team:
            answers = [json.loads((await team.run("Who?", deps=name)).output) for name in "ab"]
    assert [said for said, _ in answers] == ["a", "b"]
    assert "read_resource" in answers[0][1]


async def test_a_team_file_signs_in_with_a_secret_from_the_environment(tmp_path, issuer, monkeypatch):
    client = "client_id: {function: client}, client_secret: '${CRM_SECRET}'"
    auth = f"{{grant: client_credentials, issuer: '{issuer.origin}', {client}}}"
    file = team_file(tmp_path, f"{{url: '{issuer.url}', auth: {auth}}}")
    async with load_team(file, model=ScriptedModel([ask_who], repeat=True)) as team:
        monkeypatch.setenv("CRM_SECRET", "secret-of-a")
        assert json.loads((await team.run("Who?", deps="a")).output)[0] == "a-token-1"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("auth: oauth", None),
        ("auth: hunter2", "A token goes under 'headers'"),
        ("auth: {issuer: 'https://a.example', client_id: a, client_secret: hunter2}", "never holds a key"),
        ("auth: {client_id: a}", "needs its issuer"),
        ("headers: {Authorization: hunter2, X-User: {function: client}}", "never holds a key"),
        ("headers: {Authorization: {function: tokn}}", "Did you mean 'token'"),
        ("headers: {X-User: [a]}", "must be text, or {function: NAME}"),
    ],
)
def test_a_team_files_sign_in_is_checked(tmp_path, settings, words):
    findings = check(team_file(tmp_path, f"{{url: 'https://crm.example/mcp', {settings}}}"))
    assert [words in finding.message for finding in findings] == ([True] if words else [])
    assert "hunter2" not in repr(findings)


def test_check_warns_of_plain_http_and_of_clashing_resource_tools():
    def codes(*servers):
        return [finding.code for finding in check(Team(Agent("a", tools=[*servers])))]

    assert codes(MCPServer("http://crm.example/mcp", auth=OAuth())) == ["unencrypted-credentials"]
    assert codes(MCPServer("http://crm.example", headers={"X-Api-Key": "k"})) == ["unencrypted-credentials"]
    assert codes(MCPServer("http://127.0.0.1/mcp", auth=OAuth()), MCPServer("http://crm.example")) == []
    wiki = MCPServer("https://wiki.example", resources=True)
    assert codes(wiki, MCPServer("https://crm.example", resources=True)) == ["resource-clash"]
    assert codes(wiki, MCPServer("https://crm.example", resources=True, prefix="crm")) == []
