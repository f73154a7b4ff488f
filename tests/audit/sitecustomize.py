"""Python loads this into every process that has this folder on PYTHONPATH. It refuses and records all but loopback."""

import os
import sys

_LOOPBACK = ("127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost")


def _note(line):
    with open(os.environ["KP_TEST_AUDIT"], "a") as log:  # noqa: PTH123
        log.write(f"{line} {' '.join(sys.orig_argv[1:])[:120]!r}\n")


def _audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None  # else a file's path
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if (host := host.decode() if isinstance(host, bytes) else host) and host not in _LOOPBACK:
        _note(f"refused {host}")
        raise PermissionError(f"{host} is not on this machine")


_note("watched")
sys.addaudithook(_audit)
