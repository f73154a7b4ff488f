"""Makes Ctrl-C end a command promptly, even while a library waits for a server that does not answer."""

import os
import signal
import sys
import threading
import time

INTERRUPTED = 130  # what typer makes of Ctrl-C
_GRACE_SECONDS = 3


def end_soon_after_ctrl_c() -> None:
    """Any step may die, so one that does not unwind in time is cut off."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    # Python runs a handler only when the main thread returns to it, but it writes here at once.
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def watch() -> None:
        while os.read(reader, 1)[0] not in (signal.SIGINT, signal.SIGTERM):  # Dagster can swallow either
            pass
        time.sleep(_GRACE_SECONDS)
        end_workers()
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")  # a progress bar hides the cursor
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def end_workers() -> None:
    """Python would wait at exit for one that is still loading its libraries."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.kill()
