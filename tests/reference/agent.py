"""One learner. A user's rule functions, if given, are called instead of the papers' rules."""

import math
from itertools import product
from types import SimpleNamespace

import numpy as np
from numpy import float32 as f32

from reference.averages import (
    MAINTENANCE_INTERVAL,
    ONE,
    ZERO,
    MovingAverages,
    flush_to_zero,
    lerp,
    lerp_score,
)
from reference.rng import (
    ACTION,
    INVENTION,
    SPEECH,
    THIRD_ACTION,
    TRUST,
    CounterRng,
    sample_int,
    sample_uniform,
)
from reference.trees import (
    Leaf,
    Situation,
    compute_ks_distance,
    compute_ks_statistic,
    get_midpoint,
    halve_box,
    score_split,
)

WORD_CHOICE, LEAF_CHOICE = 11, 12  # purposes of a draw
NO_SPLIT = 0, math.inf


class Agent:
    """`state` belongs to the world, and `rules` are the user's functions by name."""

    def __init__(self, parameters, rules, world, agent_id, birth_step, rng):
        self.parameters, self.rules, self.world = parameters, rules, world
        self.id, self.birth_step = agent_id, birth_step
        self.state = world.init_agent(agent_id, rng)
        lowest, *_, highest = world.spaces.reward_levels
        value, self.mean_error = f32((lowest + highest) / 2), f32((highest - lowest) / 4)
        leaf = Leaf(world.spaces.action_box, value, value, chosen_step=birth_step)
        speech_values = dict.fromkeys((False, True), f32(highest))
        self.root = self.create_situation(world.spaces.sensor_box, [leaf], speech_values)
        self.situations = [self.root]
        self.situation_frequency = MovingAverages([1])
        self.word_frequency = MovingAverages([0] * parameters.words)

    def create_situation(self, box, leaves, speech_values):
        use, success = np.zeros((2, self.parameters.words), f32)
        return Situation(box, leaves, use, success, dict(speech_values))

    def get_strengths(self, situation):
        return (
            self.parameters.use_weight * situation.use
            + (ONE - self.parameters.use_weight) * situation.success
        )

    def call_rule(self, rule, **inputs):
        return self.rules[rule](**vars(self.parameters) | inputs, agent=self.id)

    def call_score_rule(self, rule, **inputs):
        return max(ZERO, f32(self.call_rule(rule, **inputs)))

    def perceive_situation(self, step, rng):
        self.sensors = self.world.read_sensors(self, step, rng)
        self.position = self.world.get_position(self)
        self.perceived = self.root.find(self.sensors)
        sample = [situation is self.perceived for situation in self.situations]
        self.situation_frequency.add_sample(sample, self.parameters.situation_rate)

    def get_joint_probabilities(self):
        """Return for each situation an array over the words."""
        priors = zip(self.situation_frequency.get_values(), self.situations, strict=True)
        return {situation: prior * self.get_strengths(situation) for prior, situation in priors}

    def get_word_weights(self):
        """Return the weights of the words, and that of inventing one."""
        parameters, perceived, rule = self.parameters, self.perceived, self.rules.get("word_weight")
        strengths, invention, scale = self.get_strengths(perceived), parameters.invention, ONE
        if (
            parameters.sharpness > 2
            and strengths.max() > 0
            and (not rule or "scale" in rule.argument_names)
        ):
            scale = strengths.max()  # against underflow
            for _ in range(parameters.sharpness):
                invention = invention / scale
        if not rule:
            return math.prod([strengths / scale] * parameters.sharpness), invention
        joint = self.get_joint_probabilities()
        weights, joint_total = np.zeros(parameters.words, f32), sum(joint.values())
        for word in np.flatnonzero(perceived.use + perceived.success):
            weights[word] = self.call_score_rule(
                "word_weight",
                strength=strengths[word],
                use=perceived.use[word],
                success=perceived.success[word],
                posterior=joint[perceived][word] / joint_total[word] if joint_total[word] else 0,
                scale=scale,
                max_strength=strengths.max(),
                word=word,
            )
        return weights, invention

    def speak(self, step, rng):
        parameters, chance = self.parameters, sample_uniform(rng(self.id, SPEECH))
        if step - self.birth_step < parameters.silent_steps or not parameters.communication:
            return None
        weights, invention = self.get_word_weights()
        totals = np.cumsum(weights)
        threshold = chance * (totals[-1] + invention)
        if threshold < totals[-1]:
            word = int(np.argmax(totals > threshold))
        else:
            word = sample_int(rng(self.id, INVENTION), parameters.words)
        return self.choose_word(word, rng) if "choose_word" in self.rules else word

    def choose_word(self, word, rng):
        perceived, joint = self.perceived, self.get_joint_probabilities()
        elsewhere = sum(joint.values()) - joint[perceived]
        chosen = self.call_rule(
            "choose_word",
            word=word,
            meaning=perceived.find_meaning(self.world.spaces.meanings),
            other_word=elsewhere.argmax() if elsewhere.max() > 0 else -1,
            strength=self.get_strengths(perceived)[word],
            use=perceived.use[word],
            success=perceived.success[word],
            chance=sample_uniform(rng(self.id, WORD_CHOICE)),
            speech_value=perceived.speech_values[True],
            silence_value=perceived.speech_values[False],
        )
        return None if chosen == -1 else int(chosen)

    def choose_leaf(self, leaves, step, rng):
        if "score_leaf" not in self.rules:
            return max(leaves, key=lambda leaf: leaf.priority)
        bits = rng(self.id, LEAF_CHOICE)
        leaf_rng = CounterRng(SimpleNamespace(draw=lambda: bits))
        scores = [
            self.call_rule(
                "score_leaf",
                value=leaf.value,
                error=leaf.error,
                age=step - leaf.chosen_step,
                count=leaf.chosen_count,
                total_count=sum(other.chosen_count for other in leaves),
                chance=sample_uniform(leaf_rng(index, 0)),
                shared_chance=sample_uniform(bits),
            )
            for index, leaf in enumerate(leaves)
        ]
        return leaves[np.argmax(np.array(scores, f32))]

    def guess_situation(self, heard):
        """Bayes' rule. Returns the belief, the guessed situation and the deciding word."""
        parameters, best = self.parameters, (ZERO, self.situations[0], None)
        if not heard:
            return best
        words = sorted(heard)
        inverse_frequency = ONE / self.word_frequency.get_values()[words]
        for situation, prior in zip(
            self.situations, self.situation_frequency.get_values(), strict=True
        ):
            if parameters.sensor_prior:
                match_count = sum(s in i for s, i in zip(self.sensors, situation.box, strict=True))
                prior = prior * (f32(match_count) * f32(1 / len(self.sensors)))
            evidence = situation.use[words] * (parameters.use_weight * inverse_frequency)
            evidence += situation.success[words] * (
                (ONE - parameters.use_weight) * inverse_frequency
            )
            if prior * evidence.max() > best[0]:
                best = prior * evidence.max(), situation, words[evidence.argmax()]
        return best

    def decide_trust(self, chance):
        if "trusts" in self.rules and self.belief > 0:
            agrees = self.guessed is self.perceived
            return bool(self.call_rule("trusts", belief=self.belief, chance=chance, agrees=agrees))
        return bool(self.belief > chance)

    def take_turn(self, said, heard, step, rng):
        parameters = self.parameters
        if heard:
            shares = np.array([heard[word] for word in range(parameters.words)], f32) / f32(
                heard.total()
            )
            targets = shares if parameters.count_words else (shares > 0).astype(f32)
            self.word_frequency.add_sample(targets, parameters.word_rate)
        self.belief, self.guessed, deciding = self.guess_situation(heard)
        self.trusts = self.decide_trust(sample_uniform(rng(self.id, TRUST)))

        situation = self.guessed if self.trusts else self.perceived
        leaf = self.choose_leaf(situation.leaves, step, rng)
        bits = rng(self.id, ACTION)
        draws = (bits << 16) % 2**32, bits, rng(self.id, THIRD_ACTION)
        self.action = tuple(r[sample_int(b, len(r))] for r, b in zip(leaf.box, draws, strict=False))
        self.reward = f32(self.world.apply_action(self, step, rng, spoke=said is not None))
        error = abs(self.reward - leaf.value)

        if heard and (parameters.single_strength or not self.trusts):
            self.learn_use(said, shares, targets)
        if self.trusts:
            right = self.judge_guess(error)
            for word, count in heard.items():
                self.apply_feedback(word, right, word == deciding, f32(count), f32(heard.total()))
        values, spoke = self.perceived.speech_values, said is not None
        values[spoke] = flush_to_zero(lerp(values[spoke], self.reward, parameters.value_rate))
        self.mean_error = lerp(self.mean_error, error, parameters.error_rate)
        leaf.value = lerp(leaf.value, self.reward, parameters.value_rate)
        leaf.priority = self.get_priority(leaf.value, error, step)
        leaf.error, leaf.chosen_step, leaf.chosen_count = error, step, leaf.chosen_count + 1
        if not self.trusts:
            self.count_sample(leaf, error, step)

    def get_priority(self, value, error, step):
        return (
            value
            + self.parameters.error_bonus * error
            - self.parameters.recency_bonus * f32(step % MAINTENANCE_INTERVAL)
        )

    def learn_use(self, said, shares, targets):
        perceived = self.perceived
        if "new_use" in self.rules:
            for word in np.flatnonzero(perceived.use + perceived.success + shares):
                inputs = {"heard": shares[word] > 0, "share": shares[word], "said": word == said}
                perceived.use[word] = self.call_score_rule(
                    "new_use", use=perceived.use[word], reward=self.reward, word=word, **inputs
                )
        else:
            perceived.use = lerp_score(perceived.use, targets, self.parameters.use_rate)
        forgotten = (shares == 0) & (perceived.use < self.parameters.forget_below)
        perceived.use[forgotten] = perceived.success[forgotten] = 0

    def judge_guess(self, error):
        if "was_right" in self.rules:
            inputs = {"error": error, "mean_error": self.mean_error, "reward": self.reward}
            return bool(self.call_rule("was_right", **inputs))
        return (
            error <= self.mean_error
            if self.parameters.single_strength
            else error < self.parameters.guess_tolerance
        )

    def apply_feedback(self, word, right, deciding, count, utterances):
        parameters = self.parameters
        rate = (
            parameters.feedback_rate / utterances * count
            if parameters.feedback_all
            else parameters.feedback_rate
        )
        for situation in self.situations:
            scores = situation.use if parameters.single_strength else situation.success
            guessed = situation is self.guessed
            if "new_score" in self.rules:
                inputs = {"guessed": guessed, "right": right, "deciding": deciding}
                inputs |= {"share": count / utterances, "count": count, "utterances": utterances}
                scores[word] = self.call_score_rule(
                    "new_score", score=scores[word], reward=self.reward, word=word, **inputs
                )
            elif not (deciding or parameters.feedback_all):
                return
            elif guessed:
                scores[word] = self.adjust_score(scores[word], right, rate)
            elif right or parameters.single_strength:
                scores[word] = self.adjust_score(
                    scores[word], not right, rate * parameters.inhibition
                )

    def adjust_score(self, score, increases, rate):
        if increases and self.parameters.single_strength and self.parameters.proportional_feedback:
            return score + rate * score * (ONE - score)
        return lerp_score(score, f32(increases), rate)

    def score_split(self, lower, upper):
        """Return a pair that exceeds NO_SPLIT if the split qualifies. The highest is chosen."""
        if not lower or not upper:
            return NO_SPLIT
        statistic = compute_ks_statistic(lower, upper)
        if "score_split" not in self.rules:
            return score_split(self.parameters, lower, upper) >= 0, statistic
        score = self.call_rule(
            "score_split",
            distance=compute_ks_distance(lower, upper),
            statistic=statistic,
            lower_count=lower.total(),
            upper_count=upper.total(),
            lower_mean=self.world.spaces.compute_mean_reward(lower),
            upper_mean=self.world.spaces.compute_mean_reward(upper),
        )
        return float(f32(score)), statistic

    def count_sample(self, leaf, error, step):
        values, box = self.sensors + self.action, self.perceived.box + leaf.box
        halves = tuple(v >= get_midpoint(interval) for v, interval in zip(values, box, strict=True))
        leaf.counts[halves, self.world.spaces.find_level(self.reward)] += 1
        if leaf.counts.total() < leaf.next_test:
            return
        leaf.next_test += leaf.next_test // 4
        sensor_count = len(self.sensors)
        action_halves = list(product(range(sensor_count, len(box)), (0, 1)))
        scores = [
            max(
                self.score_split(*leaf.group_samples(dimension, within))
                for within in [None, *(action_halves if dimension < sensor_count else [])]
            )
            for dimension in range(len(box))
        ]
        if max(scores) <= NO_SPLIT:
            return
        dimension = scores.index(max(scores))
        if dimension < sensor_count:
            self.split_situation(dimension)
        else:
            self.split_leaf(
                leaf, dimension - sensor_count, leaf.group_samples(dimension), error, step
            )

    def split_situation(self, dimension):
        parent, index = self.perceived, self.situations.index(self.perceived)
        parent.dimension = dimension
        parent.children = lower, upper = [
            self.create_situation(
                box, [leaf.copy_without_samples() for leaf in parent.leaves], parent.speech_values
            )
            for box in halve_box(parent.box, dimension)
        ]
        self.situations[index] = lower
        self.situations.append(upper)
        self.situation_frequency.halve(index)

    def split_leaf(self, leaf, action, groups, error, step):
        means = map(self.world.spaces.compute_mean_reward, groups)
        lower, upper = (
            leaf.copy_without_samples(
                box=box, value=mean, priority=self.get_priority(mean, error, step)
            )
            for box, mean in zip(halve_box(leaf.box, action), means, strict=True)
        )
        self.perceived.leaves[self.perceived.leaves.index(leaf)] = lower
        self.perceived.leaves.append(upper)

    def run_maintenance(self):
        self.situation_frequency.run_maintenance()
        self.word_frequency.run_maintenance()
        self.mean_error = flush_to_zero(self.mean_error)
        for situation in self.situations:
            situation.use, situation.success = (
                flush_to_zero(situation.use),
                flush_to_zero(situation.success),
            )
            for leaf in situation.leaves:
                leaf.value = flush_to_zero(leaf.value)
                leaf.priority += self.parameters.recency_bonus * f32(MAINTENANCE_INTERVAL)

    def get_guessed_meaning(self):
        return self.guessed.find_meaning(self.world.spaces.meanings) if self.belief > 0 else -1

    def get_preferred_words(self, step, rng):
        """Return a word or None for each meaning, after `step`."""
        sensors, words = dict(enumerate(self.world.peek_sensors(self, step, rng))), []
        for values in self.world.spaces.meanings:
            strengths = self.get_strengths(self.root.find(sensors | values))
            words.append(int(strengths.argmax()) if strengths.max() > 0 else None)
        return words

    def decode_word(self, word):
        """Return the meaning of the most probable situation, or -1."""
        priors = zip(self.situation_frequency.get_values(), self.situations, strict=True)
        posteriors = [prior * self.get_strengths(situation)[word] for prior, situation in priors]
        situation = self.situations[np.argmax(posteriors)]
        return situation.find_meaning(self.world.spaces.meanings) if max(posteriors) > 0 else -1
