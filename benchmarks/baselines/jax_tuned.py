"""The model of docs/model.md in JAX: jit and lax.scan over steps, all runs in one batch.

Arrays end in [agent, run], so that the runs fill the vector lanes (vmap would put them first).
Split tests and splits are rare, so they run in loops over only the agents that are due, and the
count table is written in place. A box of intervals is a bit mask with one bit per value of each
dimension. Random numbers are hashes of (key, step, stream).

`p` holds the parameters, `s` the state, `n` the next state, and `t` the step.
"""

import time
from functools import partial, reduce
from itertools import accumulate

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

VALUE, BOX, SAMPLES, NEXT_TEST = range(4)  # fields of a leaf
# XLA's CPU backend drops the fences before it fuses, unless this pass is off
CPU_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander", "xla_cpu_prefer_vector_width": 512}
fence = lax.optimization_barrier  # stops XLA recomputing a small array inside a large one


def make_index_axis(n, trailing=2):
    return np.arange(n, dtype=np.int32).reshape(n, *[1] * trailing)


def select_row(rows, index):
    """Return rows[index] for each agent, using selects because a gather does not vectorise."""
    return reduce(lambda out, i: jnp.where(index == i, rows[i], out), range(1, len(rows)), rows[0])


def find_maximum(rows):
    """Maximum and first argmax over the leading axis, as elementwise operations."""
    rows = fence(rows)
    maximum, index = rows[0], jnp.zeros(rows[0].shape, i32)
    for i in range(1, len(rows)):
        maximum, index = jnp.maximum(maximum, rows[i]), jnp.where(rows[i] > maximum, i, index)
    return fence((maximum, index))


def get_strength(p, s, index):
    use = p.use_weight * s["use"][index]
    return use if p.single_strength else use + (1 - p.use_weight) * s["success"][index]


def init_state(p, seeds):
    keys = jax.vmap(lambda k: jax.random.bits(k, (p.agents + 1,)), out_axes=1)(seeds)
    key, agent_shape, runs = keys[1:], keys[1:].shape, len(seeds)
    root = jnp.array([0.5, 0x7F if p.stay_action else 0x77, 0, 16])
    return dict(
        world_key=keys[0],
        predator=jnp.zeros(runs, i32),
        arrived=jnp.zeros(runs, i32),
        word_frequency=jnp.zeros((p.words, 1, runs)),
        key=key,
        x=sample_int(sample_uniform(key, 0, 6), p.width),
        y=sample_int(sample_uniform(key, 0, 7), 3),
        blind=jnp.zeros(agent_shape, bool),
        said=jnp.full(agent_shape, -1, i32),
        totals=[jnp.zeros(agent_shape)] * 5,
        mean_error=jnp.full(agent_shape, 0.25, f32),
        frequency=jnp.zeros((MAX_SITUATIONS, *agent_shape)).at[0].set(1),
        box=jnp.zeros((MAX_SITUATIONS, *agent_shape), i32).at[0].set((128 << p.width) - 1),
        **{
            k: jnp.zeros((MAX_SITUATIONS, p.words, *agent_shape))
            for k in ("use", "success")[: 2 - p.single_strength]
        },
        # A priority omits the term `recency_bonus * t`, which all leaves share.
        priority=jnp.full((MAX_SITUATIONS, MAX_LEAVES, *agent_shape), -jnp.inf, f32)
        .at[0, 0]
        .set(0.5),
        leaves=jnp.zeros((*agent_shape, MAX_SITUATIONS, MAX_LEAVES, 4)).at[:, :, 0, 0].set(root),
        counts=jnp.zeros((*agent_shape, MAX_SITUATIONS, MAX_LEAVES, 96), i32),
    )


def run_step(p, s, t):
    """Return the next state, and [agent, run] the leaf that is due for a split test, or -1."""
    n, u, agent = dict(s), partial(sample_uniform, s["key"], t), tuple(np.indices(s["x"].shape))
    v = partial(sample_uniform, s["world_key"], t)
    departs = v(0) < 1 / p.duration if p.random_duration else t - s["arrived"] >= p.duration
    onset = (s["predator"] == 0) & (v(0) < p.arrival)
    n["arrived"] = jnp.where(onset, t, s["arrived"])
    n["predator"] = predator = jnp.where(onset, 1 + sample_int(v(1), 3), ~departs * s["predator"])
    distance = jnp.abs(s["x"] + 0.5 - v(2) * p.width)
    n["blind"] = blind = jnp.where(
        onset, jnp.minimum(distance, p.width - distance) > p.visibility * p.width / 2, s["blind"]
    )
    sensors = pack_sensors(s["x"], s["y"], ~blind * predator)
    sensors, perceived = fence((sensors, find_situation(s["box"], fence(sensors))))
    n["frequency"] = prior = lerp(
        s["frequency"],
        make_index_axis(MAX_SITUATIONS) == perceived,
        jnp.maximum(p.situation_rate, 1 / (t + 1)),
    )

    strengths = [get_strength(p, s, i) for i in range(MAX_SITUATIONS)]
    sums = list(accumulate(fence(select_row(strengths, perceived) ** p.sharpness)))
    draw = u(0) * (sums[-1] + p.invention)
    said = sum(i32(c <= draw) for c in sums)
    said = jnp.where(said < p.words, said, sample_int(u(1), p.words))
    n["said"] = fence(jnp.where(t >= p.silent_steps, said, -1))
    heard = reduce(
        jnp.logical_or, [w == make_index_axis(p.words) for w in (s if p.delay else n)["said"]]
    )
    heard, hears = fence(heard), t >= p.silent_steps + p.delay
    rate = jnp.where(hears, jnp.maximum(p.word_rate, 1 / (t + 1 - p.silent_steps - p.delay)), 0)
    n["word_frequency"] = lerp(s["word_frequency"], heard, rate)

    if p.sensor_prior:
        prior *= lax.population_count(s["box"] & sensors) / 3
    weight = fence(jnp.where(heard, 1 / n["word_frequency"], 0))
    belief, guessed = find_maximum(
        prior
        * reduce(jnp.maximum, [get_strength(p, s, np.s_[:, w]) * weight[w] for w in range(p.words)])
    )
    word = find_maximum(select_row(strengths, guessed) * weight)[1]
    trusts = fence(belief > u(2))
    situation = jnp.where(trusts, guessed, perceived)

    leaf = find_maximum(select_row(s["priority"], situation))[1]
    at = (*agent, situation, leaf)
    value, box, samples, next_test = jnp.moveaxis(s["leaves"].at[at].get(**IN_BOUNDS), -1, 0)
    masks = [i32(box) & bits for bits in ACTION_BITS]
    a1, a2 = (
        get_lowest_bit(m) + sample_int(u(3 + i), lax.population_count(m))
        for i, m in enumerate(masks)
    )  # as bit positions
    a1, a2 = fence((a1, a2))
    x = s["x"] + a1 - 5
    n["x"] = jnp.where(x < 0, p.width - 1, jnp.where(x == p.width, 0, x))
    if p.stay_action:
        n["y"] = jnp.where(a2 == 0, s["y"], a2 - 1)
        reward = jnp.where(a2 == predator, 1.0, 0.5 * (predator == 0))
    else:
        n["y"], reward = a2, f32((predator == 0) | (a2 == predator - 1))
    error = jnp.abs(reward - value)

    right = error <= s["mean_error"] if p.single_strength else error < p.guess_tolerance
    is_guessed = make_index_axis(MAX_SITUATIONS) == guessed
    rate = p.feedback_rate * jnp.where(is_guessed, 1, p.inhibition * (p.single_strength | right))
    heard = jnp.broadcast_to(f32(heard), s["use"].shape[1:])
    learning_situation, word, rate, target, heard = fence(
        (
            jnp.where(hears & (p.single_strength | ~trusts), perceived, -1),
            jnp.where(trusts, word, -1),
            rate[:, None],
            f32(is_guessed == right)[:, None],
            heard,
        )
    )
    learns = make_index_axis(MAX_SITUATIONS, 3) == learning_situation
    use = lerp(s["use"], heard, p.use_rate)
    forgets = learns & (heard == 0) & (use < p.forget_below)
    n["use"] = jnp.where(forgets, 0, jnp.where(learns, use, s["use"]))
    name = "use" if p.single_strength else "success"
    score = jnp.where(forgets, 0, n[name])
    n[name] = jnp.where(
        make_index_axis(p.words) == word, apply_feedback(p, score, target, rate), score
    )

    n["mean_error"] = lerp(s["mean_error"], error, p.error_rate)
    value, samples = lerp(value, reward, p.value_rate), samples + ~trusts
    due = samples == next_test
    n["priority"] = (
        s["priority"]
        .at[(situation, leaf, *agent)]
        .set(value + p.error_bonus * error - p.recency_bonus * t, **IN_BOUNDS)
    )
    n["leaves"] = (
        s["leaves"]
        .at[at]
        .set(
            jnp.stack([value, box, samples, next_test + due * jnp.floor(next_test / 4)], -1),
            **IN_BOUNDS,
        )
    )
    box = select_row(s["box"], situation)
    lower = [get_lower_half(box & bits) & sensors for bits in SENSOR_BITS]
    lower += [get_lower_half(m) & 1 << bit for m, bit in zip(masks, (a1, a2), strict=False)]
    cell = sum(i32(hit == 0) << d for d, hit in enumerate(lower)) + 32 * i32(2 * reward)
    n["counts"] = s["counts"].at[(*at, cell)].add(i32(~trusts), **IN_BOUNDS)
    blind_guess = onset & blind & trusts
    n["totals"] = list(
        map(
            jnp.add,
            s["totals"],
            (
                reward,
                trusts,
                blind_guess,
                blind_guess & (box & 0xF == 1 << predator),
                blind_guess & (reward == 1),
            ),
            strict=True,
        )
    )
    return n, jnp.where(due, situation * MAX_LEAVES + leaf, -1)


def find_situation(boxes, sensors):
    return sum(i * i32(boxes[i] & sensors == sensors) for i in range(1, MAX_SITUATIONS))


def process_jobs(jobs, process_job, state):
    """Call `process_job(state, agent, run, job)` on each job >= 0, one per group at a time."""
    agents, runs = jobs.shape
    size = agents * np.gcd(runs, 16 if jax.default_backend() == "cpu" else 2)

    def body(carry):
        jobs, state = carry
        group, slot = np.arange(len(jobs)), jnp.where(jobs >= 0, np.arange(size), 0).max(1)
        job, (agent, run) = jobs[group, slot], divmod(group * size + slot, runs)
        run = jnp.where(job >= 0, run, runs)  # out of bounds, so that writes are dropped
        return jobs.at[group, slot].set(-1), process_job(state, agent, run, job)

    return lax.while_loop(lambda c: c[0].max() >= 0, body, (jobs.reshape(-1, size), state))[1]


def find_best_split(p, counts, splits, agent, run, job):
    a, b = compute_histograms(counts[agent, run, job // MAX_LEAVES, job % MAX_LEAVES])
    n, m = a.sum(0), b.sum(0)
    distance = jnp.maximum(jnp.abs(a[0] * m - b[0] * n), jnp.abs(a[2] * m - b[2] * n)) / (n * m)
    score = distance * jnp.sqrt(n * m / (n + m))  # NaN, which does not qualify, if a group is empty
    qualifies = (distance >= p.split_distance) & (score >= p.split_score)
    comparison = jnp.argmax(jnp.where(qualifies, score, -1), 1)
    return splits.at[agent, run].set(
        jnp.where(qualifies.any(1), job * 17 + comparison, -1), mode="drop"
    )


def apply_split(tree, agent, run, job):
    comparison, leaf, old, jobs = (
        job % 17,
        job // 17 % MAX_LEAVES,
        job // 17 // MAX_LEAVES,
        np.arange(len(job)),
    )
    dim, all_leaves = jnp.asarray(TEST_DIM)[comparison], slice(None)
    bits = jnp.array(SENSOR_BITS + ACTION_BITS)[dim]
    leaves = tree["leaves"][agent, run, old].at[..., SAMPLES].set(0).at[..., NEXT_TEST].set(16)
    priority = tree["priority"][old, :, agent, run]
    parent, free_index = leaves[jobs, leaf], (tree["box"][:, agent, run] != 0).sum(0)
    box = jnp.where(dim < 3, tree["box"][old, agent, run], i32(parent[:, BOX]))
    lower = get_lower_half(box & bits)
    groups = compute_histograms(tree["counts"][agent, run, old, leaf])[:, :, jobs, comparison]
    frequency = tree["frequency"][old, agent, run] / 2
    by_sensor = (
        agent,
        jnp.where((dim < 3) & (free_index < MAX_SITUATIONS), run, tree["box"].shape[-1]),
    )
    by_action = agent, jnp.where(dim >= 3, run, tree["box"].shape[-1])

    def write_half(tree, half):  # in a scan, so that all reads come first and XLA writes in place
        situation, slot, box, mean = half
        entry, row = (situation, *by_sensor), (situation, all_leaves, *by_sensor)
        child = parent.at[:, VALUE].set(mean).at[:, BOX].set(f32(box))
        for name, index, value in [
            ("box", entry, box),
            ("frequency", entry, frequency),
            ("priority", row, priority),
            *[(name, row, 0) for name in ("use", "success") if name in tree],
            ("leaves", (*by_sensor, situation), leaves),
            ("counts", (*by_sensor, situation), 0),
            ("leaves", (*by_action, old, slot), child),
            ("counts", (*by_action, old, slot), 0),
            ("priority", (old, slot, *by_action), priority[jobs, leaf] - parent[:, VALUE] + mean),
        ]:
            tree = tree | {name: tree[name].at[index].set(value, mode="drop")}
        return tree, None

    return lax.scan(
        write_half,
        tree,
        (
            jnp.stack([old, free_index]),
            jnp.stack([leaf, (leaves[..., BOX] != 0).sum(1)]),
            jnp.stack([box & ~bits | lower, box & ~lower]),
            (groups[:, 1] / 2 + groups[:, 2]) / groups.sum(1),
        ),
    )[0]


def compute_measures(p, s):
    situation = find_situation(s["box"], pack_sensors(s["x"], s["y"], make_index_axis(4)))
    maximum, word = find_maximum(select_row(get_strength(p, s, np.s_[:, :, None]), situation))
    word = jnp.where(maximum > 0, word, -1)
    coherence = (word == make_index_axis(p.words, 3)).mean(2).max(0).mean(0)
    i, j = np.triu_indices(4, 1)
    specificity = ((word[i] != word[j]) & (word[i] >= 0) & (word[j] >= 0)).mean((0, 1))
    situations = (s["box"] != 0).sum(0)
    ideal = (situations == 4) & (lax.population_count(s["box"] & 0xF).max(0) == 1)
    totals = jnp.stack(s["totals"]).sum(1)
    return jnp.stack(
        [
            *totals[:2] / (p.agents * p.bin),
            coherence,
            specificity,
            *totals[2:],
            situations.mean(0),
            ideal.mean(0),
        ],
        1,
    )


def simulate(p, seeds):
    def advance_step(s, t):
        s, due = run_step(p, s, t)
        splits = process_jobs(due, partial(find_best_split, p, s["counts"]), jnp.full_like(due, -1))
        return process_jobs(splits, apply_split, s), None

    def run_bin(s, t):
        s, _ = lax.scan(advance_step, s, t + jnp.arange(p.bin))
        return s | {"totals": [0 * a for a in s["totals"]]}, compute_measures(p, s)

    return lax.scan(run_bin, init_state(p, seeds), jnp.arange(0, p.steps, p.bin))[1].swapaxes(0, 1)


def main():
    p, args = parse_arguments(__doc__)
    if p.width > 23:
        raise SystemExit(f"width={p.width} exceeds the limit of 23")
    keys = jax.random.split(jax.random.key(args.seed), args.runs)
    wall_start = time.perf_counter()
    options = CPU_OPTIONS if jax.default_backend() == "cpu" else {}
    compiled = jax.jit(partial(simulate, p)).lower(keys).compile(options)
    print(f"compiled for {jax.default_backend()} in {time.perf_counter() - wall_start:.1f} s")
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    series = np.asarray(compiled(keys))
    print_report(series, p, time.perf_counter() - wall_start, time.process_time() - cpu_start)


if __name__ == "__main__":
    main()
