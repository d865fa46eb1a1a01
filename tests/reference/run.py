"""One run: the order of a step, the channel between agents, and the recording of bins."""

import math
from collections import Counter, defaultdict
from itertools import combinations
from types import SimpleNamespace

import numpy as np
from numpy import float32 as f32

from reference import measures
from reference.agent import Agent
from reference.averages import MAINTENANCE_INTERVAL
from reference.file_world import FileWorld
from reference.networks import build_speaker_lists
from reference.predator_world import PredatorWorld
from reference.rng import (
    CONTACT,
    DEATH,
    GARBLING,
    MISHEARD_WORD,
    CounterRng,
    Stream,
    sample_bernoulli,
    sample_int,
)
from reference.roles import assign_roles, get_role_values, list_roles


class ReferenceRun:
    """`links` are (hearer, speaker), `rules` functions by name, and `world_text` a world file.

    `labels` are the agents' names. Totals are kept by a measure's prefix: "" or "ROLE.".
    """

    def __init__(self, parameters, seed, links=None, rules=(), world_text=None, labels=None):
        self.schedule = {k: f32(v) if isinstance(v, float) else v for k, v in parameters.items()}
        initial_values = {name: v for name, v in self.schedule.items() if "@" not in name}
        self.parameters = parameters = SimpleNamespace(**initial_values)
        self.agent_parameters = [SimpleNamespace() for _ in range(parameters.agents)]
        self.world = (
            FileWorld(parameters, self.agent_parameters, world_text)
            if world_text
            else PredatorWorld(parameters)
        )
        self.rules, self.speakers = dict(rules), build_speaker_lists(parameters, seed, links)
        agent_count = parameters.agents
        self.groups = [i * parameters.groups // agent_count for i in range(agent_count)]
        self.world_stream, self.agent_stream = Stream(seed, 0), Stream(seed, 1)
        self.step_index, self.rng = 0, CounterRng(self.agent_stream)
        role_names, self.labels = list_roles(self.schedule), labels
        self.prefixes = ["", *(f"{role}." for role in role_names and [*role_names, "others"])]
        self.apply_timed_values()
        self.agents = list(map(self.create_agent, range(agent_count)))
        self.utterances = [(None, 0)] * agent_count  # the word, and the position of its speaker
        self.reward_sums = np.zeros(agent_count, f32)
        self.totals, self.utterance_counts = defaultdict(Counter), defaultdict(Counter)
        self.bins = []
        self.previous_lexicons = [[None] * len(self.world.spaces.meanings)] * agent_count
        self.reference_lexicons = []

    def create_agent(self, agent_id):
        parameters = self.agent_parameters[agent_id]
        return Agent(parameters, self.rules, self.world, agent_id, self.step_index, self.rng)

    def apply_timed_values(self):
        suffix, values = f"@{self.step_index}", vars(self.parameters)
        changes = {
            n.removesuffix(suffix): v for n, v in self.schedule.items() if n.endswith(suffix)
        }
        if changes or not self.step_index:
            values.update(changes)
            self.roles = assign_roles(values, self.labels)
            for role, parameters in zip(self.roles, self.agent_parameters, strict=True):
                vars(parameters).update(get_role_values(values, role))

    def get_prefixes(self, agent_id):
        return "", f"{self.roles[agent_id]}."

    def count_heard_words(self, hearer, utterances):
        parameters, rng, heard = hearer.parameters, self.rng, Counter()
        has_contact = sample_bernoulli(rng(hearer.id, CONTACT), parameters.contact)
        id_limit = 2**10 if parameters.agents <= 2**10 else 2**14
        for speaker in {hearer.id} | self.speakers[hearer.id]:
            word, position = utterances[speaker]
            is_separated = self.groups[speaker] != self.groups[hearer.id] and not has_contact
            if word is None or is_separated:
                continue
            if self.world.spaces.is_out_of_range(hearer.position, position, parameters.hearing):
                continue
            key, noise = hearer.id * id_limit + speaker, parameters.noise
            if noise and sample_bernoulli(rng(key, GARBLING, id_limit**2), noise):
                word = sample_int(rng(key, MISHEARD_WORD, id_limit**2), parameters.words)
            heard[word] += 1
        return heard

    def run_step(self):
        self.apply_timed_values()
        with np.errstate(over="ignore", invalid="ignore"):  # a steep power can make invention inf
            self.run_step_phases()
        self.step_index += 1
        if self.step_index % MAINTENANCE_INTERVAL == 0:
            self.record_rewards()
            for agent in self.agents:
                agent.run_maintenance()
        if self.step_index % self.parameters.bin == 0 or self.step_index == self.parameters.steps:
            self.record_bin()

    def run_step_phases(self):
        step = self.step_index
        self.rng = rng = CounterRng(self.agent_stream)
        for agent_id, parameters in enumerate(self.agent_parameters):
            if sample_bernoulli(rng(agent_id, DEATH), parameters.turnover):
                self.agents[agent_id] = self.create_agent(agent_id)
        self.world.update(step, self.world_stream)
        for agent in self.agents:
            agent.perceive_situation(step, rng)
        previous, meaning = self.utterances, self.world.get_meaning()
        self.utterances = [(agent.speak(step, rng), agent.position) for agent in self.agents]
        audible = [(previous if a.parameters.delay else self.utterances)[a.id] for a in self.agents]
        for agent, (said, _) in zip(self.agents, self.utterances, strict=True):
            agent.heard = self.count_heard_words(agent, audible)
            agent.take_turn(said, agent.heard, step, rng)
            old_sum = float(self.reward_sums[agent.id])
            self.reward_sums[agent.id] += agent.reward
            events = self.world.count_events(agent, step, rng, spoke=said is not None)
            for prefix in self.get_prefixes(agent.id):
                self.totals[prefix].update(turns=1, signal_use=agent.trusts, **events)
                self.utterance_counts[prefix].update([(meaning, said)] * (said is not None))
            # A role gets the reward as the agent's float32 sum has rounded it.
            self.totals[prefix]["success"] += float(self.reward_sums[agent.id]) - old_sum

    def record_rewards(self):
        """Move the agents' float32 sums to a float64 total, in the order of their ids."""
        for reward_sum in self.reward_sums.tolist():
            self.totals[""]["success"] += reward_sum
        self.reward_sums[:] = 0

    def get_lexicons(self):
        return [agent.get_preferred_words(self.step_index - 1, self.rng) for agent in self.agents]

    def record_bin(self):
        self.record_rewards()
        lexicons, values, states = self.get_lexicons(), {}, {}
        drift_step = self.parameters.drift_step or (self.parameters.steps + 1) // 2
        if not self.reference_lexicons and self.step_index >= drift_step:
            self.reference_lexicons = lexicons
        values["lexicon"] = [[-1 if w is None else w for w in words] for words in lexicons]
        for prefix in self.prefixes:
            ids = [agent.id for agent in self.agents if prefix in self.get_prefixes(agent.id)]
            missing = {name: value * math.nan for name, value in states.items()}
            states = self.measure_state(ids, lexicons) if ids else missing
            values |= {prefix + n: v for n, v in (self.measure_turns(prefix) | states).items()}
        self.bins.append(values)
        self.previous_lexicons = lexicons
        self.totals, self.utterance_counts = defaultdict(Counter), defaultdict(Counter)

    def measure_turns(self, prefix):
        totals, utterances = self.totals[prefix], self.utterance_counts[prefix]
        turn_count = totals["turns"] or math.nan
        return {name: totals[name] for name in self.totals[""] if name != "turns"} | {
            "success": totals["success"] / turn_count,
            "signal_use": totals["signal_use"] / turn_count,
            "mutual_information": measures.compute_mutual_information(utterances),
            "words_in_use": len({word for _, word in utterances}),
        }

    def measure_state(self, ids, all_lexicons):
        """Return the measures of the bin's end, over the agents `ids`."""
        agents, lexicons = [self.agents[i] for i in ids], [all_lexicons[i] for i in ids]
        meanings, previous_lexicons = (
            self.world.spaces.meanings,
            [self.previous_lexicons[i] for i in ids],
        )
        links = ((h, s) for h, speakers in enumerate(self.speakers) for s in speakers)
        near = {(min(h, s), max(h, s)) for h, s in links if self.groups[h] == self.groups[s]}
        pairs = set(combinations(ids, 2))
        understanding = measures.compute_understanding(agents, self.step_index - 1, self.rng)
        reference_lexicons = [self.reference_lexicons[i] for i in ids if self.reference_lexicons]
        return {
            "coherence": measures.compute_coherence(lexicons),
            "specificity": measures.compute_specificity(lexicons),
            "situations": np.mean([len(agent.situations) for agent in agents]),
            "ideal_trees": np.mean([measures.has_ideal_tree(a, meanings) for a in agents]),
            "accuracy": measures.compute_accuracy(agents, lexicons),
            "agreement_near": measures.compute_agreement(all_lexicons, pairs & near),
            "agreement_far": measures.compute_agreement(all_lexicons, pairs - near),
            "concept_agreement": measures.compute_concept_agreement(agents),
            "word_change": np.mean(np.array(lexicons) != np.array(previous_lexicons)),
            "word_drift": measures.compute_word_drift(lexicons, reference_lexicons),
            "fidelity": measures.compute_fidelity(understanding),
            "understanding": understanding,
        }
