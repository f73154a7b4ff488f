"""Reaching S3."""

from functools import cached_property
from typing import Any


class S3Access:
    """One client, and the same settings in the form that deltalake and polars take."""

    @cached_property
    def client(self) -> Any:
        import boto3

        return boto3.client("s3")
