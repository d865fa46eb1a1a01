"""Export of a study as a self-contained TOML spec."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlex.config.points import GRID, LIST, Points
from fastlex.config.seeds import format_seed_ranges
from fastlex.config.study import Study
from fastlex.parsing.values import strip_float_error


def compute_text_digest(text: str) -> str:
    """Return the SHA-256 of `text`, ignoring leading and trailing whitespace."""
    return hashlib.sha256(text.strip().encode()).hexdigest()


def _format_toml_value(value: Any) -> str:
    """Format `value` as TOML in printable ASCII, which survives any terminal encoding."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[^ -~]", lambda match: f"\\U{ord(match[0]):08X}", text)


def _format_section(heading: str, values: Mapping[str, Any]) -> str:
    keys = (
        key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _format_toml_value(key) for key in values
    )
    lines = map("{} = {}\n".format, keys, map(_format_toml_value, values.values()), strict=True)
    return "".join([f"{heading}\n", *lines])


def _strip_float_errors(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Strip rounding error as the parser does: release 1 stored 0.30000000000000004 for 0.3."""
    return {
        name: np.vectorize(strip_float_error)(values) if values.dtype.kind == "f" else values
        for name, values in columns.items()
    }


def _format_point_sections(points: Points) -> list[str]:
    if points.design:
        settings = {key: value for key, value in points.design.items() if key != "bounds"}
        return [
            _format_section("[design]", settings),
            _format_section("[design.bounds]", points.design["bounds"]),
        ]
    if points.kind != GRID:
        points = Points(LIST, _strip_float_errors(points.columns))
        return [
            _format_section("[[point]]", points.get_values(i)) for i in points.find_unique_indices()
        ]
    axes = {
        name: np.unique(values).tolist()
        for name, values in _strip_float_errors(points.axes).items()
    }
    return [_format_section("[vary]", axes)] if axes else []


def format_toml_spec(study: Study) -> str:
    """Return a spec that reproduces `study` even if presets change. It contains no code."""
    top_level = {
        "preset": study.preset,
        "seeds": format_seed_ranges(study.seeds),
        "measures": study.measures,
    }
    sections = [
        _format_section("# Every parameter is given, so the preset is only a label.", top_level)
    ]
    texts = {"rules": study.rules.text, "world": "" if study.world.is_default else study.world.text}
    for key, text in texts.items():
        if text:
            comment = f"# Beside this spec, or with --{key}: fastlex info FILE --{key} > {key}.py"
            table = {"file": f"{key}.py", "sha256": compute_text_digest(text)}
            sections.append(_format_section(f"{comment}\n[{key}]", table))
    sections += [
        _format_section("[set]", study.fixed_values),
        *_format_point_sections(study.points),
    ]
    if study.network:
        sections.append(_format_section("[network.hears]", study.network.to_adjacency_lists()))
    return "\n".join(sections)
