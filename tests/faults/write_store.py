"""Writes the small store that every later release must open: `python -m tests.faults.write_store`.

Run it once for each format version, just before that version is first released.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from knowledge_pipeline.store.catalog import FORMAT_VERSION
from tests.project import KP

STORES = Path(__file__).with_name("stores")
_EXAMPLE = Path(__file__).parents[2] / "examples/handbook"
_LOCAL = {"dagster", "locks"}


def live_a_little(root):
    def kp(*arguments, status=0):
        environment = {**os.environ, "LOGNAME": "operator", "KP_CONFIG": str(root)}
        assert subprocess.run([KP, *arguments], env=environment, check=False).returncode == status

    def edit(old, new):
        alarms = root / "docs/equipment/etcher-alarms.md"
        assert old in alarms.read_text()
        alarms.write_text(alarms.read_text().replace(old, new))
        kp("sync")

    (root / "docs/policies/cut-off.pdf").write_bytes(b"%PDF-1.7\n")
    shutil.copy(root / "docs/equipment/정기-점검.md", root / "docs/deleted.md")
    (root / "docs/revoked.md").write_text((root / "docs/hr/salary-bands.md").read_text() + "\nA stray copy.\n")
    kp("sync")
    kp("revoke", "revoked.md", "--reason", "saved in the wrong folder")
    (root / "docs/deleted.md").unlink()
    edit("five minutes", "ten minutes")
    edit("ten minutes", "nine hours")
    kp("rollback")
    kp("approve", "--kind", "rollback")
    edit("nine hours", "twenty minutes")


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(shutil.copytree(_EXAMPLE, Path(folder).resolve() / "project", ignore=shutil.ignore_patterns(".*")))
        live_a_little(root)
        STORES.mkdir(exist_ok=True)
        with ZipFile(STORES / f"format-{FORMAT_VERSION}.zip", "w") as archive:
            for file in sorted(root.rglob("*")):
                if file.is_file() and _LOCAL.isdisjoint((name := file.relative_to(root)).parts):
                    data = file.read_bytes()
                    if "_delta_log" in name.parts and file.suffix == ".json":  # a remark says where a table was made
                        data = data.replace(bytes(root), b"")
                    archive.writestr(ZipInfo(name.as_posix()), data, ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()
