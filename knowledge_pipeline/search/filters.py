"""Turns what a caller asks for into the filter that engines apply."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from pathlib import PurePosixPath

from knowledge_pipeline.model.clock import parse_time
from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.model.metadata import Scalar
from knowledge_pipeline.model.rows import Filter, Period, Terms, field_term
from knowledge_pipeline.model.text import normalize

type When = datetime | date | str
type FieldValues = Mapping[str, Scalar | Iterable[Scalar]]

MAX_VALUES = 10_000  # of one filter
MAX_CLAUSES = 100  # each tag and each field is a clause, and OpenSearch limits the clauses of a query


class BadSearch(UsageError):
    """The search itself is wrong. Unlike a fault of the configuration, this may be told to whoever asked."""


def listed(values: Iterable[str]) -> list[str]:
    """A lone string is one value, not its letters."""
    return [normalize(value) for value in ([values] if isinstance(values, str) else values)]


def of_values(
    *,
    tags: Iterable[str],
    sources: Iterable[str],
    paths: Iterable[str],
    classes: Iterable[str],
    languages: Iterable[str],
) -> Filter:
    folders = [str(PurePosixPath(path.lstrip("/"))) for path in listed(paths)]
    any_of = {
        "source": listed(sources),
        "folders": [] if "." in folders else folders,  # the top of a source holds everything
        "business_class": listed(classes),
        "language": [code.lower().replace("_", "-").partition("-")[0] for code in listed(languages)],
    }
    all_tags = _few("tags", [_terms("tags", [tag]) for tag in dict.fromkeys(listed(tags))])
    return Filter(must=(*all_tags, *(_terms(field, values) for field, values in any_of.items() if values)))


def of_fields(fields: FieldValues) -> Filter:
    clauses = []
    for name, wanted in fields.items():
        values = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str | Mapping) else [wanted]
        scalars = [value for value in values if isinstance(value, Scalar)]
        if len(scalars) < len(values):
            raise BadSearch(f"The field {name!r} takes text, a number, true or false, or a list of those.")
        clauses.append(_terms("fields", [normalize(field_term(name, value)) for value in scalars]))
    return Filter(must=tuple(_few("fields", clauses)))


def of_dates(after: When | None, before: When | None, timezone: str) -> Filter:
    if after is None and before is None:
        return Filter()
    start, end = (None if when is None else moment(when, timezone) for when in (after, before))
    if start and end and start >= end:
        raise BadSearch("No time is both after and before those. The start is included and the end is not.")
    return Filter(must=(Period("modified_at", start, end),))


def moment(when: When, timezone: str) -> datetime:
    try:
        return parse_time(when.isoformat() if isinstance(when, date) else str(when), timezone)
    except ValueError as error:
        raise BadSearch(f"{error}.") from None


def _terms(field: str, values: list[str]) -> Terms:
    if len(values) > MAX_VALUES:
        raise BadSearch(f"A filter takes at most {MAX_VALUES:,} values.")
    return Terms(field, frozenset(values))


def _few(what: str, clauses: list[Terms]) -> list[Terms]:
    if len(clauses) > MAX_CLAUSES:
        raise BadSearch(f"A search takes at most {MAX_CLAUSES} {what}.")
    return clauses
