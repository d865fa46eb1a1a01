"""The model of docs/model.md in Mesa 3."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import sqrt

import mesa
import numpy as np

from benchmarks.baselines.harness import MEASURES, parse_arguments, print_report

SENSORS = 3  # dimensions 0..2 are sensors, 3..4 are actions


def get_midpoint(interval):
    return (interval.start + interval.stop + 1) // 2


def halve_box(box, dim):
    """The lower and upper halves of a tuple of ranges."""
    interval, mid = box[dim], get_midpoint(box[dim])
    parts = range(interval.start, mid), range(mid, interval.stop)
    return [(*box[:dim], part, *box[dim + 1 :]) for part in parts]


@dataclass(slots=True)
class Leaf:
    box: tuple
    value: float = 0.5
    error: float = 0.0
    last_chosen_step: int = 0
    samples: int = 0
    next_test: int = 16
    counts: Counter = field(default_factory=Counter)  # (halves, reward) -> samples

    def copy_without_samples(self, **changes):
        return replace(self, samples=0, next_test=16, counts=Counter(), **changes)

    def get_histograms(self, dim, within=None):
        """Reward histograms of both halves of `dim`, optionally within (dimension, half)."""
        histograms = Counter(), Counter()
        for (halves, reward), n in self.counts.items():
            if within is None or halves[within[0]] == within[1]:
                histograms[halves[dim]][reward] += n
        return histograms

    def find_best_split(self, p):
        """The dimension with the highest qualifying KS score, or None."""
        best, best_score = None, -1.0
        for dim in range(5):
            for within in [None, (3, 0), (3, 1), (4, 0), (4, 1)] if dim < SENSORS else [None]:
                a, b = self.get_histograms(dim, within)
                n, m = a.total(), b.total()
                if n and m:
                    distance = max(abs(a[0] / n - b[0] / m), abs(a[1] / n - b[1] / m))
                    score = distance * sqrt(n * m / (n + m))
                    if (
                        distance >= p.split_distance
                        and score >= p.split_score
                        and score > best_score
                    ):
                        best, best_score = dim, score
        return best


@dataclass(slots=True)
class Association:
    use: float = 0.0
    success: float = 0.0


@dataclass(slots=True, eq=False)
class Situation:
    box: tuple
    frequency: float
    leaves: list
    words: dict = field(default_factory=dict)  # word -> Association; absent means 0

    def count_matches(self, sensors):
        box = self.box
        return (sensors[0] in box[0]) + (sensors[1] in box[1]) + (sensors[2] in box[2])

    def get_association(self, word):
        if word not in self.words:
            self.words[word] = Association()
        return self.words[word]


class LanguageAgent(mesa.Agent):
    def __init__(self, model):
        super().__init__(model)
        self.p = p = model.p
        self.x, self.y = self.random.randrange(p.width), self.random.randrange(3)
        self.blind = False
        self.mean_error = 0.25
        leaf = Leaf((range(3), range(3 + p.stay_action)))
        self.situations = [Situation((range(p.width), range(3), range(4)), 1.0, [leaf])]

    def find_situation(self, sensors):
        return next(s for s in self.situations if s.count_matches(sensors) == SENSORS)

    def get_strength(self, association):
        weight = self.p.use_weight
        return weight * association.use + (1 - weight) * association.success

    def get_preferred_word(self, predator):
        words = self.find_situation((self.x, self.y, predator)).words
        strengths = {w: s for w in sorted(words) if (s := self.get_strength(words[w])) > 0}
        return max(strengths, key=strengths.get, default=None)

    def update_visibility(self, position):
        distance = abs(self.x + 0.5 - position)
        self.blind = min(distance, self.p.width - distance) > self.p.visibility * self.p.width / 2

    def sense_and_speak(self):
        model, p = self.model, self.p
        self.sensors = self.x, self.y, 0 if self.blind else model.predator
        self.perceived = perceived = self.find_situation(self.sensors)
        rate = max(p.situation_rate, 1 / (model.t + 1))
        for s in self.situations:
            s.frequency += rate * ((s is perceived) - s.frequency)
        if model.t >= p.silent_steps:
            weights = [self.get_strength(a) ** p.sharpness for a in perceived.words.values()] + [
                p.invention
            ]
            word = (
                self.random.choices([*perceived.words, None], weights)[0] if any(weights) else None
            )
            model.said.add(self.random.randrange(p.words) if word is None else word)

    def guess_situation(self):
        model, best = self.model, (0.0, None, None)
        for s in self.situations:
            prior = s.frequency * (
                s.count_matches(self.sensors) / SENSORS if self.p.sensor_prior else 1
            )
            for word in model.heard:
                if association := s.words.get(word):
                    belief = prior * self.get_strength(association) / model.word_frequency[word]
                    if belief > best[0]:
                        best = belief, s, word
        return best

    def step(self):
        model, p, t = self.model, self.p, self.model.t
        belief, guessed, word = self.guess_situation()
        trusts = belief > self.random.random()
        leaf = max(
            (guessed if trusts else self.perceived).leaves,
            key=lambda f: (
                f.value + p.error_bonus * f.error + p.recency_bonus * (t - f.last_chosen_step)
            ),
        )
        action = self.random.choice(leaf.box[0]), self.random.choice(leaf.box[1])
        reward = self.move(*action)
        error = abs(reward - leaf.value)
        if model.heard and (p.single_strength or not trusts):
            self.learn_use()
        if trusts:
            self.apply_feedback(guessed, word, error)
        self.mean_error += p.error_rate * (error - self.mean_error)
        leaf.value += p.value_rate * (reward - leaf.value)
        leaf.error, leaf.last_chosen_step = error, t
        if not trusts:
            self.add_sample(leaf, action, reward)
        model.totals["success"] += reward
        model.totals["signal_use"] += trusts
        if model.onset and self.blind and trusts:
            exact = guessed.box[2] == range(model.predator, model.predator + 1)
            model.totals.update(
                blind_onsets=1, blind_onsets_right=exact, blind_onsets_safe=reward == 1
            )

    def move(self, a1, a2):
        predator = self.model.predator
        self.x = (self.x + a1 - 1) % self.p.width
        if not self.p.stay_action:
            self.y = a2
            return float(not predator or a2 == predator - 1)
        if a2:
            self.y = a2 - 1
        return 1.0 if a2 == predator else 0.0 if predator else 0.5

    def learn_use(self):
        p, heard, perceived = self.p, self.model.heard, self.perceived
        for word in heard:
            perceived.get_association(word)
        for word, association in list(perceived.words.items()):
            association.use += p.use_rate * ((word in heard) - association.use)
            if association.use < p.forget_below and word not in heard:
                del perceived.words[word]

    def apply_feedback(self, guessed, word, error):
        p = self.p
        right = error <= self.mean_error if p.single_strength else error < p.guess_tolerance
        for s in self.situations:
            target = right == (s is guessed)
            rate = p.feedback_rate * (1 if s is guessed else p.inhibition)
            in_proportion = target and p.single_strength and p.proportional_feedback
            association = (
                s.get_association(word) if target and not in_proportion else s.words.get(word)
            )
            if association and p.single_strength:
                association.use += (
                    rate * (target - association.use) * (association.use if in_proportion else 1)
                )
            elif association and (right or s is guessed):
                association.success += rate * (target - association.success)

    def add_sample(self, leaf, action, reward):
        perceived = self.perceived
        halves = tuple(
            v >= get_midpoint(r)
            for v, r in zip(self.sensors + action, perceived.box + leaf.box, strict=False)
        )
        leaf.counts[halves, reward] += 1
        leaf.samples += 1
        if leaf.samples < leaf.next_test:
            return
        leaf.next_test += leaf.next_test // 4
        dim = leaf.find_best_split(self.p)
        if dim is None:
            return
        if dim < SENSORS:
            siblings, parent = self.situations, perceived
            lower, upper = (
                Situation(
                    box,
                    perceived.frequency / 2,
                    [f.copy_without_samples() for f in perceived.leaves],
                )
                for box in halve_box(perceived.box, dim)
            )
        else:
            siblings, parent = perceived.leaves, leaf
            lower, upper = (
                leaf.copy_without_samples(box=box, value=(g[0.5] / 2 + g[1]) / g.total())
                for box, g in zip(
                    halve_box(leaf.box, dim - SENSORS), leaf.get_histograms(dim), strict=False
                )
            )
        siblings[siblings.index(parent)] = lower
        siblings.append(upper)


class AlarmCalls(mesa.Model):
    def __init__(self, p, rng=None):
        super().__init__(rng=rng)
        self.p = p
        self.t = self.predator = self.arrived = self.hearing_count = 0
        self.onset = False
        self.said, self.heard = set(), []
        self.word_frequency = {}
        self.totals = Counter()
        LanguageAgent.create_agents(self, p.agents)
        self.datacollector = mesa.DataCollector({m: lambda s, m=m: s.totals[m] for m in MEASURES})

    def move_predator(self):
        p, self.onset = self.p, False
        if self.predator:
            if (
                self.random.random() < 1 / p.duration
                if p.random_duration
                else self.t - self.arrived >= p.duration
            ):
                self.predator = 0
        elif self.random.random() < p.arrival:
            self.predator, self.arrived, self.onset = self.random.randint(1, 3), self.t, True
            self.agents.do("update_visibility", self.random.random() * p.width)

    def step(self):
        self.move_predator()
        previous_words, self.said = self.said, set()
        self.agents.do("sense_and_speak")
        self.heard = heard = sorted(previous_words if self.p.delay else self.said)
        if heard:
            self.hearing_count += 1
            rate = max(self.p.word_rate, 1 / self.hearing_count)
            for word in heard:
                self.word_frequency.setdefault(word, 0.0)
            for word, f in self.word_frequency.items():
                self.word_frequency[word] = f + rate * ((word in heard) - f)
        self.agents.do("step")
        self.t += 1
        if self.t % self.p.bin == 0:
            self.close_bin()

    def close_bin(self):
        totals, n = self.totals, self.p.agents
        totals["success"] /= n * self.p.bin
        totals["signal_use"] /= n * self.p.bin
        lexicons = [[agent.get_preferred_word(k) for k in range(4)] for agent in self.agents]
        for words in zip(*lexicons, strict=False):
            votes = Counter(w for w in words if w is not None)
            totals["coherence"] += max(votes.values(), default=0) / (4 * n)
        for agent, words in zip(self.agents, lexicons, strict=False):
            ambiguous_pairs = sum(a == b or None in (a, b) for a, b in combinations(words, 2))
            totals["specificity"] += (1 - ambiguous_pairs / 6) / n
            totals["situations"] += len(agent.situations) / n
            totals["ideal_trees"] += (
                [len(s.box[2]) for s in agent.situations].count(1) == 4 == len(agent.situations)
            )
        totals["ideal_trees"] /= n
        self.datacollector.collect(self)
        totals.clear()


def main():
    p, args = parse_arguments(__doc__)
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    series = []
    for run in range(args.runs):
        model = AlarmCalls(p, rng=args.seed + run)
        for _ in range(p.steps):
            model.step()
        series.append(model.datacollector.get_model_vars_dataframe().to_numpy(float))
    print_report(
        np.array(series), p, time.perf_counter() - wall_start, time.process_time() - cpu_start
    )


if __name__ == "__main__":
    main()
