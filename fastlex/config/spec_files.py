"""Reading of specs from TOML files."""

import re
import tomllib
from pathlib import Path
from typing import Any

from fastlex.config.point_files import read_points
from fastlex.config.spec_output import compute_text_digest
from fastlex.config.specs import SPEC_KEYS, apply_overrides, build_study
from fastlex.config.study import Study
from fastlex.errors import FastlexError, Option
from fastlex.kernels.roles import SIZE_NAMES, split_role
from fastlex.model.parameters import PRESETS
from fastlex.model.roles import flatten_roles
from fastlex.model.rules import load_rules
from fastlex.model.worlds import DEFAULT_WORLD
from fastlex.parsing.text_tables import read_text
from fastlex.parsing.values import validate_keys
from fastlex.utils.files import PathLike

# Pattern of a common mistake in an invalid TOML line -> hint
TOML_HINTS = {
    r"^\s*[\w.-]+@": 'Put a timed name in quotes, as in "noise@30000" = 0.5.',
    r"[\u2018\u2019\u201c\u201d]": "Use straight quotes.",
    r"[^\S \t]|[\u200b\ufeff]": "It has an invisible character, such as a no-break space.",
    r'".*\\': "Write a path with / or in single quotes.",
    r"\b(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*[\d.]+[,;]|\d,0\d": "Write numbers without commas, and a list in [ ].",
    r"[=\[,]\s*\.\d": "Write a 0 before the point, as in 0.5.",
    r"=\s*([^\W\d]|[\d.]+:)": "Put text and ranges in quotes.",
}


def _parse_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(line_match[1]) - 1 if line_match else -1]
        hints = (hint for pattern, hint in TOML_HINTS.items() if re.search(pattern, line))
        hint = "" if "overwrite" in str(error) else next(hints, "")
        raise FastlexError(f"{path} is not valid TOML: {error}. {hint}".strip()) from None


def _verify_code_file(table: Any, key: str, spec_path: Path) -> Path:
    """Return the path in an exported spec's [rules] or [world], after verifying its SHA-256."""
    table = validate_keys(table, key, ("file", "sha256"))
    path = spec_path.parent / str(table.get("file", ""))
    if not path.is_file() or compute_text_digest(read_text(path)) != table.get("sha256"):
        problem = "differs" if path.is_file() else "is missing"
        raise FastlexError(
            t"{spec_path} needs its {key} in {path}, which {problem}. "
            t"`fastlex info FILE --{key}` prints the text from the result file; "
            t"or give {Option(key)}."
        )
    return path


def read_spec(path: Path) -> dict[str, Any]:
    spec = _parse_toml(path)
    unknown = {key: value for key, value in spec.items() if key.lower() not in SPEC_KEYS}
    for key in flatten_roles(unknown):
        if split_role(key)[1] in SIZE_NAMES and "." in key:
            raise FastlexError(f"{path}: {key} is a role's size, so it goes under [set] or [vary].")
    for key, value in spec.items():
        if key.partition("@")[0].lower() in DEFAULT_WORLD.parameter_table:
            raise FastlexError(f"{path}: {key} is a parameter, so it goes under [set] or [vary].")
        if (
            key in ("set", "vary")
            and isinstance(value, dict)
            and (misplaced := value.keys() & SPEC_KEYS)
        ):
            raise FastlexError(f"{path}: {min(misplaced)} must be above the first [section].")
    spec = validate_keys(spec, "the spec", SPEC_KEYS)
    for key in ("points", "rules", "world", "network"):
        if isinstance(spec.get(key), str):
            spec[key] = path.parent / Path(spec[key]).expanduser()
    if isinstance(network := spec.get("network"), dict) and isinstance(network.get("file"), str):
        network["file"] = path.parent / Path(network["file"]).expanduser()
    return spec


def load_study(source: PathLike, **flags: Any) -> Study:
    """`source` is the name of a preset or the path of a spec; `flags` override it."""
    path = Path(source).expanduser()
    if path.suffix.lower() in (".h5", ".hdf5"):
        raise FastlexError(
            f"{path} is a result file, not a spec. To continue it, repeat its command, which "
            "`fastlex info` shows, or sweep the spec that `fastlex info --spec` prints."
        )
    is_file = str(source) not in PRESETS and (path.suffix or path.is_file())
    spec: dict[str, Any] = read_spec(path) if is_file else {"preset": source}
    for key in ("rules", "world"):
        if flags.get(key) is None:
            value = spec.get(key)
            flags[key] = _verify_code_file(value, key, path) if isinstance(value, dict) else value
    rules = load_rules(flags["rules"], flags["world"])
    spec = apply_overrides(spec, flags | {"rules": rules})
    if isinstance(spec.get("points"), str | Path):
        spec["points"] = read_points(Path(spec["points"]).expanduser(), rules)
    return build_study(spec)
