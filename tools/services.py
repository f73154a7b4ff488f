"""Runs OpenSearch and an S3 server on loopback until Ctrl-C. Their data goes when they stop."""

import argparse
import signal
import sys
from pathlib import Path

from filelock import FileLock

from tools import servers

BUCKET = "knowledge"


def serve(heap: str) -> None:
    print("Starting OpenSearch and SeaweedFS. The first start installs them.", file=sys.stderr)
    with servers.s3(8333) as s3, servers.opensearch(9200, heap) as opensearch:
        servers.s3_client(s3).create_bucket(Bucket=BUCKET)
        variables = {**servers.s3_environment(s3), "KP_TEST_OPENSEARCH": opensearch, "KP_TEST_S3": s3}
        print(f'\nAt the top of knowledge.toml:\n\nstore = "s3://{BUCKET}/store"\nindex = "{opensearch}"\n')
        print("In your shell (the last two let `make test` use these servers):\n")
        print("\n".join(f"export {name}={value}" for name, value in variables.items()))
        print("\nCtrl-C stops both and deletes their data.", flush=True)
        signal.pause()


def serve_tests(name: str, folder: Path) -> None:
    """Runs one server for as long as a test run holds its lock, which it cannot do once it is dead."""
    with FileLock(folder / f"{name}.running"), getattr(servers, name)() as address:
        print(address, flush=True)
        FileLock(folder / "run.lock").acquire(poll_interval=0.2)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.services", description=__doc__)
    parser.add_argument("--heap", default="512m", help="OpenSearch's heap (default: %(default)s)")
    parser.add_argument("--for-tests", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    try:
        if arguments.for_tests:
            serve_tests(arguments.for_tests[0], Path(arguments.for_tests[1]))
        else:
            serve(arguments.heap)
    except servers.ServiceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
