"""Removing directories, addresses and names from what a report shows."""

import re
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import replace

from fastlex.config.study import Study
from fastlex.errors import CLI_FORMAT, Option
from fastlex.kernels.roles import split_agent_list
from fastlex.model.networks import Network
from fastlex.model.roles import convert_labels_to_ids, is_agent_list
from fastlex.storage.provenance import REDACTED_COMMAND, SAFE_COMMAND_PATTERN

PLACEHOLDER = "..."
ADDRESS_FLAG = format(Option("scheduler"), CLI_FORMAT)
# A flag with an attached value, as in --out=DIRECTORY/a.h5 or -oDIRECTORY/a.h5
ATTACHED_FLAG_PATTERN = re.compile(r"--[\w-]+=|-\w|")
# The start of an argument that lists a role's agents, as in --set=zealot.agents@100=ann,bob
AGENT_LIST_PATTERN = re.compile(r"(--\w+=)?[^=]*\.\s*agents\s*(@[^=]*)?=", re.IGNORECASE)
# Without a known suffix, the last part of a path may be a directory that is named after its user.
FILE_NAME_PATTERN = re.compile(
    r"[^/\\]*\.(h5|hdf5|py|toml|csv|tsv|txt|graphml|gexf|gml|net|mtx)$", re.IGNORECASE
)
HOME_PATH_PATTERN = re.compile(r"(?:/home/|/Users/|\\Users\\+)[\w.-]+")


def _redact_arguments(arguments: list[str]) -> Iterator[str]:
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        flag = ATTACHED_FLAG_PATTERN.match(argument)[0]  # type: ignore[index]
        if ADDRESS_FLAG in (previous, flag.removesuffix("=")):
            yield flag + PLACEHOLDER
        elif match := AGENT_LIST_PATTERN.match(argument):
            yield match[0] + PLACEHOLDER
        elif "/" in argument or "\\" in argument:
            file_name = FILE_NAME_PATTERN.search(argument)
            yield flag + (file_name[0] if file_name else PLACEHOLDER)
        else:
            yield argument


def redact_command(command: str) -> str:
    """Reduce each path in a fastlex command to its file name, and remove addresses and agents.

    >>> redact_command("fastlex sweep /home/ann/a.toml --scheduler=node7:8786 -o runs/a.h5")
    'fastlex sweep a.toml --scheduler=... -o a.h5'
    """
    if not SAFE_COMMAND_PATTERN.match(command):
        return REDACTED_COMMAND
    if command.startswith("fastlex.") and not command.startswith("fastlex.exe"):
        return command
    try:
        return shlex.join(_redact_arguments(shlex.split(command)))
    except ValueError:  # unbalanced quotes
        return f"fastlex {PLACEHOLDER}"


def anonymize_agents(study: Study, is_network_missing: bool) -> Study:
    """Replace the agents' labels, which may name people, by their numbers. No run changes.

    The roles of a dataset list labels of a network that it lacks, so those become PLACEHOLDER.
    """
    values = convert_labels_to_ids(study.fixed_values, study.network)
    for name in filter(is_agent_list, values if is_network_missing else ()):
        values[name] = ",".join(PLACEHOLDER for _ in split_agent_list(values[name]))
    if network := study.network:
        network = Network(network.links, tuple(map(str, range(network.agent_count))))
    return replace(study, fixed_values=values, network=network)


def warn_of_home_paths(study: Study) -> None:
    """A report shows the texts unchanged, because its spec holds their checksums."""
    for name, text in (("rules", study.rules.text), ("world", study.world.text)):
        if match := HOME_PATH_PATTERN.search(text):
            warnings.warn(
                f"The report shows the text of the {name}, which contains the path {match[0]}.",
                stacklevel=3,
            )
