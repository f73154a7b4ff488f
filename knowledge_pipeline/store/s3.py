"""Reaching S3: one client, its settings for other libraries, and its errors as messages."""

import math
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from knowledge_pipeline.model.errors import PipelineError, UsageError

SCHEME = "s3://"
TIMEOUT_VARIABLE = "KP_S3_TIMEOUT_SECONDS"
_CONFLICT = "ConditionalRequestConflict"  # another write was under way, and may have failed
_CONFLICT_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # seconds, at most
_CREDENTIALS = "Check the AWS credentials"
_ADVICE = {
    "NoSuchBucket": "Create the bucket, or correct its name",
    "AccessDenied": f"{_CREDENTIALS} and their permissions",
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "ExpiredToken": "Renew the AWS credentials",
    "InvalidObjectState": "Restore the object from its archive",
    "NoCredentialsError": "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "EndpointConnectionError": "Check AWS_ENDPOINT_URL and the network",
    "ReadTimeoutError": f"Check the server's load, or raise {TIMEOUT_VARIABLE}",
    "SlowDown": "Run again later",
    "ServiceUnavailable": "Run again later",
    _CONFLICT: "Other writers keep writing the same object. Run again later",
}


class Location(NamedTuple):
    bucket: str
    prefix: str  # empty, or ending in `/`

    @classmethod
    def of(cls, uri: str) -> Location:
        bucket, _, prefix = uri.removeprefix(SCHEME).partition("/")
        if "@" in bucket or ":" in bucket:
            raise UsageError("An s3:// address takes no credentials and no port. Set the AWS_* variables instead.")
        if not (uri.startswith(SCHEME) and bucket):
            raise UsageError(f"{uri} is no address such as s3://bucket/prefix.")
        return cls(bucket, f"{prefix.strip('/')}/" if prefix.strip("/") else "")

    def uri(self, key: str = "") -> str:
        return f"{SCHEME}{self.bucket}/{self.prefix}{key}"


class S3Access:
    """One client, and the same settings in the form that deltalake and polars take."""

    def __init__(self, client: Any = None) -> None:
        """Without a boto3 client, one is made from the environment on first use."""
        self._given = client

    @cached_property
    def client(self) -> Any:
        if self._given:
            return self._given
        import boto3
        from botocore.config import Config

        seconds = os.environ.get(TIMEOUT_VARIABLE) or "60"
        if not (seconds.isdecimal() and int(seconds)):
            raise UsageError(f"{TIMEOUT_VARIABLE} is a whole number of seconds, such as 60.")
        config = Config(
            retries={"mode": "standard"}, connect_timeout=10, read_timeout=int(seconds), max_pool_connections=32
        )
        try:
            with reporting("S3 cannot be used", UsageError):
                return boto3.Session().client("s3", config=config)
        except ValueError as error:
            raise UsageError(f"S3 cannot be used: {error}. Check AWS_ENDPOINT_URL.") from None

    @property
    def storage_options(self) -> dict[str, str]:
        """They change when temporary credentials are renewed."""
        meta = self.client.meta
        options = {
            "aws_endpoint_url": meta.endpoint_url,
            "aws_region": "us-east-1" if meta.region_name in (None, "aws-global") else meta.region_name,
            "aws_allow_http": str(meta.endpoint_url.startswith("http://")).lower(),
            "aws_conditional_put": "etag",  # a commit is a put that fails if the log entry exists
            "timeout": f"{math.ceil(meta.config.read_timeout or 60)}s",
        }
        with reporting("The AWS credentials cannot be loaded"):
            credentials = self.client._get_credentials()  # a client has no public way to tell
            if not credentials:
                return {**options, "aws_skip_signature": "true"}
            key, secret, token = credentials.get_frozen_credentials()[:3]
        options |= {"aws_access_key_id": key, "aws_secret_access_key": secret}
        return {**options, "aws_session_token": token} if token else options

    def get(self, bucket: str, key: str, **options: str) -> Any:
        """None only if the bucket is there and says that the key is not. The answer to HEAD does not tell."""
        try:
            return self.client.get_object(Bucket=bucket, Key=key, **options)
        except self.client.exceptions.NoSuchKey:
            return None

    def exists(self, bucket: str, key: str) -> bool:
        try:
            if answer := self.get(bucket, key, Range="bytes=0-0"):
                answer["Body"].read()  # frees the connection
        except self.client.exceptions.ClientError as error:
            if error_code(error) == "InvalidRange":  # it is empty
                return True
            raise
        return answer is not None

    def put_if(self, bucket: str, key: str, data: bytes, etag: str | None) -> str | None:
        """Writes only over the object with this ETag or, given none, where there is none. Returns the new ETag."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        pauses = iter(_CONFLICT_PAUSES)
        while True:
            try:
                return str(self.client.put_object(Bucket=bucket, Key=key, Body=data, **condition)["ETag"])
            except self.client.exceptions.ClientError as error:
                if error_code(error) in ("PreconditionFailed", "NoSuchKey"):
                    return None
                if error_code(error) != _CONFLICT or not (pause := next(pauses, None)):
                    raise
            time.sleep(random.uniform(pause / 2, pause))


def error_code(error: Exception) -> str:
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code") or type(error).__name__)


@contextmanager
def reporting(failure: str, kind: type[PipelineError] = PipelineError) -> Iterator[None]:
    """Turns boto's errors into one that begins with `failure`."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        code = error_code(error)
        cause = f"{error.response['Error'].get('Message')} ({code})" if isinstance(error, ClientError) else str(error)
        advice = f". {_ADVICE[code]}" if code in _ADVICE else ""
        raise kind(f"{failure}: {cause.rstrip('.')}{advice}.") from None
