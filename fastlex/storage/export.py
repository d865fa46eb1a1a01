"""Exporting results as long-format CSV or Parquet tables, one chunk at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fastlex.errors import FastlexError, Option, resolve_name
from fastlex.model.array_measures import get_array_measures
from fastlex.model.measures import (
    ARRAY_MEASURES,
    LEXICON,
    PREFERRED_WORD,
    SITUATION_INTERVALS,
    Axis,
    check_role_variant,
    select_measures,
)
from fastlex.model.words import SYLLABLES
from fastlex.parsing.values import parse_nested_list
from fastlex.storage.agent_columns import build_agent_columns
from fastlex.storage.results import Results, iterate_point_chunks
from fastlex.storage.schema import CHUNK_BYTES
from fastlex.storage.sources import ResultSource, open_results
from fastlex.utils.csv_output import CsvWriter
from fastlex.utils.files import PathLike, validate_output_path
from fastlex.utils.idempotent_output import open_idempotent_output

TABLES, EXPORT_SUFFIXES = ("series", "words"), (".csv", ".parquet")


def _iterate_run_chunks(
    results: Results, points: np.ndarray, run_bytes: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (seed indices, point indices) for chunks of about CHUNK_BYTES, in row order."""
    for seeds in results.iterate_seed_chunks(run_bytes * len(points)):
        for point_slice in iterate_point_chunks(len(points), run_bytes):
            fraction_done = (seeds[0] + point_slice.start / len(points)) / len(results.done)
            results.progress.update("Exporting", fraction_done)
            yield seeds, points[point_slice]


def _build_label_columns(
    results: Results, seeds: np.ndarray, points: np.ndarray
) -> dict[str, np.ndarray]:
    labels = {"point": results.axes["point"]} | results.study.points.columns
    return {"seed": results.study.seeds[seeds]} | {name: v[points] for name, v in labels.items()}


def _iterate_series_tables(
    results: Results, points: np.ndarray, names: list[str]
) -> Iterator[pa.Table]:
    bin_count, column_count = len(results.steps), len(names) + 3 + len(results.study.points.columns)
    for seeds, chunk_points in _iterate_run_chunks(results, points, 8 * bin_count * column_count):
        done = results.done[np.ix_(seeds, chunk_points)]
        rows, columns = np.nonzero(done)
        labels = _build_label_columns(
            results, np.repeat(seeds[rows], bin_count), np.repeat(chunk_points[columns], bin_count)
        )
        table = labels | {"step": np.tile(results.steps, len(rows))}
        for name in names:
            values = pa.array(
                results.read(name, seeds, chunk_points)[done].ravel(), from_pandas=True
            )
            is_count = results.measures[name].kind == "count"
            table[name] = values.cast(pa.int64(), safe=False) if is_count else values
        yield pa.table(table)


def _build_meaning_names(results: Results) -> tuple[pa.Array, np.ndarray] | None:
    """Return the distinct names, and their indices by [point, meaning], for a user's world."""
    if results.study.world.is_default or not (names := results.list_meanings()):
        return None
    distinct = {name: i for i, name in enumerate(dict.fromkeys(chain.from_iterable(names)))}
    indices = np.zeros((len(names), max(map(len, names))), np.int32)
    for row, point_names in zip(indices, names, strict=True):
        row[: len(point_names)] = [distinct[name] for name in point_names]
    return pa.array(list(distinct), pa.string()), indices


def _build_value_column(name: str, values: np.ndarray) -> dict[str, pa.Array]:
    if name not in (PREFERRED_WORD, LEXICON):
        return {name: pa.array(values, from_pandas=True)}
    words = np.fmax(values, -1).astype(np.int8)
    return {"word": pa.array(SYLLABLES).take(pa.array(words, mask=words < 0))}


def _iterate_array_tables(
    results: Results, points: np.ndarray, name: str, axes: Sequence[Axis]
) -> Iterator[pa.Table]:
    """Yield a row per finished run and element of the variable `name`, without its padding."""
    labels = {axis.name: results.axes[axis.name] for axis in axes}
    lengths = {axis.name: results.count_axis_items(axis) for axis in axes if axis.name != "step"}
    shape, meaning_names = tuple(map(len, labels.values())), _build_meaning_names(results)
    row_bytes = 8 * (len(axes) + 4 + len(results.study.points.columns))
    max_row_count = CHUNK_BYTES // row_bytes
    for seeds, chunk_points in _iterate_run_chunks(results, points, row_bytes * math.prod(shape)):
        values = results.read(name, seeds, chunk_points)
        exists = np.empty(values.shape, bool)
        exists.T[...] = results.done[np.ix_(seeds, chunk_points)].T
        for position, axis in enumerate(axes, 2):
            if axis.name in lengths:
                is_used = labels[axis.name] < lengths[axis.name][chunk_points, None]
                np.moveaxis(exists, (1, position), (-2, -1))[...] &= is_used
        for start in range(0, exists.size, max_row_count):  # one run may exceed a chunk
            flat_indices = start + np.flatnonzero(exists.ravel()[start : start + max_row_count])
            rows, columns, *indices = np.unravel_index(flat_indices, exists.shape)
            table: dict[str, Any] = _build_label_columns(
                results, seeds[rows], chunk_points[columns]
            )
            table |= {axis: labels[axis][i] for axis, i in zip(labels, indices, strict=True)}
            if "agent" in table:
                end_steps = table.get(
                    "step", np.full(len(rows), results.study.fixed_values["steps"])
                )
                table |= build_agent_columns(
                    results.study, chunk_points[columns], end_steps, table["agent"]
                )
            table |= _build_value_column(name, values.flat[flat_indices])
            for axis in axes:
                if meaning_names and axis.length == "meanings":
                    name_indices = meaning_names[1][chunk_points[columns], table[axis.name]]
                    table[f"{axis.name}_name"] = meaning_names[0].take(name_indices)
            yield pa.table(table)


def _iterate_tables(
    results: Results, table: str, measure: Any, points: np.ndarray
) -> Iterator[pa.Table]:
    study = results.study
    array_names = get_array_measures(study.rules, study.possible_measures)
    check_role_variant(table, study.possible_measures)
    table = resolve_name(table, [*TABLES, *array_names], "table")
    if table not in TABLES:
        if measure:
            raise FastlexError(t"{Option('measure')} selects columns of the table series only.")
        axes = Axis("step", len(results.steps)), *results.get_array_measure(table).axes
        return _iterate_array_tables(results, points, table, axes)
    names = _resolve_measure_names(results, measure)
    if table == "series":
        return _iterate_series_tables(results, points, names)
    if not results.has_preferred_words:
        raise FastlexError(f"{results.name} has no {PREFERRED_WORD}.")
    return _iterate_array_tables(results, points, PREFERRED_WORD, ARRAY_MEASURES[LEXICON].axes)


def _resolve_measure_names(results: Results, measure: Any) -> list[str]:
    if not measure:
        return list(results.measures)
    for name in parse_nested_list(measure, "measures"):
        results.check_scalar_measure(name)
    candidates = results.study.measure_definitions | results.measures
    requested = select_measures(measure, candidates, results.study.shares)
    names = [
        name for name in requested if name not in (SITUATION_INTERVALS, *results.array_measures)
    ]
    if missing := [name for name in names if name not in results.measures]:
        raise FastlexError(f"{results.name} did not record {', '.join(missing)}.")
    return names


def export(
    path: ResultSource,
    out: PathLike,
    *,
    table: str = "series",
    measure: Any = None,
    at: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> int:
    """Write the finished runs as a CSV or Parquet table.

    Parameters
    ----------
    path
        A result file, or a dataset from `load` or `sweep`.
    out
        The output file. Its suffix, .csv or .parquet, selects the format.
    table
        "series" has a row per run and bin, and "words" a row per run, agent and meaning.
        An array-valued measure's name, such as "lexicon", gives a row per run, bin and element.
    measure
        The name or names of the measures in the "series" table. By default, all that were recorded.
    at
        Values of varied parameters, by name. Only the matching points are exported.
    overwrite
        Whether to replace an existing `out` whose content differs.

    Returns
    -------
    int
        The number of rows.
    """
    out = validate_output_path(out, True, EXPORT_SUFFIXES)
    if out.suffix.lower() == ".csv":
        writer_class = CsvWriter
    else:
        from pyarrow import parquet

        writer_class = parquet.ParquetWriter

    with open_results(path) as results:
        chunks = _iterate_tables(results, table, measure, results.select_points(at))
        first_chunk, row_count = next(chunks), 0
        with (
            open_idempotent_output(out, overwrite) as stream,
            writer_class(stream, first_chunk.schema) as writer,
        ):
            for chunk in chain([first_chunk], chunks):
                writer.write_table(chunk)
                row_count += len(chunk)
    return row_count
