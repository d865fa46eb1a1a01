"""The papers' world as docs/model.md states it, independently of the world file that runs."""

import math
from types import SimpleNamespace

from numpy import float32 as f32

from reference.rng import sample_bernoulli, sample_int, sample_uniform
from reference.spaces import Spaces

COLUMN, ROW = 5, 6  # purposes of a newborn's draws


class PredatorWorld:
    def __init__(self, parameters):
        self.parameters, row_count = parameters, parameters.predators
        sizes = parameters.width, row_count, row_count + 1, 3 * parameters.memory
        self.spaces = Spaces(
            sensors=dict(zip(("S1", "S2", "S3", "S4"), sizes, strict=True)),
            actions={"A1": 3, "A2": row_count + parameters.stay_action},
            rewards=[0, 0.5, 1],
            meanings={index: {"S3": index} for index in range(row_count + 1)},
            ring=parameters.width,
        )
        self.predator = self.arrival_step = 0

    def update(self, step, stream):
        parameters = self.parameters
        event_bits, type_bits, position_bits = (stream.draw() for _ in range(3))
        self.is_onset = not self.predator and sample_bernoulli(event_bits, parameters.arrival)
        if self.is_onset:
            self.predator, self.arrival_step = 1 + sample_int(type_bits, parameters.predators), step
            self.predator_position = sample_uniform(position_bits) * f32(parameters.width)
        elif parameters.random_duration:
            self.predator *= not sample_bernoulli(event_bits, f32(1) / f32(parameters.duration))
        else:
            self.predator *= step - self.arrival_step < parameters.duration

    def init_agent(self, agent_id, rng):
        x = sample_int(rng(agent_id, COLUMN), self.parameters.width)
        y = sample_int(rng(agent_id, ROW), self.parameters.predators)
        return SimpleNamespace(x=x, y=y, is_blind=False, reward=0)

    def read_sensors(self, agent, step, rng):
        if self.is_onset:
            agent.state.is_blind = self.spaces.is_out_of_range(
                agent.state.x + 0.5, self.predator_position, agent.parameters.visibility
            )
        return self.peek_sensors(agent, step, rng)

    def peek_sensors(self, agent, step, rng):
        state = agent.state
        values = state.x, state.y, 0 if state.is_blind else self.predator, int(2 * state.reward)
        return values[: len(self.spaces.sensor_box)]

    def apply_action(self, agent, step, rng, spoke):
        state, (move, row), predator = agent.state, agent.action, self.predator
        state.x = (state.x + move - 1) % self.parameters.width
        if self.parameters.stay_action:
            state.y = row - 1 if row else state.y
            state.reward = 1 if row == predator else 0 if predator else 0.5
        else:
            state.y = row
            state.reward = 1 if not predator or row == predator - 1 else 0
        return state.reward

    def count_events(self, agent, step, rng, spoke):
        is_unseen, is_safe = bool(self.is_onset and agent.state.is_blind), bool(agent.reward == 1)
        is_trusted = is_unseen and agent.trusts
        return {
            "blind_arrivals": is_unseen,
            "blind_arrivals_safe": is_unseen and is_safe,
            "blind_onsets": is_trusted,
            "blind_onsets_safe": is_trusted and is_safe,
            "blind_onsets_right": is_trusted and agent.get_guessed_meaning() == self.predator,
        }

    def get_meaning(self):
        return self.predator

    def get_position(self, agent):
        return agent.state.x

    def get_traced_fields(self, agent):
        position = self.predator_position if self.predator else math.nan
        return {"predator": self.predator, "predator_place": position}
