"""Files as resources, for clients that cannot fetch a link with their credentials."""

from __future__ import annotations

import base64
import re
from urllib.parse import unquote

import mcp_types as types
from starlette.requests import Request

from tasuki.server.errors import HTTPError
from tasuki.server.service import Service, base_url

_URL = re.compile(r".*/threads/([^/]+)/files/([1-9][0-9]{0,8})")


def list_templates(request: Request) -> types.ListResourceTemplatesResult:
    template = types.ResourceTemplate(
        name="file",
        description="A file that the team sent. Its run's result links to it.",
        uri_template=base_url(request) + "/threads/{thread}/files/{file}",
    )
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_file(service: Service, uri: str) -> types.ReadResourceResult:
    match = _URL.fullmatch(uri)
    if not match:
        raise HTTPError(404, "file_not_found", "No file has this URI.")
    file = await service.file(unquote(match[1]), int(match[2]))
    blob = base64.b64encode(file.data).decode()
    return types.ReadResourceResult(
        contents=[types.BlobResourceContents(uri=uri, mime_type=file.media_type, blob=blob)]
    )
