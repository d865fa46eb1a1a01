"""The model of docs/model.md in JAX: jit, vmap over seeds, lax.scan over steps.

This is the conventional design. jax_tuned.py has an explicit batch axis, and is faster on a CPU.
Split tests and splits are rare, so they run outside the vmap, in loops over only the agents
that are due. The count table is touched by in-place scatters alone. A box of intervals is a bit
mask with one bit per value of each dimension. Random numbers are hashes of (key, step, stream).

`p` holds the parameters, `w` the world's state, `a` an agent's state, and `t` the step.
"""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.baselines.harness import parse_arguments, print_report
from benchmarks.baselines.jax_shared import (
    ACTION_BITS,
    IN_BOUNDS,
    MAX_LEAVES,
    MAX_SITUATIONS,
    SENSOR_BITS,
    TEST_DIM,
    apply_feedback,
    compute_histograms,
    f32,
    get_lower_half,
    get_lowest_bit,
    i32,
    lerp,
    pack_sensors,
    sample_int,
    sample_uniform,
)

VALUE, BONUS, BOX, SAMPLES, NEXT_TEST = range(5)  # BONUS omits the common recency_bonus * t


def take(array, *index):
    return array.at[index].get(**IN_BOUNDS)


def find_first_true(flags):
    n = flags.shape[-1]
    return jnp.where(flags, jnp.arange(n), n - 1).min(-1)


def get_strength(p, words):
    """`words[kind, ...]` holds use and, without single_strength, success."""
    use = p.use_weight * words[0]
    return use if p.single_strength else use + (1 - p.use_weight) * words[1]


def init_state(p, key):
    keys = jax.random.bits(key, (p.agents + 1,))
    leaves = (
        jnp.zeros((MAX_SITUATIONS, 5, MAX_LEAVES))
        .at[:, VALUE]
        .set(-jnp.inf)
        .at[0, :, 0]
        .set(jnp.array([0.5, 0, 0x7F if p.stay_action else 0x77, 0, 16]))
    )

    def init_agent(key):
        return {
            "key": key,
            "x": sample_int(sample_uniform(key, 0, 6), p.width),
            "y": sample_int(sample_uniform(key, 0, 7), 3),
            "blind": False,
            "mean_error": f32(0.25),
            "frequency": jnp.zeros(MAX_SITUATIONS).at[0].set(1),
            "box": jnp.zeros(MAX_SITUATIONS, i32).at[0].set((128 << p.width) - 1),
            "leaves": leaves,
            "words": jnp.zeros((2 - p.single_strength, MAX_SITUATIONS, p.words)),
            "counts": jnp.zeros((MAX_SITUATIONS, MAX_LEAVES, 96), i32),
            "totals": jnp.zeros(5),
        }

    world = {
        "key": keys[0],
        "predator": i32(0),
        "arrived": i32(0),
        "hearing_count": f32(0),
        "said": jnp.full(p.agents, -1, i32),
        "frequency": jnp.zeros(p.words),
    }
    return world, jax.vmap(init_agent)(keys[1:])


def sense_and_speak(p, t, predator, onset, position, a):
    distance = jnp.abs(a["x"] + 0.5 - position)
    blind = jnp.where(
        onset, jnp.minimum(distance, p.width - distance) > p.visibility * p.width / 2, a["blind"]
    )
    sensors = pack_sensors(a["x"], a["y"], jnp.where(blind, 0, predator))
    perceived = find_first_true(a["box"] & sensors == sensors)
    frequency = lerp(
        a["frequency"],
        jnp.arange(MAX_SITUATIONS) == perceived,
        jnp.maximum(p.situation_rate, 1 / (t + 1)),
    )
    row = take(a["words"], slice(None), perceived)
    sums = get_strength(p, row) ** p.sharpness @ np.triu(np.ones((p.words, p.words), np.float32))
    word = (sums <= sample_uniform(a["key"], t, 0) * (sums[-1] + p.invention)).sum()
    word = jnp.where(word < p.words, word, sample_int(sample_uniform(a["key"], t, 1), p.words))
    said = jnp.where(t >= p.silent_steps, word, -1)
    return a | {"blind": blind, "frequency": frequency}, (sensors, perceived, row), said


def act_and_learn(p, t, predator, onset, heard, word_frequency, a, percept):
    (sensors, perceived, row), key, words = percept, a["key"], a["words"]
    prior = a["frequency"]
    if p.sensor_prior:
        prior *= lax.population_count(a["box"] & sensors) / 3
    beliefs = prior[:, None] * get_strength(p, words) * jnp.where(heard, 1 / word_frequency, 0)
    by_situation = beliefs.max(1)
    belief = by_situation.max()
    guessed = find_first_true(by_situation == belief)
    trusts = belief > sample_uniform(key, t, 2)
    word = jnp.argmax(
        get_strength(p, take(words, slice(None), guessed)) * jnp.where(heard, 1 / word_frequency, 0)
    )
    situation = jnp.where(trusts, guessed, perceived)

    leaves = take(a["leaves"], situation)
    leaf = jnp.argmax(leaves[VALUE] + leaves[BONUS])
    value, _, box, samples, next_test = take(a["leaves"], situation, slice(None), leaf)
    masks = [box.astype(i32) & bits for bits in ACTION_BITS]
    a1, a2 = (
        get_lowest_bit(m) + sample_int(sample_uniform(key, t, 3 + i), lax.population_count(m))
        for i, m in enumerate(masks)
    )  # as bit positions
    x = (a["x"] + a1 - 5) % p.width
    if p.stay_action:
        y = jnp.where(a2 == 0, a["y"], a2 - 1)
        reward = jnp.where(a2 == predator, 1.0, 0.5 * (predator == 0))
    else:
        y, reward = a2, f32((predator == 0) | (a2 == predator - 1))
    error = jnp.abs(reward - value)

    use = lerp(row[0], heard, p.use_rate)
    new = jnp.where(heard | (use >= p.forget_below), row.at[0].set(use), 0)
    learns = heard.any() & (p.single_strength | ~trusts)
    words = words.at[:, perceived].set(jnp.where(learns, new, row), **IN_BOUNDS)
    right = error <= a["mean_error"] if p.single_strength else error < p.guess_tolerance
    is_guessed = jnp.arange(MAX_SITUATIONS) == guessed
    rate = (
        trusts
        * p.feedback_rate
        * jnp.where(is_guessed, 1, p.inhibition * (p.single_strength | right))
    )
    column = apply_feedback(p, take(words, -1, slice(None), word), is_guessed == right, rate)
    words = words.at[-1, :, word].set(column, **IN_BOUNDS)

    samples += ~trusts
    due = samples == next_test
    leaves = (
        a["leaves"]
        .at[situation, :, leaf]
        .set(
            jnp.stack(
                [
                    lerp(value, reward, p.value_rate),
                    p.error_bonus * error - p.recency_bonus * t,
                    box,
                    samples,
                    next_test + due * jnp.floor(next_test / 4),
                ]
            ),
            **IN_BOUNDS,
        )
    )
    box = take(a["box"], situation)
    lower = [get_lower_half(box & bits) & sensors for bits in SENSOR_BITS]
    lower += [get_lower_half(m) & 1 << bit for m, bit in zip(masks, (a1, a2), strict=False)]
    cell = sum(i32(hit == 0) << d for d, hit in enumerate(lower)) + 32 * i32(2 * reward)
    counts = a["counts"].at[situation, leaf, cell].add(i32(~trusts), **IN_BOUNDS)
    blind_guess = onset & a["blind"] & trusts
    totals = a["totals"] + jnp.stack(
        [
            reward,
            trusts,
            blind_guess,
            blind_guess & (box & 0xF == 1 << predator),
            blind_guess & (reward == 1),
        ]
    )
    a = a | {
        "x": x,
        "y": y,
        "mean_error": lerp(a["mean_error"], error, p.error_rate),
        "words": words,
        "leaves": leaves,
        "counts": counts,
        "totals": totals,
    }
    return a, jnp.where(due, situation * MAX_LEAVES + leaf, -1)


def step_run(p, t, w, agents):
    u = partial(sample_uniform, w["key"], t)
    departs = u(0) < 1 / p.duration if p.random_duration else t - w["arrived"] >= p.duration
    onset = (w["predator"] == 0) & (u(0) < p.arrival)
    predator = jnp.where(onset, 1 + sample_int(u(1), 3), jnp.where(departs, 0, w["predator"]))
    agents, percepts, said = jax.vmap(
        partial(sense_and_speak, p, t, predator, onset, u(2) * p.width)
    )(agents)
    heard = ((w["said"] if p.delay else said)[:, None] == jnp.arange(p.words)).any(0)
    hearing_count = w["hearing_count"] + heard.any()
    frequency = lerp(
        w["frequency"],
        heard,
        heard.any() * jnp.maximum(p.word_rate, 1 / jnp.maximum(hearing_count, 1)),
    )
    agents, due = jax.vmap(partial(act_and_learn, p, t, predator, onset, heard, frequency))(
        agents, percepts
    )
    w = w | {
        "predator": predator,
        "arrived": jnp.where(onset, t, w["arrived"]),
        "said": said,
        "hearing_count": hearing_count,
        "frequency": frequency,
    }
    return w, agents, due


def process_jobs(jobs, process_job, state):
    """Call `process_job(state, run, agent, job)` on each job >= 0, one per group at a time."""
    runs, agents = jobs.shape
    groups = runs // np.gcd(runs, 16 if jax.default_backend() == "cpu" else 2)
    jobs = jobs.reshape(groups, -1)

    def body(carry):
        jobs, state = carry
        group, job_index = jnp.arange(groups), find_first_true(jobs >= 0)
        job, (run, agent) = (
            take(jobs, group, job_index),
            divmod(group * jobs.shape[1] + job_index, agents),
        )
        run = jnp.where(job >= 0, run, runs)  # out of bounds, so that writes are dropped
        return jobs.at[group, job_index].set(-1), process_job(state, run, agent, job)

    return lax.while_loop(lambda carry: carry[0].max() >= 0, body, (jobs, state))[1]


def find_best_split(p, counts, splits, run, agent, job):
    a, b = compute_histograms(counts[run, agent, job // MAX_LEAVES, job % MAX_LEAVES])
    n, m = a.sum(0), b.sum(0)
    distance = jnp.maximum(jnp.abs(a[0] * m - b[0] * n), jnp.abs(a[2] * m - b[2] * n)) / (n * m)
    score = distance * jnp.sqrt(n * m / (n + m))  # NaN, which does not qualify, if a group is empty
    qualifies = (distance >= p.split_distance) & (score >= p.split_score)
    best = jnp.argmax(jnp.where(qualifies, score, -1), 1)
    return splits.at[run, agent].set(jnp.where(qualifies.any(1), job * 17 + best, -1), mode="drop")


def apply_split(tree, run, agent, job):
    comparison, leaf, old, jobs = (
        job % 17,
        job // 17 % MAX_LEAVES,
        job // 17 // MAX_LEAVES,
        np.arange(len(job)),
    )
    dim = jnp.asarray(TEST_DIM)[comparison]
    bits = jnp.array(SENSOR_BITS + ACTION_BITS)[dim]
    leaves = tree["leaves"][run, agent, old].at[:, SAMPLES].set(0).at[:, NEXT_TEST].set(16)
    parent, free_index = leaves[jobs, :, leaf], (tree["box"][run, agent] != 0).sum(1)
    box = jnp.where(dim < 3, tree["box"][run, agent, old], i32(parent[:, BOX]))
    lower = get_lower_half(box & bits)
    groups = compute_histograms(tree["counts"][run, agent, old, leaf])[:, :, jobs, comparison]
    frequency = tree["frequency"][run, agent, old] / 2
    by_sensor = jnp.where((dim < 3) & (free_index < MAX_SITUATIONS), run, len(tree["box"]))
    by_action = jnp.where(dim >= 3, run, len(tree["box"]))

    def write_half(tree, half):  # in a scan, so that all reads come first and XLA writes in place
        situation, slot, box, mean = half
        at = by_sensor, agent, situation
        child = parent.at[:, VALUE].set(mean).at[:, BOX].set(f32(box))
        for name, index, value in [
            ("box", at, box),
            ("frequency", at, frequency),
            ("leaves", at, leaves),
            ("words", (by_sensor, agent, slice(None), situation), 0),
            ("counts", at, 0),
            ("leaves", (by_action, agent, old, slice(None), slot), child),
            ("counts", (by_action, agent, old, slot), 0),
        ]:
            tree = tree | {name: tree[name].at[index].set(value, mode="drop")}
        return tree, None

    return lax.scan(
        write_half,
        tree,
        (
            jnp.stack([old, free_index]),
            jnp.stack([leaf, (leaves[:, BOX] != 0).sum(1)]),
            jnp.stack([box & ~bits | lower, box & ~lower]),
            (groups[:, 1] / 2 + groups[:, 2]) / groups.sum(1),
        ),
    )[0]


def compute_measures(p, a):
    sensors = pack_sensors(a["x"][:, None], a["y"][:, None], jnp.arange(4))[..., None]
    situation = find_first_true(a["box"][:, None] & sensors == sensors)
    rows = jax.vmap(lambda words, s: get_strength(p, words[:, s]))(a["words"], situation)
    word = jnp.where(rows.max(2) > 0, rows.argmax(2), -1)
    coherence = (word[..., None] == jnp.arange(p.words)).mean(0).max(1).mean()
    i, j = np.triu_indices(4, 1)
    specificity = ((word[:, i] != word[:, j]) & (word[:, i] >= 0) & (word[:, j] >= 0)).mean()
    situations = (a["box"] != 0).sum(1)
    ideal = (situations == 4) & (lax.population_count(a["box"] & 0xF).max(1) == 1)
    totals = a["totals"].sum(0)
    return jnp.stack(
        [
            *totals[:2] / (p.agents * p.bin),
            coherence,
            specificity,
            *totals[2:],
            situations.mean(),
            ideal.mean(),
        ]
    )


def simulate(p, keys):
    def advance_step(state, t):
        world, agents, due = jax.vmap(partial(step_run, p, t))(*state)
        splits = process_jobs(
            due, partial(find_best_split, p, agents["counts"]), jnp.full_like(due, -1)
        )
        tree = {name: agents[name] for name in ("box", "frequency", "leaves", "words", "counts")}
        return (world, agents | process_jobs(splits, apply_split, tree)), None

    def run_bin(state, t):
        (world, agents), _ = lax.scan(advance_step, state, t + jnp.arange(p.bin))
        row = jax.vmap(partial(compute_measures, p))(agents)
        return (world, agents | {"totals": jnp.zeros_like(agents["totals"])}), row

    state = jax.vmap(partial(init_state, p))(keys)
    return lax.scan(run_bin, state, jnp.arange(0, p.steps, p.bin))[1].swapaxes(0, 1)


def main():
    p, args = parse_arguments(__doc__)
    if p.width > 23:
        raise SystemExit(f"width={p.width} exceeds the limit of 23")
    keys = jax.random.split(jax.random.key(args.seed), args.runs)
    wall_start = time.perf_counter()
    compiled = jax.jit(partial(simulate, p)).lower(keys).compile()
    print(f"compiled for {jax.default_backend()} in {time.perf_counter() - wall_start:.1f} s")
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    series = np.asarray(compiled(keys))
    print_report(series, p, time.perf_counter() - wall_start, time.process_time() - cpu_start)


if __name__ == "__main__":
    main()
