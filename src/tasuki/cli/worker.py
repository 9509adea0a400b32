"""`tasuki worker`."""

from __future__ import annotations

import gc
import signal
from typing import Annotated

import typer

from tasuki.cli.importing import import_first
from tasuki.cli.loading import DepsOption, ModelOption, StoreOption, TeamArgument, deps_factory, open_team
from tasuki.cli.serve import WebhookOption
from tasuki.cli.terminal import note


def worker(
    team: TeamArgument,
    deps: DepsOption = None,
    concurrency: Annotated[int, typer.Option(min=1, help="The most turns that it runs at once.")] = 200,
    drain: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="How long work gets to finish on SIGTERM.")
    ] = 25,
    webhook: WebhookOption = None,
    model: ModelOption = None,
    store: StoreOption = None,
) -> None:
    """Run the turns that `tasuki serve --workers` accepts. Start any number, on any machines."""
    import asyncio

    from tasuki.cluster import Worker
    from tasuki.server import Webhook

    import_first(deps)
    opened = open_team(team, model=model, store=store)
    make_deps = deps_factory(opened, deps) if deps else None
    running = Worker(
        opened,
        deps=make_deps,
        concurrency=concurrency,
        drain_seconds=drain,
        webhook=Webhook(webhook) if webhook else None,
    )

    def on_ready() -> None:
        gc.freeze()  # or each full collection walks all that the imports made, while every run waits
        note(f"Working for {team}. Ctrl+C stops it.")

    async def work() -> None:
        stop = asyncio.Event()
        loop = asyncio.get_running_loop()

        def on_signal(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
            loop.call_soon_threadsafe(stop.set)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        async with opened:
            await running.run(stop, on_ready)

    asyncio.run(work())
