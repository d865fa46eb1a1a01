"""Sampled designs over parameter bounds: Latin hypercube, Sobol and Saltelli."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlex.config.points import MAX_POINTS, Points, check_point_count
from fastlex.config.seeds import MAX_SEED
from fastlex.errors import FastlexError, resolve_name
from fastlex.model.names import normalize_parameter_keys, resolve_parameter
from fastlex.model.parameters import Parameter
from fastlex.model.rules import Rules
from fastlex.parsing.values import format_value, parse_int, parse_list, validate_keys

DESIGN_KINDS = LATIN_HYPERCUBE, SOBOL, SALTELLI = "latin-hypercube", "sobol", "saltelli"


def sample_unit_cube(kind: str, samples: int, dimensions: int, seed: int) -> np.ndarray:
    """Return samples in [0, 1), indexed [point, dimension].

    A Saltelli sample is the points A and B, then A with each dimension in turn taken from B.
    """
    from scipy.stats import qmc

    if kind == LATIN_HYPERCUBE:
        return qmc.LatinHypercube(dimensions, rng=seed).random(samples)
    if kind == SOBOL:
        return qmc.Sobol(dimensions, rng=seed).random(samples)
    a, b = np.hsplit(qmc.Sobol(2 * dimensions, rng=seed).random(samples), 2)
    from_b = np.vstack([np.zeros(dimensions), np.ones(dimensions), np.eye(dimensions)])
    return np.where(from_b, b[:, None], a[:, None]).reshape(-1, dimensions)


def _parse_bounds(parameter: Parameter, bounds: Any) -> tuple[Any, Any, bool]:
    """Return (low, high, whether the scale is logarithmic)."""
    name = parameter.name
    ends = parse_list(
        bounds.replace(":", ",") if isinstance(bounds, str) else bounds, f"The bounds of {name}"
    )
    logarithmic = str(ends[0]).lower() == "log"
    if len(ends) != 2 + logarithmic:
        raise FastlexError(f'The bounds of {name} must be [low, high] or "log:low:high".')
    parameter.parse_varied_value(ends[-1])  # a list of agents refuses this
    low, high = map(parameter.parse_value, ends[-2:])
    if low >= high or (logarithmic and low <= 0):
        raise FastlexError(f"The bounds of {name} must rise{' from above 0' * logarithmic}.")
    return low, high, logarithmic


def _scale_samples(
    parameter: Parameter, unit_samples: np.ndarray, low: Any, high: Any, logarithmic: bool
) -> np.ndarray:
    """Map `unit_samples` in [0, 1) to the bounds. An integer k covers [k, k + 1)."""
    discrete = parameter.value_type is not float
    start, end = float(low), float(high + discrete)
    values = (
        start * (end / start) ** unit_samples
        if logarithmic
        else start + (end - start) * unit_samples
    )
    # Rounding to 32 bits, as the model does, hides the last-bit differences between machines.
    values = np.floor(values) if discrete else values.astype(np.float32).astype(np.float64)
    return np.clip(values, float(low), float(high)).astype(parameter.dtype)


def sample_design(design_spec: Mapping[str, Any], rules: Rules) -> Points:
    design = validate_keys(design_spec, "design", ("kind", "samples", "seed", "bounds"))
    if missing := [key for key in ("kind", "samples", "bounds") if not design.get(key)]:
        raise FastlexError(f"design needs {' and '.join(missing)}.")
    kind = resolve_name(
        "latin-hypercube" if design["kind"] == "lhs" else design["kind"],
        DESIGN_KINDS,
        "kind of design",
    )
    samples = parse_int(design["samples"], "design.samples", 2, MAX_POINTS)
    seed = parse_int(design.get("seed", 0), "design.seed", 0, MAX_SEED)
    if kind != LATIN_HYPERCUBE and samples.bit_count() != 1:
        raise FastlexError(
            f"design.samples must be a power of 2, such as {2 ** samples.bit_length()}."
        )
    bounds = {
        name: _parse_bounds(resolve_parameter(name, rules), ends)
        for name, ends in normalize_parameter_keys(design["bounds"], "design.bounds", rules).items()
    }
    check_point_count(samples * (len(bounds) + 2 if kind == SALTELLI else 1), "design.samples")

    unit_samples = sample_unit_cube(kind, samples, len(bounds), seed)
    columns = {
        name: _scale_samples(resolve_parameter(name, rules), unit_samples[:, i], *bounds[name])
        for i, name in enumerate(bounds)
    }
    bounds_text = {
        name: f"{'log:' * log}{format_value(low)}:{format_value(high)}"
        for name, (low, high, log) in bounds.items()
    }
    return Points(
        kind, columns, {"kind": kind, "samples": samples, "seed": seed, "bounds": bounds_text}
    )
