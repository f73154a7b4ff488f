"""`kp` with its store on an S3 server that is some way off: each request is held up on its way.

The server is SeaweedFS on loopback, behind a proxy that counts. The source is a folder, and the engine is embedded.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks._large import ENVIRONMENT, STAND_IN, edit, heading, pages_to_edit, row, timed, write_corpus
from tests.proxy import proxy_to
from tools import servers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chunks", type=int, default=10_000, help="about this many")
    parser.add_argument("--delay", type=float, default=20, help="in milliseconds")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, servers.s3() as address, proxy_to(address) as proxy:
        (client := servers.s3_client(address)).create_bucket(Bucket="bench")
        client.put_object(Bucket="bench", Key="first", Body=bytes(4096))  # SeaweedFS then spends seconds on its volumes
        ENVIRONMENT.update(servers.s3_environment(proxy.address))
        write_corpus(options.data, folder := Path(scratch), options.chunks)
        (config := folder / "knowledge.toml").write_text(f'store = "s3://bench/store"\n{config.read_text()}')
        proxy.rule = lambda request: time.sleep(options.delay / 1000)

        def measure(work, *command):
            proxy.requests.clear()
            row(work, f"{timed([*STAND_IN, *command], folder).seconds:.1f}", f"{len(proxy.requests):,}")

        heading("Work", "Seconds", "Requests")
        measure("First build", "sync")
        edit(pages_to_edit(folder)[0])
        measure("An edit", "sync")
        measure("No change", "sync")
        measure("`kp status`", "status")
        measure("`kp search`", "search", "restore a snapshot")


if __name__ == "__main__":
    main()
