"""Teams of LLM agents whose handoffs never break the conversation or repeat a side effect."""

from tasuki.errors import *  # noqa: F403
from tasuki.messages import Attachment, Message, ToolCall  # noqa: F401
