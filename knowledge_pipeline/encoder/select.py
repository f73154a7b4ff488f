"""Finds the encoder that the settings name, or the one that a generation was built with."""

from functools import cache
from pathlib import Path

from msgspec.structs import replace

from knowledge_pipeline.encoder.base import Encoder
from knowledge_pipeline.encoder.cache import Export, cached_export, ensure_export, export_folder
from knowledge_pipeline.model.errors import PipelineError, UsageError
from knowledge_pipeline.model.releases import ModelCard
from knowledge_pipeline.settings import Settings


def _model(settings: Settings) -> str:
    name = settings.encoder.model
    if (folder := settings.resolve(name)).is_dir():
        return str(folder)
    if name.startswith((".", "/", "~")):
        raise UsageError(f"The model folder {folder} does not exist. Check `model` in [encoder].")
    return name


def _as_configured(card: ModelCard, settings: Settings) -> ModelCard:
    prompts = {name: getattr(settings.encoder, name) for name in ("query_prompt", "document_prompt")}
    return replace(card, **{name: prompt for name, prompt in prompts.items() if prompt is not None})


def known_card(settings: Settings) -> ModelCard | None:
    """The configured model's card if this machine has prepared it. It loads and downloads nothing."""
    export = cached_export(export_folder(_model(settings), settings.encoder.revision))
    return _as_configured(export.card, settings) if export else None


def configured_encoder(settings: Settings) -> Encoder:
    model, revision = _model(settings), settings.encoder.revision
    export = ensure_export(model, revision)
    return _local(export_folder(model, revision), replace(export, card=_as_configured(export.card, settings)))


def encoder_for(card: ModelCard, settings: Settings) -> Encoder:
    """The encoder whose queries fit the vectors of `card`, whatever the settings name today."""
    places = [(card.name, settings.encoder.revision), (card.name, None), (card.name, card.commit)]
    if known_card(settings):
        places.insert(0, (_model(settings), settings.encoder.revision))
    for model, revision in places:
        export = cached_export(folder := export_folder(model, revision))
        if export and export.card.revision == card.revision:
            return _local(folder, replace(export, card=card))
    moved = Path(card.name).is_absolute() and not Path(card.name).is_dir()
    local = Path(_model(settings)).is_absolute() and not Path(card.name).is_absolute()
    for model, revision in [(_model(settings), None)] * (moved or local) + [(card.name, card.commit)] * (not moved):
        export = ensure_export(model, revision)
        if export.card.revision == card.revision:
            return _local(export_folder(model, revision), replace(export, card=card))
    raise PipelineError(
        f"The index was built with other files of the model {card.name} than this machine finds. "
        "Restore those files, or run `kp sync` to build it with today's."
    )


@cache
def _local(folder: Path, export: Export) -> Encoder:
    from knowledge_pipeline.encoder.local import LocalEncoder

    return LocalEncoder(folder, export)
