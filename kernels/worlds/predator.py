"""The predator world of de Jong (1998, 1999). docs/worlds.md explains this file's functions.

The field is a ring of `width` columns, with one row per type of predator. An agent is safe from a
predator in that predator's row. Its sensors are its column (S1), its row (S2), the predator that
it sees (S3) and, with `memory`, its last reward (S4). Its actions are a horizontal move (A1) and a
choice of row (A2).
"""

import math

parameters = {
    "width": 10,  # columns of the field, which is a ring
    "arrival": 0.1,  # chance that a predator arrives in a calm step
    "duration": 10,  # steps that a predator stays (the mean, if random)
    "random_duration": False,  # whether the stay is geometric or fixed
    "visibility": 0.9,  # share of the field that an agent sees
    "stay_action": False,  # whether staying is a further vertical action
    "predators": 3,  # types of predator, and rows of the field
    "memory": False,  # whether the last reward is a fourth sensor
}
presets = {  # these replace the defaults under a preset, and under those that are based on it
    "lexicon-1998": {
        "arrival": 0.05,
        "duration": 20,
        "random_duration": True,
        "visibility": 1.0,
        "stay_action": True,
    },
}
limits = {
    "width": (1, 255),
    "arrival": (0, 1),
    "duration": (1, 100_000_000),
    "visibility": (0, 1),
    "predators": (2, 7),
}
shares = {
    "right_share": ("blind_onsets_right", "blind_onsets"),  # Share right at blind onsets
    "safe_share": ("blind_onsets_safe", "blind_onsets"),  # Share safe at blind onsets
    "arrival_safe_share": (
        "blind_arrivals_safe",
        "blind_arrivals",
    ),  # Share safe at unseen arrivals
}


class World:
    predator: int = 0  # its type, or 0 for none
    predator_place: float = math.nan  # where on the ring it arrived
    _onset: bool = False
    _arrival_step: int = 0


class Agent:
    _x: int = 0
    _y: int = 0
    _missed_step: int = -1  # of the last arrival that it did not see
    _doubled_reward: int = 0


def get_spaces(width, predators, stay_action, memory):
    names = ["no predator", *(f"predator {index}" for index in range(1, predators + 1))]
    return {
        "sensors": {"S1": width, "S2": predators, "S3": predators + 1, "S4": 3 if memory else 0},
        "actions": {"A1": 3, "A2": predators + stay_action},
        "rewards": [0, 0.5, 1],
        "meanings": {name: {"S3": index} for index, name in enumerate(names)},
        "ring": width,
    }


def update_world(world, random, step, arrival, duration, random_duration, predators, width):
    changes = random.binomialvariate(1, 1 / duration if world.predator else arrival) == 1
    world._onset = changes and not world.predator
    if world._onset:
        world.predator = 1 + random.randrange(predators)
        world.predator_place = random.random() * width
        world._arrival_step = step
    elif changes if random_duration else step - world._arrival_step >= duration:
        world.predator = 0
        world.predator_place = math.nan


def init_agent(agent, random, width, predators):
    agent._x = random.randrange(width)
    agent._y = random.randrange(predators)


def read_sensors(world, agent, step, visibility, width):
    """An agent that is too far away when a predator arrives never sees that predator."""
    if world._onset:
        distance, radius = abs(agent._x + 0.5 - world.predator_place), visibility * width * 0.5
        if visibility < 1 and distance > radius and width - distance > radius:
            agent._missed_step = step
    seen_predator = 0 if agent._missed_step == world._arrival_step else world.predator
    return agent._x, agent._y, seen_predator, agent._doubled_reward


def apply_action(world, agent, A1, A2, width, stay_action):
    x = agent._x + (A1 - 1)
    agent._x = width - 1 if x < 0 else 0 if x == width else x
    if stay_action:
        agent._y = A2 - 1 if A2 else agent._y
        agent._doubled_reward = 2 if world.predator == A2 else 0 if world.predator else 1
    else:
        agent._y = A2
        agent._doubled_reward = 2 if world.predator in (0, A2 + 1) else 0
    return agent._doubled_reward * 0.5


def get_meaning(world):
    return world.predator


def get_position(agent):
    return agent._x


def count_blind_onsets(world, agent, trusted):
    """Blind onsets: agents that missed a predator's arrival and trusted"""
    return count_blind_arrivals(world, agent) and trusted


def count_blind_onsets_right(world, agent, trusted, guessed_meaning):
    """Right guesses: blind onsets where the predator was guessed exactly"""
    return count_blind_onsets(world, agent, trusted) and guessed_meaning == world.predator


def count_blind_onsets_safe(world, agent, trusted, reward):
    """Safe blind onsets: blind onsets with reward 1"""
    return count_blind_onsets(world, agent, trusted) and reward == 1


def count_blind_arrivals(world, agent):
    """Blind arrivals: agents that missed a predator's arrival, trusting or not"""
    return world._onset and agent._missed_step == world._arrival_step


def count_blind_arrivals_safe(world, agent, reward):
    """Safe blind arrivals: blind arrivals with reward 1"""
    return count_blind_arrivals(world, agent) and reward == 1
