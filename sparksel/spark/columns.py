"""Checks a source's columns by type, and gives them the one shape that the tasks read.

A wrong value cannot be seen from here. It becomes the row's *flaw*, which a task reports.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NoReturn

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql
from pyspark.sql import types as t

from sparksel.errors import InputError
from sparksel.settings import Settings
from sparksel.spark.source import LINE, Source

NAME = (t.StringType, t.IntegralType)
NUMBER = (t.NumericType, t.BooleanType)
_YEAR_FIRST = r"^\d{4}(\D{1,2}\d\d|\d\d|-Q\d|$)"


def null(kind: str) -> Column:
    return sql.lit(None).cast(kind)


def flaw(condition: Column, what: str, value: Column | None = None) -> Column:
    shown = sql.coalesce(*([] if value is None else [value.cast("string")]), sql.lit("null"))
    return sql.when(condition, sql.array(sql.lit(what), shown))


def first_of(flaws: Sequence[Column]) -> Column:
    return sql.coalesce(*flaws, null("array<string>"))


def holds(kind: t.DataType, items: tuple[type, ...]) -> bool:
    return isinstance(kind, t.ArrayType) and isinstance(kind.elementType, items)


def refuse_type(source: Source, name: str, kind: t.DataType, wanted: str) -> NoReturn:
    why = source.why_text(name)
    found = kind.simpleString() if why is None else f"text ({why})"
    raise InputError(f"The column {name!r} of {source.name} is {found}, but must be {wanted}.")


def line(source: Source) -> Column:
    """In a CSV file the row's line, for a message to name it by."""
    return null("long") if source.sheet is None else sql.col(LINE)


def text(source: Source, name: str, setting: str, flaws: list[Column]) -> Column:
    """A column of single values as text, so that 7 and "7" are one id, member or group."""
    column, kind = source.column(name, setting)
    if not isinstance(kind, t.AtomicType):
        refuse_type(source, name, kind, "text, a number or a date")
    flaws.append(flaw(column.isNull(), f"Rows where the column {name!r} is null"))
    return sql.hex(column) if isinstance(kind, t.BinaryType) else column.cast("string")


def names(source: Source, name: str, setting: str, flaws: list[Column]) -> Column:
    """An array of labels."""
    column, kind = source.column(name, setting)
    if not holds(kind, (*NAME, t.NullType)):
        refuse_type(source, name, kind, "an array of names or whole numbers, or names in a text")
    texts = column.cast("array<string>")
    gaps = sql.exists(texts, lambda item: item.isNull())
    flaws.append(flaw(gaps, f"Rows with a null among the labels in the column {name!r}", texts))
    if holds(kind, (t.IntegralType,)):
        flags = (sql.array_max(column) <= 1) & (sql.array_distinct(column) != column)
        what = (
            f"Rows where the column {name!r} looks like 0/1 flags, but is read as label ids; give "
            "true labels as 0/1 columns, and a member's votes as an array of booleans"
        )
        flaws.append(flaw(flags, what, texts))
    return texts


def optional_id(source: Source, settings: Settings, flaws: list[Column]) -> Column:
    if settings.id is None and not source.has("id"):
        return null("string")
    return text(source, settings.id or "id", "id", flaws)


def features(source: Source, chosen: Sequence[str]) -> dict[str, Column]:
    """`width`, `indices` and `values`, from an array, a vector or several numbers."""
    source.header.require_one_each(chosen)
    found = [source.column(name, "features") for name in chosen]
    column, kind = found[0]
    dense = null("array<int>")
    if len(found) == 1 and isinstance(kind, t.UserDefinedType):
        column, kind = sql.unwrap_udt(column), kind.sqlType()
    if len(found) == 1 and isinstance(kind, t.StructType) and set(kind.names) >= _VECTOR:
        values, indices = column["values"].cast("array<double>"), column["indices"]
        width = sql.when(indices.isNull(), sql.size(values)).otherwise(column["size"])
        return {"width": width.cast("int"), "indices": indices.cast("array<int>"), "values": values}
    if len(found) > 1 or not holds(kind, NUMBER):
        for name, (_, own) in zip(chosen, found, strict=True):
            if not isinstance(own, NUMBER):
                otherwise = _NO_FEATURE if source.sheet else _ALONE
                refuse_type(source, name, own, f"a number{otherwise}")
        column = sql.array(*(number.cast("double") for number, _ in found))
    return {"width": sql.size(column), "indices": dense, "values": column.cast("array<double>")}


_VECTOR = {"size", "indices", "values"}
_ALONE = ", or alone an array of numbers or a vector (the setting features)"
_NO_FEATURE = "; if it is no feature, give it as the setting id, or list the others as features"


def with_leaks(rows: DataFrame, alike_in: Sequence[str]) -> DataFrame:
    """Marks the test rows that equal a training row in these columns, if any are given."""
    if not alike_in:
        return rows.withColumn("leaks", sql.lit(False))
    all_test = sql.min("test").over(Window.partitionBy(*alike_in))
    return rows.withColumn("leaks", sql.col("test") & ~all_test & sql.col(alike_in[0]).isNotNull())


def side(source: Source, settings: Settings, flaws: list[Column]) -> Column:
    if settings.split is None:
        return null("boolean")
    column, kind = source.column(settings.split, "split")
    what = f"Rows where the split column {settings.split!r} is neither train nor test"
    if settings.split_at is not None:
        test = column >= _split_point(source, settings.split_at, kind)
        what = f"Rows where the split column {settings.split!r} is null"
        if isinstance(kind, t.StringType):
            # As text, 31/01/2026 comes after 01/02/2026, and 9 after 10.
            what += ", or is text that does not start with a year, as 2026-01-31 does"
            test = sql.when(column.rlike(_YEAR_FIRST), test)
    elif isinstance(kind, t.BooleanType):
        test = column
    elif isinstance(kind, t.StringType):
        word = sql.lower(sql.trim(column))
        test = sql.when(word.isin("train", "test"), word == "test")
    else:
        refuse_type(
            source, settings.split, kind, "train or test, or used with the setting split_at"
        )
    flaws.append(flaw(test.isNull(), what, column))
    return test


def _split_point(source: Source, value: str, kind: t.DataType) -> Column:
    if isinstance(kind, t.StringType) and not re.match(_YEAR_FIRST, value):
        raise InputError(
            f"The setting split_at is {value!r}, but must be written as 2026-01-31 is."
        )
    point = sql.expr(f"try_cast(value AS {kind.simpleString()})")
    row = source.frame.sparkSession.range(1).select(sql.lit(value).alias("value"))
    if row.select(point.isNull()).collect()[0][0]:
        raise InputError(f"The setting split_at is {value!r}, which is no {kind.simpleString()}.")
    return sql.lit(value).cast(kind)


def selected(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
    return frame.select(*(column.alias(name) for name, column in columns.items()))
