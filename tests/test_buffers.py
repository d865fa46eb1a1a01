"""A thread reuses its previous batch's buffers, but never while they are referenced."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from cases import DEFAULT_MEASURES, get_preset_values

from fastlex.kernels.runtime.buffers import allocate_int32_buffer, enable_buffer_reuse
from fastlex.model.rules import Rules
from fastlex.sweeps.batches import Batch, run_batch

SEEDS = np.arange(40)


def call_with_buffer_reuse(function):
    with ThreadPoolExecutor(1, initializer=enable_buffer_reuse) as pool:
        return pool.submit(function).result()


def test_released_buffer_is_reused_and_aligned():
    def allocate_twice():
        allocate_int32_buffer("a", (4, 50))[...] = 7
        return allocate_int32_buffer("a", (3, 50))

    buffer = call_with_buffer_reuse(allocate_twice)
    assert (buffer == 7).all() and buffer.ctypes.data % 64 == 0


def test_a_view_prevents_reuse():
    def allocate_twice():
        view = allocate_int32_buffer("a", (4, 50))[1:, 3].view("float32")
        view[...] = 7
        allocate_int32_buffer("a", (4, 50))[...] = 0
        return view

    assert call_with_buffer_reuse(allocate_twice).tolist() == [7, 7, 7]


def test_stale_buffer_contents_do_not_affect_results():
    def compute_results(**changes):
        parameters = get_preset_values("lexicon-1998", steps=300, silent_steps=0, **changes)
        return run_batch(Batch(SEEDS, SEEDS, parameters, DEFAULT_MEASURES, Rules(), None), "cpu")

    def compute_after_larger_batch():
        compute_results(agents=9, buffer=30, invention=0.3, split_score=0.5, noise=0.1)
        return compute_results()

    np.testing.assert_equal(call_with_buffer_reuse(compute_after_larger_batch), compute_results())


def test_restoring_a_snapshot_does_not_allocate_a_second_state():
    def get_state_addresses():
        parameters = get_preset_values("lexicon-1998")
        runner = Batch(SEEDS, SEEDS, parameters, DEFAULT_MEASURES, Rules(), None).create_runner()
        initial_address = runner.engine.state.buffer.ctypes.data
        runner.restore_snapshot(runner.take_snapshot())
        return initial_address, runner.engine.state.buffer.ctypes.data

    initial_address, restored_address = call_with_buffer_reuse(get_state_addresses)
    assert restored_address == initial_address
