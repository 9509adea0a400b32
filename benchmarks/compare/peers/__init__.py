"""One module for each contender, which runs in that contender's own environment.

All but `handoff` are optional:

    async handoff(url) -> Run           triage, billing and support agents over HTTP
    async scripted() -> Run             the same with an in-process model
    async durable(url, path) -> Run     the same, where each call is one more turn of a thread in SQLite
    async streamer(url) -> Stream       one agent; the callable returns the number of deltas that it saw
    history(messages) -> list           OpenAI-style dicts as the contender's own type, which is not timed
"""
