"""Credentials go to the agent's own origin and nowhere else, whatever its card or its replies say."""

import logging
import traceback

import pytest
from a2a.helpers import new_data_part, new_text_part, new_url_part
from helpers import of_type
from remote.services import answer
from starlette.responses import JSONResponse, RedirectResponse, Response

from tasuki import CallbackError, Context, RemoteAgent, RemoteAgentError, Team
from tasuki.page_tools import PAGE_RESULT

TOKEN = "tok-4f9a1c"


def team_of(service, **options):
    options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "retries": 0} | options
    return Team(RemoteAgent("billing", service.url, **options), store=":memory:")


async def test_each_users_headers_come_from_the_context_and_are_not_stored(serve):
    def headers(ctx: Context):
        return {"Authorization": f"Bearer {ctx.deps}"}

    service = await serve()
    team = team_of(service, headers=headers)
    for user in ("tok-ann", "tok-bob"):
        await team.run("go", thread=user[4:], deps=user)
        assert service.requests[-1][1]["authorization"] == f"Bearer {user}"
        assert user not in str(await team.threads.export(user[4:]))


async def test_nothing_is_sent_if_the_headers_function_fails(serve):
    service = await serve()
    with pytest.raises(CallbackError, match="headers function"):
        await team_of(service, headers=lambda ctx: {"Authorization": ctx.deps.token}).run("go")
    assert service.requests == []


@pytest.mark.parametrize("way", ["status", "rpc", "task"])
async def test_a_credential_that_the_service_echoes_is_in_no_error_log_or_journal(serve, caplog, way):
    echo = f"The token {TOKEN} is wrong."
    service = await serve(lambda task: task.failed(task.new_agent_message([new_text_part(echo)])))
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": echo}}
    responses = {"status": Response(echo, 401), "rpc": JSONResponse(error)}
    service.intercept = lambda scope: responses.get(way) if scope["path"] == "/rpc" else None
    team = team_of(service)
    with caplog.at_level(logging.DEBUG, "tasuki"), pytest.raises(RemoteAgentError) as raised:
        await team.run("go", thread="t")
    shown = [*traceback.format_exception(raised.value), caplog.text, await team.threads.export("t")]
    assert TOKEN not in str([*shown, team.members])


async def test_a_card_cannot_send_requests_to_another_origin(serve):
    other = await serve()
    service = await serve(names=other.url)
    assert (await team_of(service).run("go")).output == "Refunded."
    assert other.requests == []


@pytest.mark.parametrize("path", ["/.well-known/agent-card.json", "/rpc"])
async def test_a_redirect_is_not_followed(serve, path):
    other, service = await serve(), await serve()
    service.intercept = lambda scope: RedirectResponse(other.url + path) if scope["path"] == path else None
    with pytest.raises(RemoteAgentError, match="Redirects are not followed"):
        await team_of(service).run("go")
    assert other.requests == []


async def test_a_file_is_fetched_only_from_the_agents_own_address(serve):
    async def links(task):
        await task.add_artifact(
            [new_url_part(f"{each.url}/f", "image/png", "a.png") for each in (service, other)]
        )
        await answer(task)

    other, service = await serve(), await serve(links)
    service.intercept = lambda scope: Response(b"png") if scope["path"] == "/f" else None
    result = await team_of(service).run("go")
    assert [file.data for file in of_type(result.events, "file_sent")] == [b"png"]
    assert result.output == f"Refunded.\n\na.png: {other.url}/f"
    assert [file.url for message in result.messages for file in message.attachments] == [""]
    assert other.requests == []


async def test_it_cannot_call_the_tools_of_our_page(serve):
    pending = {"id": "1", "kind": "question", "tool": "read_clipboard", "answer_schema": PAGE_RESULT}
    service = await serve(
        lambda task: task.requires_input(task.new_agent_message([new_data_part({"pending": [pending]})]))
    )
    assert [each.schema for each in (await team_of(service).run("go")).pending] == [None]


async def test_an_answer_that_is_too_large_is_refused(serve, monkeypatch):
    monkeypatch.setattr("tasuki.remote.connection.MAX_RESPONSE_BYTES", 5000)
    with pytest.raises(RemoteAgentError, match="more than 5,000 bytes"):
        await team_of(await serve(lambda task: answer(task, "x" * 6000))).run("go")


@pytest.mark.parametrize("body", ["<html>", "[]", "{}", '{"jsonrpc": "2.0", "result": {"task": 1}}'])
@pytest.mark.parametrize("path", ["/.well-known/agent-card.json", "/rpc"])
async def test_a_service_that_does_not_speak_a2a_is_a_clear_error(serve, path, body):
    service = await serve()
    service.intercept = lambda scope: Response(body) if scope["path"] == path else None
    with pytest.raises(RemoteAgentError, match=service.url):
        await team_of(service).run("go")
