"""Commands that inspect a single run."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fastlex.cli import options as o
from fastlex.cli.display import OutputFiles, format_number, print_stderr, print_stdout, print_table
from fastlex.cli.streams import print_source
from fastlex.errors import FastlexError
from fastlex.parsing.values import parse_assignments, parse_int
from fastlex.utils.files import validate_output_path

if TYPE_CHECKING:
    from fastlex.simulation.simulation import Simulation

SHOWN_BINS, SHOWN_TREES, SHOWN_AGENTS, SHOWN_WORDS = 10, 8, 30, 4
SHOWN_MEASURES = ["success", "signal_use", "coherence", "specificity", "situations"]

Animate = Annotated[
    o.OptionalPath, o.make_option("--animate FILE", "Show the agents and words as GIF or HTML.")
]
_DURING = "Animate steps A to B-1. Default: those of --trace, or scenes from the whole run."
During = Annotated[o.OptionalText, o.make_option("--during A:B", _DURING)]


def _print_measures(run: Simulation) -> None:
    from fastlex.cli.role_reports import print_role_measures

    measures = run.measures()
    names = [name for name in (*SHOWN_MEASURES, *run.user_measure_names) if name in measures]
    if len(measures):
        rows = measures[names].iloc[:: -math.ceil(len(measures) / SHOWN_BINS)].sort_index()
        cells = ((f"{step:,}", *map(format_number, values)) for step, *values in rows.itertuples())
        print_table(["step", *names], cells)
    print_role_measures(run, names)


def _print_words(run: Simulation, agent: int | None) -> None:
    from fastlex.kernels.roles import OTHERS

    def format_word_counts(words: Any) -> str:
        counts = words.value_counts()[:SHOWN_WORDS]
        return ", ".join(f"{word} {count:,}" for word, count in counts.items())

    print_stdout(f"\nPreferred words after {run.step:,} steps:")
    lexicon, roles = run.lexicon(), run.roles()
    has_roles = set(roles) != {OTHERS}
    if len(lexicon) <= SHOWN_AGENTS:
        if has_roles:
            lexicon.insert(0, "role", roles, allow_duplicates=True)
        print_table(["agent", *lexicon.columns], lexicon.itertuples())
        return
    rows = (
        (meaning, format_word_counts(words), words[agent or 0])
        for meaning, words in lexicon.items()
    )
    print_table(["meaning", "commonest words, and their agents", f"agent {agent or 0}"], rows)
    if has_roles:
        role_rows = (
            (role, meaning, format_word_counts(words))
            for role, role_lexicon in lexicon.groupby(roles)
            for meaning, words in role_lexicon.items()
        )
        print_stdout()
        print_table(["role", "meaning", "commonest words, and their agents"], role_rows)


def _output_trace(run: Simulation, steps: range, agent: int | None, outputs: OutputFiles) -> None:
    trace = run.restarted().advance(steps.start).trace(len(steps))
    trace = trace if agent is None else trace[trace["agent"] == agent]
    if outputs.table_path:
        outputs.write_table(trace)
    else:
        floats = trace.select_dtypes("float32")
        rounded = {name: values.map("{:.3f}".format) for name, values in floats.items()}
        rounded["reward"] = trace["reward"].round(3)
        print_stdout(
            trace.assign(**rounded).astype(object).where(trace.notna(), "-").to_string(index=False)
        )


def _parse_step_range(span: str | None, flag: str, steps: int) -> range | None:
    if span is None:
        return None
    first, colon, last = span.partition(":")
    if not colon:
        raise FastlexError(f"{flag} takes A:B, not {span!r}.")
    start = parse_int(first, f"The start of {flag}", 0, steps - 1)
    return range(start, parse_int(last, f"The end of {flag}", start + 1, steps))


@dataclass
class _RunReport:
    """The output options of `run` and `replay`. Paths are validated before any computation."""

    agent: str | None
    trace: str | None
    out: Path | None
    plot: Path | None
    animate: Path | None
    during: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        if self.out and not self.trace:
            raise FastlexError(
                "--out writes a trace: add --trace A:B. For a figure use --plot or --animate."
            )
        if self.during and not self.animate:
            raise FastlexError("--during picks the steps of an animation: add --animate FILE.")
        self._outputs = OutputFiles(self.out, self.plot, self.overwrite)
        if self.animate:
            from fastlex.plotting.animation import ANIMATION_SUFFIXES

            validate_output_path(self.animate, self.overwrite, ANIMATION_SUFFIXES)

    def write(self, run: Simulation, remaining_steps: int, tree_count: int) -> None:
        """Advance `run` by `remaining_steps` if needed, and print or write each output."""
        agents, steps = run.parameters["agents"], run.parameters["steps"]
        agent = None if self.agent is None else parse_int(self.agent, "--agent", 0, agents - 1)
        trace_steps = _parse_step_range(self.trace, "--trace", steps)
        animation_steps = _parse_step_range(self.during, "--during", steps) or trace_steps
        if self.plot or not trace_steps:
            run.advance(remaining_steps)
        if trace_steps:
            _output_trace(run, trace_steps, agent, self._outputs)
        else:
            _print_measures(run)
            _print_words(run, agent)
            for agent_index in range(agents)[:tree_count] if agent is None else [agent]:
                print_stdout(f"\nTree of agent {agent_index}:\n{run.tree(agent_index)}")
            if agent is None and agents > tree_count:
                print_stdout("\nFor another agent's tree, use --agent N.")
        if self.plot:
            self._outputs.write_figure(run.plot(agent))
        if self.animate:
            start, stop = (
                (animation_steps.start, animation_steps.stop) if animation_steps else (0, None)
            )
            run.animate(self.animate, start=start, stop=stop, overwrite=self.overwrite)
            print_stdout(f"Wrote {self.animate}.")


def run(
    preset: o.Preset,
    seed: o.Seed = None,
    changes: o.Set = None,
    rules: o.Rules = None,
    world: o.World = None,
    network: o.Network = None,
    network_columns: o.NetworkColumns = None,
    directed: o.Directed = None,
    step: o.Step = None,
    agent: o.Agent = None,
    trace: o.Trace = None,
    out: o.TraceOut = None,
    plot: o.Plot = None,
    animate: Animate = None,
    during: During = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Do one run, and show its measures, lexicons and a tree.

    Example: `fastlex run lexicon-1998 --seed 3 --plot run.png`
    """
    from fastlex.model.names import normalize_parameter_keys
    from fastlex.model.rules import load_rules
    from fastlex.simulation.simulation import Simulation

    report = _RunReport(agent, trace, out, plot, animate, during, overwrite)
    user_rules = load_rules(rules, world)
    parameters = normalize_parameter_keys(parse_assignments(changes, "--set"), "--set", user_rules)
    graph = o.collect_network_options(network, network_columns, directed)
    simulation = Simulation(preset, seed or 0, rules=user_rules, network=graph, **parameters)
    end = simulation.parameters["steps"]
    report.write(
        simulation, end if step is None else parse_int(step, "--step", 0, end), tree_count=1
    )


def replay(
    file: o.ResultPath,
    seed: o.Seed = None,
    at: o.At = None,
    rules: o.Rules = None,
    world: o.World = None,
    step: o.Step = None,
    agent: o.Agent = None,
    trace: o.Trace = None,
    out: o.TraceOut = None,
    plot: o.Plot = None,
    animate: Animate = None,
    during: During = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Compute a stored run again, check it against the file, and look inside it.

    Example: `fastlex replay fig4.h5 --seed 17 --at duration=3 --trace 2000:2010`
    """
    from fastlex.simulation import replay

    report = _RunReport(agent, trace, out, plot, animate, during, overwrite)
    simulation = replay.replay(
        file, seed=seed, at=parse_assignments(at, "--at"), step=step, rules=rules, world=world
    )
    print_stderr(f"Seed {simulation.seed} matches the values stored in {file}.")
    report.write(simulation, 0, SHOWN_TREES)


def rules() -> None:
    """Print the papers' rules as Python, ready to edit and to pass with --rules.

    Example: `fastlex rules > mine.py`
    """
    from fastlex.model.rules import get_default_rules_text

    print_source(get_default_rules_text())


def world() -> None:
    """Print the papers' world as Python, ready to edit and to pass with --world.

    Example: `fastlex world > mine.py`
    """
    from fastlex.model.worlds import DEFAULT_WORLD

    print_source(DEFAULT_WORLD.text)
