"""Finds the encoder that the settings name, or the one that a generation was built with."""

from copy import replace
from functools import cache
from pathlib import Path

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.encoder.cache import Export, cached_export, ensure_export, export_folder
from knowledge_pipeline.model import ids
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.releases import ModelCard
from knowledge_pipeline.settings import Settings
from knowledge_pipeline.settings.encoder import EncoderSettings


def known_card(settings: Settings) -> ModelCard | None:
    """The configured model's card if this machine has prepared it. It loads and downloads nothing."""
    given = settings.encoder
    if given.endpoint and given.dimensions:
        card = ModelCard(
            name=given.model,
            revision=ids.digest(given.model, given.revision, given.dimensions),
            dimensions=given.dimensions,
            max_tokens=given.max_tokens,
            tokenizer=given.tokenizer or given.model,
            endpoint=given.base_url,
        )
    elif export := cached_export(export_folder(_located(settings, given.model), given.revision)):
        card = export.card
    else:
        return None
    return replace(
        card,
        query_prompt=card.query_prompt if given.query_prompt is None else given.query_prompt,
        document_prompt=card.document_prompt if given.document_prompt is None else given.document_prompt,
    )


def configured_encoder(settings: Settings) -> Encoder:
    if not settings.encoder.endpoint:
        ensure_export(_located(settings, settings.encoder.model), settings.encoder.revision)
    card = known_card(settings)
    assert card
    return encoder_for(card, settings)


def encoder_for(card: ModelCard, settings: Settings) -> Encoder:
    """The encoder whose queries fit the vectors of `card`, whatever the settings name today."""
    given = settings.encoder
    if card.endpoint:
        today = known_card(settings)
        moved = today.endpoint if today and today.revision == card.revision else card.endpoint
        return _remote(replace(card, endpoint=moved), given, _located(settings, card.tokenizer))
    # The same files may be at hand under today's name, as a local copy or in a project that has moved.
    configured = [] if given.endpoint else [(_located(settings, given.model), given.revision)]
    own = [(card.name, card.commit)] if card.commit or Path(card.name).is_dir() else []
    for model, revision in [*configured, (card.name, None), *own]:
        if (export := cached_export(export_folder(model, revision))) and export.card.revision == card.revision:
            return _local(export_folder(model, revision), replace(export, card=card), given.float32)
    for model, revision in [place for place in configured if Path(place[0]).is_absolute()] + own:
        if (export := ensure_export(model, revision)).card.revision == card.revision:
            return _local(export_folder(model, revision), replace(export, card=card), given.float32)
    raise PipelineError(
        f"The index was built with other files of the model {card.name} than this machine finds. "
        "Restore those files, or run `kp sync` to build it with today's."
    )


def _located(settings: Settings, name: str) -> str:
    """An absolute path if the name is a local one, else the name on the model hub."""
    if (path := settings.resolve(name)).exists():
        return str(path)
    if name.startswith((".", "/", "~")):
        raise UsageError(f"{path} does not exist. Check the paths in [encoder].")
    return name


@cache
def _local(folder: Path, export: Export, float32: bool) -> Encoder:
    from knowledge_pipeline.encoder.local import LocalEncoder

    return LocalEncoder(folder, export, float32=float32)


@cache
def _remote(card: ModelCard, settings: EncoderSettings, tokenizer: str) -> Encoder:
    from knowledge_pipeline.encoder.remote import RemoteEncoder

    return RemoteEncoder(card, settings, tokenizer)
