"""Work that no caller waits for: background jobs, their follow-up runs, and deadlines."""
