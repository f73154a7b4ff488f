"""Records to polars frames and back. A record's class is the one declaration of its table's schema."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any

import msgspec
import polars as pl
from msgspec import Struct, inspect

_SCALARS: dict[type[inspect.Type], pl.DataType] = {
    inspect.StrType: pl.String(),
    inspect.LiteralType: pl.String(),
    inspect.IntType: pl.Int64(),
    inspect.FloatType: pl.Float64(),
    inspect.BoolType: pl.Boolean(),
    inspect.BytesType: pl.Binary(),
    inspect.DateTimeType: pl.Datetime("us", "UTC"),
}


def _column_type(kind: inspect.Type) -> pl.DataType | None:
    """None for a nested record, which is stored as JSON text and so can gain fields without a migration."""
    if isinstance(kind, inspect.UnionType):
        return _column_type(kind.types[0])
    if isinstance(kind, inspect.VarTupleType):
        item = _SCALARS.get(type(kind.item_type))
        return pl.List(item) if item else None
    return _SCALARS.get(type(kind))


@cache
def _columns(record: type[Struct]) -> dict[str, pl.DataType | None]:
    info = inspect.type_info(record)
    assert isinstance(info, inspect.StructType)
    return {field.name: _column_type(field.type) for field in info.fields}


@cache
def _json_decoders(record: type[Struct]) -> dict[str, msgspec.json.Decoder[Any]]:
    nested = (field for field in msgspec.structs.fields(record) if _columns(record)[field.name] is None)
    return {field.name: msgspec.json.Decoder(field.type) for field in nested}


@cache
def schema_of(record: type[Struct]) -> pl.Schema:
    return pl.Schema({name: dtype or pl.String() for name, dtype in _columns(record).items()})


def to_frame[R: Struct](record: type[R], rows: Sequence[R]) -> pl.DataFrame:
    columns = []
    for name, dtype in _columns(record).items():
        values = [getattr(row, name) for row in rows]
        if dtype is None:
            values = [None if value is None else msgspec.json.encode(value).decode() for value in values]
        if isinstance(dtype, pl.List):
            columns.append(_list_column(name, values, dtype))
        else:
            columns.append(pl.Series(name, values, dtype or pl.String()))
    return pl.DataFrame(columns)


def _list_column(name: str, values: list[tuple[str | datetime, ...]], dtype: pl.List) -> pl.Series:
    # polars builds a Series for each Python list; going through JSON is many times faster.
    texts = pl.Series(name, [msgspec.json.encode(value).decode() for value in values], pl.String)
    lists = texts.str.json_decode(pl.List(pl.String))
    if dtype.inner == pl.String:
        return lists
    return lists.list.eval(pl.element().str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", time_zone="UTC"))


def from_frame[R: Struct](record: type[R], frame: pl.DataFrame) -> list[R]:
    decoders = _json_decoders(record)
    columns: dict[str, list[Any]] = {}
    for name, dtype in _columns(record).items():
        values = frame[name].to_list()
        if dtype is None:
            values = [None if value is None else decoders[name].decode(value) for value in values]
        elif isinstance(dtype, pl.List):
            values = list(map(tuple, values))
        columns[name] = values
    return [record(**dict(zip(columns, values, strict=True))) for values in zip(*columns.values(), strict=True)]
