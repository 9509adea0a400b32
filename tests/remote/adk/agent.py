# /// script
# requires-python = ">=3.11"
# dependencies = ["google-adk[a2a]==2.17.1", "a2a-sdk>=1,<2", "uvicorn"]
# ///
"""An agent on Google's ADK with a scripted model, served on the socket whose descriptor is the argument."""

import socket
import sys

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.genai import types

refunds = []


def refund(order: str) -> dict:
    """Refund an order."""
    refunds.append(order)
    return {"refunded": refunds.count(order)}


def ask_colour() -> None:
    """Ask the customer for a colour."""


def look_up() -> dict:
    """Look the customer up."""
    return {"plan": "gold"}


def reply_to(contents):
    last = contents[-1].parts[-1]
    if last.function_response:
        return [types.Part(text=f"{last.function_response.name} gave {last.function_response.response}")]
    if last.inline_data:
        return [types.Part(text="Here it is again."), types.Part(inline_data=last.inline_data)]
    name, _, order = last.text.partition(" ")
    if name in ("refund", "ask_colour", "look_up"):
        return [types.Part.from_function_call(name=name, args={"order": order} if order else {})]
    heard = [part.text for content in contents if content.role == "user" for part in content.parts]
    return [types.Part(text="Let me think.", thought=True), types.Part(text=f"I heard {heard}")]


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=types.Content(role="model", parts=reply_to(llm_request.contents)))


agent = LlmAgent(
    name="billing",
    description="Refunds, on ADK.",
    model=Scripted(model="scripted"),
    tools=[look_up, FunctionTool(refund, require_confirmation=True), LongRunningFunctionTool(ask_colour)],
)
# Its card names localhost:8000, as ADK's do unless told otherwise.
server = uvicorn.Server(uvicorn.Config(to_a2a(agent), log_level="error"))
server.run([socket.socket(fileno=int(sys.argv[1]))])
