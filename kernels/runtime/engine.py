"""A batch of runs: creating it, advancing it, changing its parameters, and reading its state."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastlex.kernels.compiler.registry import (
    KernelRegistry,
    Launch,
    get_gpu_kernel_specs,
    get_kernel_specs,
)
from fastlex.kernels.frontend.analysis import analyze_rules
from fastlex.kernels.frontend.interface import BOOL_TYPE
from fastlex.kernels.frontend.program import Program
from fastlex.kernels.roles import Parameters, split_role, stack_role_values, sum_over_role
from fastlex.kernels.runtime import arrays, capacity, code_paths, placement
from fastlex.kernels.runtime.graphs import build_graph
from fastlex.kernels.runtime.inputs import write_agent_topology, write_parameters, write_subsets
from fastlex.kernels.runtime.seeding import make_stream_states
from fastlex.kernels.runtime.sorting import sort_by_tree_size
from fastlex.kernels.runtime.state import State, get_per_agent_axes
from fastlex.kernels.structures import layout
from fastlex.kernels.worlds.spec import WorldSpec

UTTERANCE_MEASURES = {"mutual_information", "words_in_use"}
LIMIT_AXES = {
    "situation_limit": "situations",
    "leaf_limit": "leaves",
    "histogram_limit": "histograms",
}
type Snapshot = dict[str, np.ndarray]


class Engine:
    """Runs that advance in lockstep on one device.

    Parameters
    ----------
    registry
        The device's compiled kernels.
    program
        The rules and the world.
    world
        The world's spaces under `parameters`.
    parameters
        For each parameter of `program`, one value or an array with one per seed. Roles add
        theirs (see roles.py).
    seeds
        One per run.
    measures
        The built-in measures and the world's counters to record, in the order of `get_series`.
        `ROLE.NAME` is taken over the agents of one role.
    links
        A network as sorted int32 [link, (hearer, speaker)], or None.
    max_bytes
        The memory that the state may grow to, before MemoryLimitError is raised.
    array_shapes
        The built-in array-valued measures to record, with their shapes per run and bin.
    records_frames
        Whether to record the input of users' measures, for `get_frame`.
    tracing
        Whether to keep each step's intermediate values, for traces.
    """

    def __init__(
        self,
        registry: KernelRegistry,
        program: Program,
        world: WorldSpec,
        parameters: Parameters,
        seeds: np.ndarray,
        measures: Sequence[str],
        *,
        links: np.ndarray | None = None,
        max_bytes: int = capacity.MAX_STATE_BYTES,
        array_shapes: arrays.Shapes | None = None,
        records_frames: bool = False,
        tracing: bool = False,
    ) -> None:
        target = registry.target
        assert not (tracing and target.is_gpu), "a GPU keeps the traced fields in registers"
        self._changed_names = set[str]()
        self.registry, self.program, self.parameters = registry, program, dict(parameters)
        self.seeds, self.run_count, self.step, self.max_bytes = seeds, len(seeds), 0, max_bytes
        self.world, self._array_shapes = world, array_shapes or {}
        self._measures, all_measures = list(measures), [*measures, *self._array_shapes]
        self._subsets = arrays.list_subsets(all_measures)
        self.graph = build_graph(parameters, seeds, links)
        mapping = code_paths.choose_lane_mapping(parameters, len(seeds), target)
        padded_count = mapping["padded_run_count"]
        self._lane_runs = np.minimum(np.arange(padded_count), len(seeds) - 1)  # pad with the last

        self.settings = {
            "per_agent_word_frequencies": 0,
            **mapping,
            "counts_utterances": int(bool(UTTERANCE_MEASURES & arrays.get_plain_names(measures))),
            "subset_count": len(self._subsets),
            "records_frames": int(records_frames),
            "tracing": int(tracing),
            "run_count": len(seeds),
            "bin_count": -(-parameters["steps"] // parameters["bin"]),
            "histogram_stride": padded_count | 1,
            "world_draw_count": program.world.world_draw_count,
            "counter_count": len(program.world.counter_names),
            "records_lexicon": int("lexicon" in self._array_shapes),
        }
        self._derive_settings()
        self.settings["frame_count"] = arrays.choose_frame_count(self.settings)

        sizes = capacity.get_initial_sizes(self._values, world, self.settings)
        sizes["parameters"] = len(program.get_parameter_rows(target))
        sizes["world_fields"] = len(program.world.get_field_types("world"))
        sizes["agent_fields"] = len(program.world.get_field_types("agent"))
        sizes["world_draws"] = self.settings["world_draw_count"]
        sizes["counters"] = self.settings["counter_count"]
        sizes["traced_pages"] = tracing * -(-self.settings["max_word_count"] // 32)
        self.arrays = arrays.allocate_arrays(self.settings, measures, self.graph, self._lane_runs)
        self.arrays |= arrays.build_world_arrays(world)
        counters = program.world.counter_names
        self.arrays["series_columns"] = arrays.build_series_columns(
            target, counters, measures, self._subsets
        )
        self.arrays |= arrays.allocate_measure_arrays(
            self.settings, self._array_shapes, all_measures
        )
        self._allocate_state(sizes, is_partial=target.is_gpu)
        streams = make_stream_states(seeds[self._lane_runs])
        self.state.assign("stream", self.state.view_table("stream")[..., :4], streams)
        self._upload_state()

    def _derive_settings(self) -> None:
        self._values = values = stack_role_values(self.parameters)
        target = self.registry.target
        switches = (
            name
            for name, value_type in self.program.parameter_types
            if value_type == BOOL_TYPE and not np.ndim(values[name])
        )
        rule_needs = analyze_rules(self.program, tuple((n, bool(values[n])) for n in switches))
        settings = code_paths.derive_settings(
            values, self.world, self.graph is not None, rule_needs
        )
        # Frequencies that have diverged stay separate, even if their cause ends.
        settings["per_agent_word_frequencies"] |= self.settings["per_agent_word_frequencies"]
        shares_listener = not settings["per_agent_word_frequencies"]
        settings["hearer_tile_size"] = layout.get_agent_tile_size(target) if shares_listener else 1
        self.settings |= settings | {name: int(values[name]) for name in target.shared_parameters}

    def _allocate_state(self, sizes: Mapping[str, int], *, is_partial: bool = False) -> None:
        capacity.check_memory_limit(self._values, self.world, self.settings, sizes, self.max_bytes)
        self.state = State(self.settings, sizes, is_partial=is_partial)
        if len(self.arrays["histograms"]) != sizes["histograms"]:
            self.arrays["histograms"] = arrays.allocate_histograms(
                self.settings, self.world, sizes["histograms"]
            )

    def _write_inputs(self) -> None:
        rows, lane_runs = self.program.get_parameter_rows(self.registry.target), self._lane_runs
        write_parameters(self.state, self.parameters, rows, lane_runs)
        write_subsets(self.state, self.parameters, self._subsets, lane_runs)
        write_agent_topology(self.state, self.settings, self.graph, lane_runs)

    def _upload_state(self) -> None:
        """Write the inputs, and copy everything to new memory on the device."""
        self._write_inputs()
        state, self._memory = self.state, self.registry.device.create_memory()  # frees the old
        self._addresses = {"state": self._memory.allocate_state(state.buffer, state.row_count)}
        self._memory.upload_state(state.buffer, state.buffer.shape[1])
        lengths = {"histograms": self.arrays["histogram_counts"].max()}
        lengths |= dict.fromkeys(layout.OUTPUT_ARRAYS if self.step == 0 else (), 0)
        for name, array in (self.arrays | {"storage_indices": state.storage_indices}).items():
            self._addresses[name] = self._memory.upload_array(array, lengths.get(name))
        self._prepare_launch()

    def _prepare_launch(self) -> None:
        """Select the kernels for the present settings, and build the header."""
        state, target = self.state, self.registry.target
        values = self.settings | state.get_offsets()
        values["min_visited_slot_count"] = placement.get_min_visited_slot_count(
            self.settings, state.sizes
        )
        if target.is_gpu:
            # One kernel serves all later values of a timed parameter.
            constants = {n: v for n, v in self._values.items() if n not in self._changed_names}
            placements = placement.choose_placements(self.settings, state.sizes)
            self.kernel_specs = get_gpu_kernel_specs(self.program, values, constants, placements)
        else:
            self.kernel_specs = get_kernel_specs(self.program, values, self._values)
        safe_counts = capacity.get_safe_counts(self._values, self.world, state.sizes)
        values |= {name: safe_counts[axis] for name, axis in LIMIT_AXES.items()} | self._addresses
        header = np.array([values[name] for name in layout.get_header_names(target)], np.int64)
        lane_count = state.runs_per_block * state.lanes_per_run
        self._launch = Launch(values["state"], header, len(state.buffer), lane_count)

    def advance(self, step_count: int) -> None:
        """Advance all runs by `step_count`, or to their end. An error leaves the state invalid."""
        stop = min(self.step + step_count, self.settings["steps"])
        while True:
            kernel = self.registry.get_fastest_kernel(self.kernel_specs)
            start = time.perf_counter()
            self.step = stop  # set first, because Ctrl-C is raised as soon as the kernel returns
            self._memory.run_kernel(kernel, self._launch, stop)
            self.registry.record_runtime(self.kernel_specs, time.perf_counter() - start)
            if not self._download("needs_host")[0]:
                return
            self.step = int(self.get_leading_tables().read_field("run", "step").min())
            self._check_failures(stop)
            self._resize_state()

    def _describe_run(self, lane: tuple[Any, ...]) -> str:
        run = self._lane_runs[self.state.view_field("run", "run_index")[lane]]
        varied = (f", {n}={v[run]:g}" for n, v in self.parameters.items() if np.ndim(v))
        return f"the run with seed {self.seeds[run]}{''.join(varied)}"

    def _check_failures(self, stop: int) -> None:
        names = "step", "failure_code", "failure_value", "failed_rule_mask"
        steps, codes, values, masks = (self.state.view_field("run", name) for name in names)
        if codes.any():  # a block returns right after the step in which its world has failed
            lane = np.unravel_index(np.where(codes, steps, stop + 1).argmin(), codes.shape)
            context = f"in step {max(steps[lane] - 1, 0):,} of {self._describe_run(lane)}"
            for name in self.program.world.space_parameters:
                context += f", {name}={self.parameters[name]}"
            raise self.program.world.make_failure_error(codes[lane], values[lane], context)
        if masks.any():
            lane = np.unravel_index(masks.argmax(), masks.shape)
            context = f"by step {stop:,} of {self._describe_run(lane)}"
            raise self.program.make_runtime_error(masks[lane], context)

    def _download(self, name: str, length: int | None = None) -> np.ndarray:
        self._memory.download_array(self.arrays[name], length)
        return self.arrays[name][:length]

    def _download_histograms(self) -> np.ndarray:
        return self._download("histograms", self._download("histogram_counts").max())

    def get_used_counts(self) -> dict[str, int]:
        """Return the largest number of entries that any run uses, along each axis that grows."""
        return {
            "situations": int(self.get_state().view_field("agent", "situation_count").max()),
            "leaves": int(self.state.count_used_leaves().max()),
            "histograms": int(self._download("histogram_counts").max()),
        }

    def _get_required_sizes(self, used_counts: Mapping[str, int]) -> dict[str, int]:
        return capacity.grow_sizes(
            self._values, self.world, self.settings, self.state.sizes, used_counts
        )

    def _needs_new_state(self, sizes: Mapping[str, int]) -> bool:
        per_agent_axes = get_per_agent_axes(self.settings)
        return sizes != self.state.sizes or per_agent_axes != self.state.per_agent_axes

    def _resize_state(self) -> None:
        """Enlarge the tables as far as the trees and the present parameters need."""
        used_counts, old_state = self.get_used_counts(), self.state
        sizes, histograms = self._get_required_sizes(used_counts), self._download_histograms()
        for name in self.arrays.keys() - {"histograms"}:
            self._download(name)
        if self._needs_new_state(sizes):
            self._allocate_state(sizes)
            self.state.set_order(old_state.lane_indices, old_state.storage_indices)
            self.state.write_records(old_state.read_records(used_counts))
        if sizes["histograms"] != old_state.sizes["histograms"]:
            self.arrays["histograms"][: len(histograms)] = histograms
        self.arrays["needs_host"][0] = 0
        self._upload_state()

    def set_parameters(self, changes: Parameters) -> None:
        """Change parameters that are not constant per run, from the present step on."""
        self._changed_names |= changes.keys()
        old_parameters, self.parameters = self.parameters, self.parameters | dict(changes)
        self._derive_settings()
        sizes = self._get_required_sizes(dict.fromkeys(LIMIT_AXES.values(), 0))
        if len(self._subsets) > 1:
            self._resize_state()
            self._transfer_rewards(old_parameters)
        elif self._needs_new_state(sizes):
            self._resize_state()
        else:
            self.get_leading_tables()
            self._write_inputs()
            self._memory.upload_state(self.state.buffer, self.state.leading_row_count)
            self._prepare_launch()

    def _transfer_rewards(self, old_parameters: Parameters) -> None:
        """Credit each agent's `reward_sum` to its old role. The kernel will add it to the new one.

        Recording it now would change the rounding of `success` over all agents.
        """
        rewards = self.state.read_field("agent", "reward_sum", slice(self.run_count))
        bin_series = self.arrays["series"][..., self.step // self.settings["bin"]]
        for totals, (role, name) in zip(bin_series, map(split_role, self._measures), strict=True):
            if role and name == "success":
                old_sums = sum_over_role(old_parameters, role, rewards)
                totals += old_sums - sum_over_role(self.parameters, role, rewards)
        self._upload_state()

    def sort_lanes(self) -> None:
        """Reorder runs and agents for speed. Results do not change."""
        if self.registry.target.lane_count > 1:  # it gains nothing on a GPU
            # With a graph or groups, the kernel finds a speaker by its id.
            sort_by_tree_size(
                self.state, sort_agents=not self.graph and self.settings["groups"] == 1
            )

    def take_snapshot(self) -> Snapshot:
        """Return the state by run and agent, which any device and lane count can restore."""
        records, runs = self.state.read_records(self.get_used_counts()), slice(self.run_count)
        snapshot = {f"table_{name}": values[runs] for name, values in records.items()}
        snapshot["histograms"] = self._download_histograms()[:, runs].copy()
        for name in ("histogram_counts", "utterance_counts"):
            snapshot[name] = self._download(name)[runs].copy()
        return snapshot | {"series": self.get_series().copy(), "step": np.array(self.step)}

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        """Continue from a snapshot of the same runs. Their parameters must be set as they were."""
        runs, histogram_count = self._lane_runs, len(snapshot["histograms"])
        records = {name: snapshot[f"table_{name}"][runs] for name in layout.PERSISTENT_TABLES}
        used_counts = {
            "situations": records["situation"].shape[2],
            "leaves": records["leaf"].shape[2],
            "histograms": histogram_count,
        }
        sizes = self._get_required_sizes(used_counts)
        del self.state  # first, so that its buffer is reused or freed
        self._allocate_state(sizes)
        self.state.write_records(records)
        self.arrays["histograms"][:histogram_count, : len(runs)] = snapshot["histograms"][:, runs]
        self.arrays["histogram_counts"][...] = snapshot["histogram_counts"][runs]
        if self.settings["counts_utterances"]:
            self.arrays["utterance_counts"][...] = snapshot["utterance_counts"][runs]
        self.arrays["series"][...], self.step = snapshot["series"], int(snapshot["step"])
        self._upload_state()

    def get_state(self) -> State:
        """Return the tables, which are valid until the next call of `advance`."""
        self.state.allocate_all_rows()
        self._memory.download_state(self.state.buffer, self.state.row_count)
        return self.state

    def get_leading_tables(self) -> State:
        """Like `get_state`, but only the LEADING_TABLES of state.py are valid."""
        self._memory.download_state(self.state.buffer, self.state.leading_row_count)
        return self.state

    def get_series(self) -> np.ndarray:
        """Return float64 [measure, run, bin]. `success` and `signal_use` are sums, not means."""
        return self._download("series")

    def get_array_measures(self) -> arrays.Arrays:
        """Return [run, bin, ...] by name, without a copy. Only ended bins are valid."""
        names = arrays.list_matrices(self._array_shapes)
        matrices = dict(zip(names, self._download("understanding"), strict=True)) if names else {}
        return {n: matrices[n] if n in matrices else self._download(n) for n in self._array_shapes}

    def get_frame(self, bin_index: int = 0) -> arrays.Frame:
        """Return the frame of one of the last `frame_count` bins or, if tracing, the last step."""
        frames = {name: self._download(name) for name in ("frame_strengths", "frame_agents")}
        return arrays.read_frame(frames, self.settings, self.world, bin_index)
