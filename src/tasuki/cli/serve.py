"""`tasuki serve`."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Annotated, Any

import typer

from tasuki.cli.importing import import_first, import_object
from tasuki.cli.loading import DepsOption, ModelOption, StoreOption, TeamArgument, deps_factory, open_team
from tasuki.cli.terminal import note
from tasuki.errors import UsageError

WebhookOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="TASUKI_WEBHOOK_URL",
        help="POST here when a thread needs a person or has news. Signed with TASUKI_WEBHOOK_SECRET.",
    ),
]


def serve(
    team: TeamArgument,
    host: Annotated[str, typer.Option(help="Any but loopback needs TASUKI_TOKEN or --auth.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    auth: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="A function from a request to its caller.")
    ] = None,
    deps: DepsOption = None,
    origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Let pages of this site call. Repeat for more.")
    ] = None,
    max_runs: Annotated[int, typer.Option(min=1, help="The most runs in flight; more gives 429.")] = 2000,
    max_body: Annotated[
        int, typer.Option(min=1, help="The most bytes in a request's body; more gives 413.")
    ] = 4 * 1024 * 1024,
    chat_hold: Annotated[
        int, typer.Option(min=0, help="Characters that a chat stream holds back in case a call follows.")
    ] = 300,
    workers: Annotated[
        bool, typer.Option("--workers", help="Hand runs to `tasuki worker` processes.")
    ] = False,
    a2a: Annotated[bool, typer.Option("--a2a", help="Also serve A2A, for other agents.")] = False,
    mcp: Annotated[bool, typer.Option("--mcp", help="Also serve MCP, at /mcp.")] = False,
    webhook: WebhookOption = None,
    inbox: Annotated[bool, typer.Option("--inbox", help="Serve a page for operators, at /inbox/.")] = False,
    model: ModelOption = None,
    store: StoreOption = None,
) -> None:
    """Serve a team over HTTP: REST, OpenAI's Chat Completions, Vercel's AI SDK and AG-UI."""
    from tasuki import server

    token = os.environ.get("TASUKI_TOKEN", "").strip()
    if not (token or auth or server.is_loopback(host)):
        raise UsageError(
            f"On {host!r}, other machines could call this server. "
            "Set TASUKI_TOKEN to a long random secret, or name your own check with --auth."
        )
    if workers and deps:
        raise UsageError("With --workers, the workers make the deps. Give --deps to `tasuki worker`.")
    import_first(deps, auth)
    served = open_team(team, model=model, store=store)
    app = server.create_app(
        served,
        token=token,
        auth=load_function(auth, "auth", "a request"),
        deps=deps_factory(served, deps) if deps else None,
        hosts=() if token or auth else [host],
        origins=origin or (),
        max_runs=max_runs,
        max_body=max_body,
        chat_hold=chat_hold,
        a2a=a2a,
        mcp=mcp,
        webhook=server.Webhook(webhook) if webhook else None,
        turns=import_module("tasuki.cluster").Cluster(served, max_runs=max_runs) if workers else None,
    )
    if workers and webhook:
        note("Notices come from the workers, so give each `tasuki worker` the same --webhook.")
    if inbox:
        import_module("tasuki.studio").add_inbox(app)
    server.serve(app, host, port, lambda url: note(f"Serving {team} at {url}. Ctrl+C stops it."))


def load_function(spec: str | None, option: str, takes: str) -> Any:
    """Return the function that an option names, if it was given."""
    function = None if spec is None else import_object(spec, default_name=option)
    if spec is not None and not callable(function):
        raise UsageError(f"--{option} must name a function of {takes}, and {spec} is not a function.")
    return function
