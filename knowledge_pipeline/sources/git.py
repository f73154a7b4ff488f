"""One branch of a git repository. It reads commits, never the working tree."""

import os
import re
import shutil
import subprocess
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import SourceError, UsageError
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.sources.base import Listing, SourceObject
from knowledge_pipeline.sources.spelling import add_listed, readable_name

_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*://|[^/@]+@[^/]+:")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@|\?[^\s']+")
_NOT_FILES = {b"120000": "a link", b"160000": "a submodule"}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_COPIES = "git"
_FETCHED = "refs/heads/fetched"
_TIMEOUT_SECONDS = 900
# A git hook that runs `kp sync` has these set, and they would lead to the hook's repository.
_OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitSource:
    def __init__(self, folder: Path, branch: str, remote: str | None = None) -> None:
        """`folder` is a repository or a folder in one. With `remote`, it is where a copy is kept."""
        self._folder, self._branch, self._remote = folder, branch, remote
        self._commit = ""
        self._paths: set[str] = set()
        self._guard = threading.Lock()

    @classmethod
    def of(cls, settings: Settings, name: str) -> GitSource:
        source = settings.sources[name]
        address = source.uri if source.uri.startswith("git://") else source.uri.removeprefix("git:")
        if not _REMOTE.match(address):
            return cls(settings.resolve(address), source.branch or "HEAD")
        if re.match(r"\w+://[^/]*:[^/]*[^/\d][^/]*/.*@", address) and "@" not in address.split("/")[2]:
            raise UsageError(f"The `uri` of [sources.{name}] seems to have a password with a `/`. Write that as %2F.")
        copy = settings.local_state / _COPIES / f"{name}-{ids.digest(address)[:8]}"
        return cls(copy, source.branch or "HEAD", address)

    def list(self) -> Listing:
        ref = self._fetch(self._remote) if self._remote else self._branch
        found = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        self._commit = found.decode().strip()
        objects: dict[str, SourceObject] = {}
        for entry in self._git("ls-tree", "-r", "-z", "--long", self._commit).split(b"\0")[:-1]:
            about, _, name = entry.partition(b"\t")
            mode, _, blob, size = about.split()
            item = SourceObject(
                path=readable_name(os.fsdecode(name)),
                key=blob.decode(),
                revision=blob.decode(),
                size=int(size) if size.isdigit() else 0,
                excluded=_NOT_FILES.get(mode),
                spelled=None if name.isascii() else os.fsdecode(name),
            )
            add_listed(objects, item)
        self._paths = set(objects)
        return Listing(list(objects.values()), times=self._commit_times)

    def read(self, item: SourceObject) -> bytes:
        with self._guard:
            reader = self._reader
            assert reader.stdin and reader.stdout
            try:
                os.write(reader.stdin.fileno(), f"{item.key}\n".encode())
            except OSError as error:
                raise SourceError(f"git has stopped: {error.strerror}") from None
            header = reader.stdout.readline().split()
            if len(header) != 3:
                raise SourceError("its content is missing from the repository")
            data = reader.stdout.read(int(header[2]) + 1)[:-1]
            if len(data) != int(header[2]):
                raise SourceError("git stopped while it was being read")
        if data.startswith(_LFS_POINTER):
            raise SourceError("it is kept in Git LFS. Check the repository out and use that folder as the source")
        return data

    def exists(self, path: str) -> bool:
        return path in self._paths  # a commit cannot change under a scan

    def remote_has_had(self, paths: Collection[str]) -> bool:
        if not self._remote:
            return False
        with TemporaryDirectory(dir=self._folder.parents[1]) as scratch:
            copy = GitSource(Path(scratch, _COPIES, "copy"), self._branch, self._remote)
            try:
                copy.list()
            except SourceError:
                return True
            return bool(copy._commit_times(paths))

    def _fetch(self, remote: str) -> str:
        for folder in (self._folder.parents[1], self._folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock_of(self._folder):
            for stale in (*self._folder.glob("*.lock"), *self._folder.glob("refs/**/*.lock")):
                stale.unlink(missing_ok=True)  # a git that was killed leaves these, and the next one would stop at them
            self._git("init", "--quiet", "--bare")
            self._git(
                "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, f"+{self._branch}:{_FETCHED}"
            )
        return _FETCHED

    def _commit_times(self, paths: Collection[str]) -> dict[str, datetime]:
        """Walks back only until every path is dated. A change counts from when it was merged into the branch."""
        times: dict[str, datetime] = {}
        wanted, moment = set(paths), None
        shown = ("--first-parent", "-m", "--no-renames", "--name-only", "--relative", "--no-show-signature", "--root")
        with self._start("log", "-z", "--format=/%ct", *shown, self._commit, "--") as log:
            for word in _words(log):
                if word.startswith(b"/"):  # no path does
                    moment = datetime.fromtimestamp(int(word[1:]), UTC)
                elif moment and (path := readable_name(os.fsdecode(word))) in wanted:
                    times.setdefault(path, moment)
                if len(times) == len(wanted):
                    break
            log.kill()
        return times

    @cached_property
    def _reader(self) -> subprocess.Popen[bytes]:
        process = self._start("cat-file", "--batch")
        weakref.finalize(self, process.communicate)
        return process

    def _start(self, *arguments: str, errors: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        environment = {name: value for name, value in os.environ.items() if name not in _OF_THE_CALLER}
        try:
            return subprocess.Popen(
                ["git", "-C", str(self._folder), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env={**environment, "GIT_TERMINAL_PROMPT": "0"},
            )
        except FileNotFoundError:
            raise SourceError("the program `git` is not installed") from None

    def _git(self, *arguments: str) -> bytes:
        with self._start(*arguments, errors=subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(timeout=_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                raise SourceError(f"`git {arguments[0]}` did not finish in {_TIMEOUT_SECONDS} s") from None
        if process.returncode:
            cause = os.fsdecode(errors).strip().partition("\n")[0].removeprefix("fatal: ").rstrip(".")
            message = f"{self._branch} of the repository {self._remote or self._folder} cannot be read: {cause}"
            raise SourceError(_CREDENTIALS.sub("", readable_name(message)))
        return output


def in_remote_history(settings: Settings, source: str, paths: Collection[str]) -> bool:
    """Whether a scan would fetch any of these files. A remote that cannot be asked is taken to have them."""
    return settings.sources[source].uri.startswith("git:") and GitSource.of(settings, source).remote_has_had(paths)


def drop_copies(settings: Settings, source: str) -> None:
    """Those of every address that the source has had. The next scan fetches what the remote holds by then."""
    for copy in (settings.local_state / _COPIES).glob(f"{source}-{'[0-9a-f]' * 8}"):
        with _lock_of(copy):
            shutil.rmtree(copy)


def _lock_of(copy: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(f"{copy}.lock")


def _words(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    assert process.stdout
    rest = b""
    while block := os.read(process.stdout.fileno(), 1 << 16):
        *whole, rest = (rest + block).split(b"\0")
        yield from (word.lstrip(b"\n") for word in whole)
