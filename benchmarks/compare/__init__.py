"""Tasuki beside other agent frameworks, on one script and one mock server."""
