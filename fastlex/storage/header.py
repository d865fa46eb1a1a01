"""Reading and verifying the header of a result file, in any format."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fastlex.errors import FastlexError
from fastlex.model.networks import Network
from fastlex.storage import checksums, schema
from fastlex.storage.migration import migrate_study
from fastlex.storage.provenance import FORMAT_1_FINGERPRINT, ModelIdentity
from fastlex.storage.spec import decode_spec, find_unknown_names
from fastlex.versions import FORMAT_VERSION

HeaderParts = dict[str, np.ndarray]  # the JSON attributes, axes, points and network, by name


def read_format_version(file: h5py.File, path: Path) -> int:
    if not all(name in file.attrs for name in ("format", "format_version", "model_version")):
        raise FastlexError(f"{path} is HDF5, but not a fastlex result file.")
    version = int(file.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise FastlexError(
            f"{path} has format {version}, which is newer than this fastlex reads "
            f"({FORMAT_VERSION}). Upgrade fastlex."
        )
    return version


def _read_format_1_parts(file: h5py.File) -> HeaderParts:
    spec = json.loads(file.attrs["spec"]) | {"kind": file.attrs["design"]}
    texts = json.dumps(spec), json.dumps(FORMAT_1_FINGERPRINT), file.attrs["provenance"]
    parts = {
        name: np.array(text, "S") for name, text in zip(schema.JSON_ATTRIBUTES, texts, strict=True)
    }
    return parts | {name: dataset[:] for name, dataset in file.items() if dataset.ndim == 1}


def read_parts(file: h5py.File, version: int, path: Path) -> tuple[HeaderParts, dict[str, int]]:
    """Return the header parts and their checksums. Raise if a stored checksum does not match."""
    if version == 1:
        return (parts := _read_format_1_parts(file)), checksums.compute_part_checksums(parts)
    stored_checksums = json.loads(file[schema.PART_CHECKSUMS][()])
    parts = {
        name: np.array(file.attrs[name], "S") if name in schema.JSON_ATTRIBUTES else file[name][...]
        for name in stored_checksums
    }
    actual_checksums = checksums.compute_part_checksums(parts)
    if damaged_names := [
        name for name in parts if actual_checksums[name] != stored_checksums[name]
    ]:
        raise FastlexError(
            f"{path} is damaged: `{damaged_names[0]}` fails its checksum. Restore it from a copy."
        )
    return parts, stored_checksums


def parse_header(parts: HeaderParts, model_version: int, salt: int, path: Path) -> schema.Header:
    def decode_part(name: str) -> Any:
        return json.loads(parts[name].item())

    spec, network = decode_part("spec"), None
    columns = {name: parts[name] for name in spec["varied"]}
    columns = {name: v != 0 if v.dtype == np.int8 else v for name, v in columns.items()}
    if schema.LINKS in parts:
        network = Network(parts[schema.LINKS], tuple(decode_part(schema.LABELS)))
    study = migrate_study(decode_spec(spec, parts["seed"], columns, network))
    if unknown := find_unknown_names(study.parameters, study.measures, study.rules):
        raise FastlexError(
            f"{path} was made by a newer fastlex: this one does not know {', '.join(unknown)}. "
            "Upgrade fastlex."
        )
    situation_capacity = len(parts.get("situation", range(schema.INITIAL_SITUATION_CAPACITY)))
    model = ModelIdentity(model_version, decode_part("fingerprint"))
    return schema.Header(study, model, decode_part("provenance"), situation_capacity, salt)
