"""Opens the place that `store` names."""

import re

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.store.objects import LocalObjects, Objects
from knowledge_pipeline.store.s3 import SCHEME, S3Access
from knowledge_pipeline.store.s3_objects import S3Objects


def open_objects(settings: Settings, s3: S3Access) -> Objects:
    if "://" not in settings.store:
        return LocalObjects(settings.resolve(settings.store))
    # The table libraries read the address as a URL, each in its own way, and boto takes it letter by letter.
    if not re.fullmatch(rf"{SCHEME}[A-Za-z0-9_.-]+(/(?!\.\.?(/|$))[A-Za-z0-9_.=-]+)*/?", settings.store):
        raise UsageError(
            f"{settings.file}: `store` is a folder, or s3://bucket/prefix in ASCII letters, digits and . _ - = "
            "Credentials and the server's address come from the AWS_* variables."
        )
    return S3Objects(s3, settings.store)
