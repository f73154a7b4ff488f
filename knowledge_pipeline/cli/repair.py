"""The commands that put things right after a fault or a move: `kp reembed` and `kp retire`."""

import sys
from typing import Annotated

import typer

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some
from knowledge_pipeline.model.errors import UsageError


def reembed(config: Config = None, collection: Collection = None, json: Json = False) -> None:
    """Encode every chunk again, and replace the stored vectors that the model does not give."""
    run = open_run(config)
    from knowledge_pipeline.operations.reembed import reembed as encode_again

    done = encode_again(run, run.settings.collection(collection))
    if json:
        print_json(done._asdict())
        return
    say(f"Checked {count(done.checked, 'vector')} and replaced {done.replaced:,}.")
    if done.replaced:
        say("`kp sync --full` brings them into the index.")


def retire(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Delete nothing: the cluster is gone, or this store is a copy.")
    ] = False,
    config: Config = None,
    json: Json = False,
) -> None:
    """Delete the OpenSearch indexes that an earlier `index`, `prefix` or collection left behind."""
    run = open_run(config)
    from knowledge_pipeline.operations.strays import retire_strays, stray_aliases

    names = [alias.place for alias in stray_aliases(run)]
    if names and not (yes or forget):
        if not sys.stdin.isatty():
            raise UsageError(
                f"This would delete {', '.join(names)}. Add --yes. If this store is a copy, and the original still "
                "serves there, add --forget instead."
            )
        say_some(names, None)
        say("If this store is a copy, and the original still serves there, answer no and use --forget.")
        typer.confirm("Delete these?", abort=True, err=True)
    retired = retire_strays(run, forget=forget)
    if json:
        print_json({"forgotten" if forget else "retired": retired})
        return
    say(("Forgotten" if forget else "Deleted", "bold") if names else "No alias was left behind.")
    say_some(names, None)


COMMANDS: list[Command] = [reembed, retire]
