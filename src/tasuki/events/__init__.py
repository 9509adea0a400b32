"""The events of a journal. Each is one whole step, so a journal that is cut anywhere can go on.

This is a stored format: add fields with defaults, and change nothing else without a migration.
"""

from tasuki.events.base import (
    END,
    HOP_TRIGGERS,
    START,
    BaseEvent,
    Change,
    Expiry,
    FilterRef,
    Member,
    Move,
    Outcome,
    PendingKind,
    Producers,
    Selection,
    Sharing,
    Status,
    Target,
    Trigger,
    ViewChange,
)
from tasuki.events.calls import (
    Asked,
    Decided,
    FileSent,
    ToolFinished,
    ToolReviewed,
    ToolStarted,
    ToolSuspended,
)
from tasuki.events.control import (
    Answered,
    DebtsDropped,
    FannedOut,
    FrameAbandoned,
    FrameClosed,
    FrameOpened,
    HandedOff,
    Joined,
)
from tasuki.events.forks import Forked, lineage
from tasuki.events.jobs import (
    FROM_JOBS,
    JobCancelled,
    JobDelivered,
    JobEvent,
    JobFinished,
    JobStarted,
    unwrapped,
)
from tasuki.events.kinds import RunEvent
from tasuki.events.live import (
    Commentary,
    Custom,
    HostedCallFinished,
    ModelRetried,
    PartialOutput,
    ReasoningDelta,
    TextDelta,
)
from tasuki.events.models import (
    Briefed,
    Filtered,
    ModelReplied,
    ModelSpent,
    Repaired,
    Routed,
    Sent,
    Trimmed,
    TrimReason,
)
from tasuki.events.remote import DeliveryStatus, RemoteAsk, RemoteDelivery, RemoteReplied, RemoteState
from tasuki.events.runs import (
    Checked,
    Posted,
    Reviewed,
    RunEnded,
    RunResumed,
    RunStarted,
    StateChanged,
    Steered,
    TraceParent,
)

__all__ = [
    "END",
    "FROM_JOBS",
    "HOP_TRIGGERS",
    "JOURNAL_FORMAT",
    "START",
    "Answered",
    "Asked",
    "BaseEvent",
    "Briefed",
    "Change",
    "Checked",
    "Commentary",
    "Custom",
    "DebtsDropped",
    "Decided",
    "DeliveryStatus",
    "Expiry",
    "FannedOut",
    "FileSent",
    "FilterRef",
    "Filtered",
    "Forked",
    "FrameAbandoned",
    "FrameClosed",
    "FrameOpened",
    "HandedOff",
    "HostedCallFinished",
    "JobCancelled",
    "JobDelivered",
    "JobEvent",
    "JobFinished",
    "JobStarted",
    "Joined",
    "LiveEvent",
    "Member",
    "ModelReplied",
    "ModelRetried",
    "ModelSpent",
    "Move",
    "Outcome",
    "PartialOutput",
    "PendingKind",
    "Posted",
    "Producers",
    "ReasoningDelta",
    "RemoteAsk",
    "RemoteDelivery",
    "RemoteReplied",
    "RemoteState",
    "Repaired",
    "Reviewed",
    "Routed",
    "RunEnded",
    "RunEvent",
    "RunResumed",
    "RunStarted",
    "Selection",
    "Sent",
    "Sharing",
    "StateChanged",
    "Status",
    "Steered",
    "StoredEvent",
    "Target",
    "TextDelta",
    "ToolFinished",
    "ToolReviewed",
    "ToolStarted",
    "ToolSuspended",
    "TraceParent",
    "Trigger",
    "TrimReason",
    "Trimmed",
    "UntypedEvent",
    "ViewChange",
    "lineage",
    "unwrapped",
]

JOURNAL_FORMAT = 2
"""The format of the runs that this version records. `engine/journal/format1.py` reads the one before."""

StoredEvent = RunEvent | Forked | JobStarted | JobEvent | JobCancelled | JobFinished | JobDelivered
UntypedEvent = (
    StoredEvent | TextDelta | ReasoningDelta | Commentary | HostedCallFinished | ModelRetried | Custom
)
"""The events whose fields do not depend on a team's types."""

LiveEvent = UntypedEvent | PartialOutput
