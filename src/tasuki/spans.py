"""A journal as a tree of timed spans, for traces and waterfalls."""

from tasuki.tracing.builder import spans_of
from tasuki.tracing.span import Kind, Span

__all__ = ["Kind", "Span", "spans_of"]
