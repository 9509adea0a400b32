"""Sending requests: connections, streams, timeouts and retries."""
