"""The teams. Each tool returns a fixed, plausible result and keeps no state."""
