"""The entry point. Each command imports what it needs when it runs, so that `kp` starts quickly."""

import os
import sys

from knowledge_pipeline.model.errors import PipelineError


def main() -> None:
    from knowledge_pipeline.cli.app import app
    from knowledge_pipeline.cli.terminal import printable

    try:
        app(prog_name="kp")
    except BrokenPipeError:  # as in `kp search ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (PipelineError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, PipelineError) else 1)
