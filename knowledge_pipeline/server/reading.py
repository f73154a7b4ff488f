"""The routes that read documents: search, citations, versions and their differences."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta, Struct
from msgspec.structs import asdict

from knowledge_pipeline.model.access import held_by
from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import NotFound
from knowledge_pipeline.model.metadata import Fields
from knowledge_pipeline.operations.diff.versions import VersionDiff, diff_entries
from knowledge_pipeline.search.citations import NO_CITATION, Passage
from knowledge_pipeline.search.documents import Document, DocumentHistory
from knowledge_pipeline.search.filters import BadSearch
from knowledge_pipeline.search.hits import Results
from knowledge_pipeline.search.lines import Line, cited_lines
from knowledge_pipeline.search.ranking import Mode
from knowledge_pipeline.server.drawing import DRAWERS
from knowledge_pipeline.server.service import Reader, Reading, Shared
from knowledge_pipeline.server.wire import answer, decoded, described, read_body

router = APIRouter(prefix="/v1/collections/{collection}", tags=["read"])

_Time = Annotated[str, Meta(description="ISO 8601. A date, or a time without a zone, is in the project's time zone.")]


class Search(Struct, frozen=True, forbid_unknown_fields=True):
    """A document needs every one of `tags`, and any one value of each other filter."""

    query: str
    k: int = 10
    mode: Mode = "hybrid"
    tags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    paths: Annotated[tuple[str, ...], Meta(description="Files or folders, relative to their source.")] = ()
    classes: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    fields: Fields | None = None
    modified_after: _Time | None = None
    modified_before: _Time | None = None
    neighbours: Annotated[int, Meta(description="Passages to add on each side of a hit.")] = 0
    as_of: _Time | None = None
    rerank: bool | None = None


class OpenedCitation(Struct, frozen=True):
    """A cited passage, with its lines of the stored file and the pages that can be drawn."""

    passage: Passage
    lines: list[Line]
    pages: list[int]


@router.post("/search", **described(Results, takes=Search))
async def search(request: Request, reader: Reading, service: Shared) -> Response:
    """The best passages among those that the caller may read, all from one generation."""
    asked = decoded(await read_body(request, service.settings.server.max_request_bytes), Search)
    most = service.settings.server.max_hits
    if not 1 <= asked.k <= most:
        raise BadSearch(f"k must be between 1 and {most}.")
    work = partial(reader.base.search, principals=reader.principals, **asdict(asked))
    return answer(await service.in_turn(request, work))


@router.get("/citations/{citation}", **described(OpenedCitation))
def citation(citation: str, reader: Reading) -> Response:
    """A passage as it stood in the cited revision, if the caller may read it today."""
    passage = reader.base.cite(citation, reader.principals)
    return answer(OpenedCitation(passage, cited_lines(reader.base.store, passage), _pages(passage)))


@router.get(
    "/citations/{citation}/pages/{number}", response_class=Response, responses={200: {"content": {"image/png": {}}}}
)
def cited_page(citation: str, number: int, reader: Reading, service: Shared) -> Response:
    """One cited page of a PDF or a scan, as an image. The citation's boxes are fractions of it."""
    passage = reader.base.cite(citation, reader.principals)
    if number not in _pages(passage):
        raise NotFound(NO_CITATION)
    data = service.store.blob(service.settings.tenant_of(passage.source), passage.raw_digest)
    return Response(service.pages.draw(passage.format, data, number), media_type="image/png")


def _pages(passage: Passage) -> list[int]:
    own = {place.page for place in passage.places if place.page and not place.attachment}
    return sorted(own) if passage.format in DRAWERS else []


@router.get("/documents/{document_id}", **described(Document))
def document(document_id: str, reader: Reading) -> Response:
    """The versions of a document that the caller may read."""
    return answer(_history(reader, document_id).describe())


@router.get("/documents/{document_id}/diff", **described(VersionDiff))
def diff(
    document_id: str,
    reader: Reading,
    before: Annotated[str, Query(alias="from", description="A `document_version_id`.")],
    after: Annotated[str, Query(alias="to", description="A `document_version_id`.")],
) -> Response:
    """How the text and metadata of two versions differ. The caller must be able to read both."""
    history, store = _history(reader, document_id), reader.base.store
    old, new = history.entry(before), history.entry(after)
    return answer(diff_entries(store, store.settings.tenant_of(new.source), old, new))


def _history(reader: Reader, document_id: str) -> DocumentHistory:
    base = reader.base
    return DocumentHistory(base.store, base.collection, document_id, held_by(reader.principals), utc_now())
