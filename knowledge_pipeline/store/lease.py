"""A lock on S3: an object that its holder keeps rewriting, and that anyone may take once that stops."""

import fcntl
import math
import random
import re
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.store.s3 import Location, S3Access, reporting

LEASE_SECONDS = 30.0
_TRUSTED_SHARE = 2 / 3  # of a lease's time; the rest is for a write that has just begun to arrive
_FREE = b"free"  # it is rewritten and not deleted, because few servers can delete on a condition


def _token(holder: bytes) -> Path:
    """A file that the holder keeps locked, so that others on its machine need not wait for its lease to run out."""
    return Path(tempfile.gettempdir(), f"kp-lease-{holder.decode()}")


def _is_abandoned(holder: bytes) -> bool:
    """False unless it is certain, as for a holder on another machine."""
    if re.fullmatch(rb"[0-9a-f]{32}", holder):
        with suppress(OSError), _token(holder).open("rb") as token:
            fcntl.flock(token, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
    return False


def _clocks() -> tuple[float, float]:
    """The first stands still while the machine sleeps, and the second can be set back."""
    return time.monotonic(), time.time()


class Lease:
    def __init__(self, s3: S3Access, place: Location, key: str, seconds: float = LEASE_SECONDS) -> None:
        self._s3, self._bucket, self._key, self._uri = s3, place.bucket, place.prefix + key, place.uri(key)
        self._seconds = seconds
        self._holder = uuid.uuid4().hex.encode()
        self._etag: str | None = None
        self._renewed_at = (-math.inf, -math.inf)  # by both clocks, when the last renewal that was confirmed was sent
        self._renewing = threading.Lock()

    def __enter__(self) -> Lease:
        pause = 0.02
        with ExitStack() as stack, reporting(f"The lock {self._uri} cannot be taken"):
            with suppress(OSError):
                fcntl.flock(stack.enter_context(_token(self._holder).open("wb")), fcntl.LOCK_EX)
            while not self._take():
                time.sleep(random.uniform(pause, 2 * pause))
                pause = min(2 * pause, 0.5)
            self._alive = stack.pop_all()
        self._done = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._done.set()
        self._keeper.join()
        try:
            with self._alive, self._renewing, reporting(self._uri):
                kept = self._etag is not None and self._free()
        except PipelineError:
            return  # the work is done, and the lease runs out by itself
        _token(self._holder).unlink(missing_ok=True)
        if not kept and kind is None:
            raise self._lost()

    def require(self) -> None:
        """Raises unless the lock is certain to be ours. It makes no request while renewals succeed."""
        if self._is_certain():
            return
        with self._renewing, reporting(f"The lock {self._uri} cannot be renewed, so nothing more is written"):
            # A renewal is conditional, so one that succeeds, however late, proves that nobody else has had the lock.
            for _ in range(2):  # the first may only learn the ETag of a renewal whose answer was lost
                if self._etag and not self._is_certain():
                    self._renew()
        if not self._etag:
            raise self._lost()
        if not self._is_certain():
            raise PipelineError(f"The lock {self._uri} cannot be renewed in time. Check the server's load; run again.")

    def _is_certain(self) -> bool:
        age = max(now - then for now, then in zip(_clocks(), self._renewed_at, strict=True))
        return self._etag is not None and age < self._seconds * _TRUSTED_SHARE

    def _lost(self) -> PipelineError:
        return PipelineError(
            f"The lock {self._uri} could not be renewed for {self._seconds:g} s, and another process took it. "
            "Run `kp sync --full` to check the result."
        )

    def _take(self) -> bool:
        abandoned = None
        if answer := self._s3.get(self._bucket, self._key):
            # Both times are the server's, so the machines' clocks need not agree.
            age = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"]) - answer["LastModified"]
            holder = answer["Body"].read().partition(b" ")[0]
            abandoned = holder if _is_abandoned(holder) else None
            if holder != _FREE and not abandoned and age.total_seconds() <= self._seconds:
                return False
        self._etag = answer["ETag"] if answer else None
        taken = self._renew()
        if taken and abandoned:
            _token(abandoned).unlink(missing_ok=True)
        if taken and not answer:
            self._check_conditions()
        return taken

    def _check_conditions(self) -> None:
        """Some servers accept a condition and ignore it, and two writers would then overwrite each other's commits."""
        if any(self._s3.put_if(self._bucket, self._key, _FREE, etag) for etag in (None, f'"{"0" * 32}"')):
            self._s3.client.delete_object(Bucket=self._bucket, Key=self._key)  # so that the next run checks too
            raise UsageError(
                f"The server of {self._uri} ignores conditional writes (If-None-Match, If-Match), so it cannot keep "
                "a store safely. Upgrade it, or keep the store elsewhere."
            )

    def _renew(self) -> bool:
        stamp = b"%b %b" % (self._holder, uuid.uuid4().hex.encode())  # new bytes give a new ETag
        sent_at = _clocks()
        if etag := self._s3.put_if(self._bucket, self._key, stamp, self._etag):
            self._renewed_at = sent_at
        self._etag = etag or self._own_etag()
        return self._etag is not None

    def _own_etag(self) -> str | None:
        """A write whose answer was lost fails when it is sent again, although it was made."""
        answer = self._s3.get(self._bucket, self._key)
        return answer["ETag"] if answer and answer["Body"].read().startswith(self._holder) else None

    def _free(self) -> bool:
        if self._s3.put_if(self._bucket, self._key, _FREE, self._etag):
            return True
        etag = self._own_etag()
        return bool(etag and self._s3.put_if(self._bucket, self._key, _FREE, etag))

    def _keep(self) -> None:
        while self._etag and not self._done.wait(self._seconds / 6):
            try:
                with self._renewing, reporting(self._uri):
                    if self._etag:
                        self._renew()
            except PipelineError:
                continue  # there are several more tries before it runs out
