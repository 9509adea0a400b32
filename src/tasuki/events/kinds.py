"""The stored events that any run can have, whether it is the conversation's or a background job's."""

from tasuki.events import calls, control, models, remote, runs

RunEvent = (
    runs.RunStarted
    | runs.RunResumed
    | runs.RunEnded
    | runs.Steered
    | runs.Checked
    | runs.Reviewed
    | runs.StateChanged
    | runs.Posted
    | models.Briefed
    | models.Filtered
    | models.Trimmed
    | models.ModelReplied
    | models.ModelSpent
    | models.Routed
    | models.Repaired
    | calls.ToolStarted
    | calls.ToolSuspended
    | calls.ToolFinished
    | calls.ToolReviewed
    | calls.Asked
    | calls.FileSent
    | calls.Decided
    | control.HandedOff
    | control.Answered
    | control.DebtsDropped
    | control.FrameOpened
    | control.FrameAbandoned
    | control.FrameClosed
    | control.FannedOut
    | control.Joined
    | remote.RemoteDelivery
    | remote.RemoteReplied
)
