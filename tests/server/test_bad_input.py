"""Odd JSON in every place that takes some: it is used or refused, and the store stays readable."""

import pytest
from server.kit import Support, client_of, send

from tasuki.testing import call

ODD = {
    "surrogate": r'"a\ud800"',
    "nul": r'"a\u0000b"',
    "nan": "NaN",
    "infinite": "1e999",
    "huge": "9" * 40,
    "enormous": "9" * 5000,
    "odd key": r'{"\ud800": 1}',
    "deep": '{"a":' * 300 + "1" + "}" * 300,
    "deeper": "[" * 100_000 + "]" * 100_000,
}
USER = '{"id": "1", "role": "user", "content": "Hi"}'
BODIES = [
    ("/threads/t/resume", '{"decisions": {"ID": {"decision": "answer", "value": @}}}'),
    ("/threads/t/resume", '{"decisions": {"ID": {"decision": "approve", "arguments": {"order": @}}}}'),
    ("/threads/t/resume", '{"decisions": {"ID": {"decision": "reject", "reason": @}}}'),
    ("/threads/t/messages", '{"input": @}'),
    ("/threads/t/messages", '{"input": {"a": @}}'),
    ("/threads/t/messages", '{"input": [{"text": @}, {"image_url": @}]}'),
    ("/threads/t/messages", '{"input": [{"file_data": "data:image/png;base64,AA==", "filename": @}]}'),
    ("/threads/t/messages", '{"input": "Hi", "metadata": {"a": @}}'),
    ("/threads/t/messages", '{"input": "Hi", "request_id": @}'),
    ("/threads/t/posts", '{"text": @, "author": @}'),
    ("/threads/t/transfer", '{"to": @, "person": true, "note": @}'),
    ("/threads/t/fork", '{"at": @}'),
    ("/v1/chat/completions", '{"model": @, "messages": [{"role": "user", "content": @}]}'),
    ("/ag-ui", f'{{"threadId": @, "runId": "r", "messages": [{USER}]}}'),
    ("/ag-ui", '{"threadId": "t", "runId": @, "messages": [{"id": @, "role": "user", "content": @}]}'),
]


@pytest.mark.parametrize("odd", ODD)
async def test_odd_json_is_used_or_refused(odd, tmp_path):
    def reply(request):
        return call("refund", order="7") if request.messages[-1].content == "Refund" else "Fine."

    async with Support([reply], repeat=True, store=tmp_path / "t.db").team as team:
        client = client_of(team)
        for path, template in BODIES:
            [pending] = (await send(client, "Refund")).json()["pending"]
            body = template.replace("ID", pending["id"]).replace("@", ODD[odd])
            response = await client.post(path, content=body, headers={"Content-Type": "application/json"})
            assert response.status_code < 500, template
            assert '"failed"' not in response.text, template
            for view in ("", "/t/messages", "/t/events"):
                assert (await client.get(f"/threads{view}")).status_code == 200, template
            await client.delete("/threads/t")
