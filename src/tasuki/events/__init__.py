"""The events of a journal. Each is one whole step, so a journal that is cut anywhere can go on.

This is a stored format: add fields with defaults, and change nothing else without a migration.
"""

from tasuki.events.base import (
    END,
    HOP_TRIGGERS,
    START,
    BaseEvent,
    Change,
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
from tasuki.events.runs import (
    Checked,
    Posted,
    Reviewed,
    RunEnded,
    RunResumed,
    RunStarted,
    StateChanged,
    TraceParent,
)

__all__ = [
    "END",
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
    "Repaired",
    "Reviewed",
    "Routed",
    "RunEnded",
    "RunResumed",
    "RunStarted",
    "Selection",
    "Sent",
    "Sharing",
    "StateChanged",
    "Status",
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
]

JOURNAL_FORMAT = 2
"""The format of the runs that this version records. `engine/journal/format1.py` reads the one before."""

StoredEvent = (
    RunStarted
    | RunResumed
    | RunEnded
    | Checked
    | Reviewed
    | Briefed
    | Filtered
    | Trimmed
    | ModelReplied
    | ModelSpent
    | Routed
    | Repaired
    | ToolStarted
    | ToolSuspended
    | ToolFinished
    | ToolReviewed
    | Asked
    | Decided
    | StateChanged
    | HandedOff
    | Answered
    | DebtsDropped
    | FrameOpened
    | FrameAbandoned
    | FrameClosed
    | FannedOut
    | Joined
    | Posted
    | FileSent
    | Forked
)
UntypedEvent = (
    StoredEvent | TextDelta | ReasoningDelta | Commentary | HostedCallFinished | ModelRetried | Custom
)
"""The events whose fields do not depend on a team's types."""

LiveEvent = UntypedEvent | PartialOutput
