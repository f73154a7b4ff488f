"""`kp serve` and `kp mcp`."""

import gc
import logging
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config
from knowledge_pipeline.cli.terminal import say


def serve(
    config: Config = None,
    host: Annotated[str | None, typer.Option(help="Default: `host` in [server], else 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: `port` in [server], else 8000.")] = None,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each request, without its query.")] = False,
) -> None:
    """Serve search over HTTP, with a page to look at."""
    if sys.platform == "linux":
        with suppress(OSError):  # a thread that wakes then leaves the core to the one that holds the interpreter
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    from knowledge_pipeline.server.run import address_of, http_server, listen
    from knowledge_pipeline.settings import load_settings

    settings = load_settings(config)
    own = settings.server
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("knowledge_pipeline.server", "uvicorn.access"):
        logging.getLogger(name).setLevel(logging.INFO)
    with listen(own, host or own.host, own.port if port is None else port) as listener:
        from knowledge_pipeline.server.app import create_app
        from knowledge_pipeline.store.catalog import Store

        app = create_app(Store(settings))
        say(f"Serving {', '.join(settings.collections)} at {address_of(listener)}")
        if not own.authenticates:
            say("No authentication is configured: only this machine is served, and only what everyone may read.")
        sys.setswitchinterval(0.0005)  # the thread that feeds the model must not wait long for the interpreter
        gc.freeze()  # else a full collection walks all that was imported, and every request waits for it
        gc.set_threshold(20_000)  # a search makes a few thousand objects, and no cycles
        with suppress(KeyboardInterrupt):  # uvicorn raises it again after a clean stop
            http_server(app, access_log=access_log).run([listener])


def mcp(
    principals: Annotated[
        list[str] | None, typer.Option("--as", metavar="PRINCIPAL", help="Read as this principal; may be repeated.")
    ] = None,
    config: Config = None,
    collection: Collection = None,
) -> None:
    """Offer search and citations to an MCP client, over standard input and output."""
    from knowledge_pipeline.search.knowledge_base import KnowledgeBase

    base = KnowledgeBase.open(config, collection)
    from knowledge_pipeline.integrations.mcp import mcp_server

    mcp_server(base, principals or ()).run("stdio")


COMMANDS: list[Command] = [serve, mcp]
