"""A machine with no network, for the processes that a test starts. It tells what they tried to reach."""

import shutil
import socketserver
import threading
from contextlib import contextmanager
from pathlib import Path


class Offline:
    """Python's own sockets are refused by an audit hook. A native HTTP client is led to a proxy that hangs up."""

    def __init__(self, folder, port):
        shutil.copy(Path(__file__).with_name("audit") / "sitecustomize.py", folder)
        self.log, self.port = folder / "audit.log", port
        self.log.touch()
        self.log.chmod(0o666)
        proxies = {f"{scheme}_proxy": f"http://127.0.0.1:{port}" for scheme in ("http", "https", "all")}
        proxies["no_proxy"] = "127.0.0.1,localhost"
        self.environment = {
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "PYTHONPATH": str(folder),
            "KP_TEST_AUDIT": str(self.log),
        }

    def attempts(self):
        return [line for line in self.log.read_text().splitlines() if not line.startswith("watched")]

    def watched(self, *programs):
        """Whether the hook was in a process of each, without which an empty record proves nothing."""
        return all(program in self.log.read_text() for program in programs)


@contextmanager
def offline(folder):
    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            with record.log.open("a") as log:
                log.write(f"proxied {self.rfile.readline()!r}\n")

    folder.mkdir()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        record = Offline(folder, server.server_address[1])
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield record
        finally:
            server.shutdown()
