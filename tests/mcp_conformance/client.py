"""The client that the official MCP conformance suite drives: an agent that calls each of a server's tools.

scripts/mcp_conformance.sh runs it. The suite gives the server's URL as the argument.
"""

import asyncio
import json
import os
import sys
import tempfile
import webbrowser

import httpx2
import jwt
from mcp.client.oauth import ClientCredentialsAuth

from tasuki import Agent, Answer, MCPServer, OAuth, Team
from tasuki.testing import ScriptedModel, call

URL = sys.argv[-1]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SAMPLES = {"number": 1, "integer": 1, "string": "text", "boolean": True}


def visit(url):
    """Stand in for a person who signs in. The suite's issuer approves at once."""
    httpx2.get(url, follow_redirects=True)


def issuer():
    """A user knows where their client is registered. The suite says so only through the server."""
    origin = httpx2.URL(URL).copy_with(path="/")
    metadata = httpx2.get(origin.join("/.well-known/oauth-protected-resource/mcp")).json()
    return metadata["authorization_servers"][0]


async def signed_assertion(context):
    claims = {"iss": GIVEN["client_id"], "sub": GIVEN["client_id"], "aud": issuer(), "exp": 2**32, "jti": "1"}
    return jwt.encode(claims, GIVEN["private_key_pem"], GIVEN.get("signing_algorithm", "ES256"))


def auth(directory):
    client = {key: GIVEN[key] for key in ("client_id", "client_secret") if key in GIVEN}
    if not SCENARIO.startswith("auth/"):
        return None
    if SCENARIO == "auth/client-credentials-jwt":
        return ClientCredentialsAuth(
            URL, issuer=issuer(), scopes=[], assertion_provider=signed_assertion, **client
        )
    if SCENARIO == "auth/client-credentials-basic":
        return OAuth(grant="client_credentials", issuer=issuer(), **client)
    if client:
        return OAuth(issuer=issuer(), directory=directory, **client)
    return OAuth(
        client_metadata_url="https://conformance-test.local/client-metadata.json", directory=directory
    )


def sample(schema):
    fields = schema.get("properties", {})
    return {name: SAMPLES.get(fields[name].get("type")) for name in schema.get("required", ())}


def call_everything(request):
    if SCENARIO == "json-schema-2020-12-preservation":
        [shown] = [tool for tool in request.brief.tools if tool.name == "json_schema_2020_12_tool"]
        return call("json_schema_echo", schema=shown.parameters)
    if "toolCalls" in GIVEN:
        return [call(each["name"], **each["arguments"]) for each in GIVEN["toolCalls"]]
    return [call(tool.name, **sample(tool.parameters)) for tool in request.brief.tools] or "No tools."


async def main(directory):
    model = ScriptedModel([call_everything, "Done."])
    server = MCPServer(URL, auth=auth(directory))
    async with server, Team(Agent("a", tools=[server]), model=model) as team:
        result = await team.run("Go.")
        while result.pending:
            answers = {asked.id: Answer(sample(asked.schema)) for asked in result.pending}
            result = await team.resume(result.thread, answers)
        if SCENARIO == "http-standard-headers":
            await server.read_resource((await server.list_resources())[0].uri)
            await server.get_prompt((await server.list_prompts())[0].name)
    for message in model.shown("a").messages:
        print(message.content)


if __name__ == "__main__":
    webbrowser.open = visit
    with tempfile.TemporaryDirectory() as tokens:
        asyncio.run(main(tokens))
