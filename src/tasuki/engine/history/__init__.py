"""Who sees what. This package alone holds the transcript, and every reader asks it for one member's view."""

from tasuki.engine.history.children import Fork, merge_child, open_branch, open_delegate
from tasuki.engine.history.filters import ActiveFilter, filter_new_messages, filter_text
from tasuki.engine.history.history import History, RemoteContext
from tasuki.engine.history.jobs import keep_job_memory, open_job, outcome_messages
from tasuki.engine.history.remote import as_one_message, mark_told, untold
from tasuki.engine.history.render import View, estimate_tokens, render_messages
from tasuki.engine.history.restrictions import (
    Restriction,
    block_messages,
    handed_message,
    restrict,
    share_with_delegate,
)
from tasuki.engine.history.selections import IndexSpace

__all__ = [
    "ActiveFilter",
    "Fork",
    "History",
    "IndexSpace",
    "RemoteContext",
    "Restriction",
    "View",
    "as_one_message",
    "block_messages",
    "estimate_tokens",
    "filter_new_messages",
    "filter_text",
    "handed_message",
    "keep_job_memory",
    "mark_told",
    "merge_child",
    "open_branch",
    "open_delegate",
    "open_job",
    "outcome_messages",
    "render_messages",
    "restrict",
    "share_with_delegate",
    "untold",
]
