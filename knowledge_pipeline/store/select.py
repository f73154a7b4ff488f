"""Opens the place that `store` names."""

from knowledge_pipeline.settings import Settings
from knowledge_pipeline.store.objects import LocalObjects, Objects
from knowledge_pipeline.store.s3 import S3Access


def open_objects(settings: Settings, s3: S3Access) -> Objects:
    return LocalObjects(settings.resolve(settings.store))
