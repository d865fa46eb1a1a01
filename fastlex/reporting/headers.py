"""The model identity and provenance of a result file or dataset."""

import json
import os
from typing import Any, NamedTuple

from fastlex.storage.provenance import ModelIdentity
from fastlex.storage.reader import ResultFile
from fastlex.storage.sources import ResultSource


class SourceHeader(NamedTuple):
    """`model` is None if the user has removed a dataset's attributes.

    A dataset keeps the labels of a network but not its links, which sets `is_network_missing`.
    """

    model: ModelIdentity | None
    provenance: list[dict[str, Any]]
    is_file: bool
    is_network_missing: bool = False


def read_header(source: ResultSource) -> SourceHeader:
    """`source` must have been validated by `open_results`."""
    if isinstance(source, str | os.PathLike):
        with ResultFile(source) as file:
            return SourceHeader(file.header.model, file.header.provenance, is_file=True)
    attributes, model = source.attrs, None
    if "model_version" in attributes:
        fingerprint = json.loads(attributes.get("fingerprint", "{}"))
        model = ModelIdentity(int(attributes["model_version"]), fingerprint)
    provenance = json.loads(attributes.get("provenance", "[]"))
    return SourceHeader(model, provenance, False, "label" in source.coords)
