"""Runs as traces: for OpenTelemetry, the terminal and the studio.

`builder` turns events into a tree of spans, which `span_rows` words and `otel` exports. `rows` words events
one at a time, for a run that is being watched. Both take their sentences from `notes`.
"""
