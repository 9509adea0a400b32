"""Runs as traces: for OpenTelemetry, the terminal and the studio."""
