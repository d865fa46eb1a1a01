"""Each type of predator needs its own refuge, and saying a word costs `speech_cost`.

This is the papers' world without a field. An agent that misses a predator's arrival senses nothing
until it leaves. With examples/rules/costly_signals.py, agents can learn to stay silent.
"""

parameters = {
    "speech_cost": 0.0,  # subtracted from the reward in each step in which the agent speaks
    "arrival": 0.1,  # probability that a predator arrives in a calm step
    "duration": 10,  # steps that a predator stays
    "visibility": 0.9,  # probability that an agent sees a predator
}
limits = {
    "speech_cost": (0, 0.45),  # so that each reward stays nearest to its level
    "arrival": (0, 1),
    "duration": (1, 100_000_000),
    "visibility": (0, 1),
}

PREDATOR_COUNT = 3


class World:
    predator: int = 0  # its type, or 0 for none
    _onset: bool = False
    _remaining_steps: int = 0


class Agent:
    sees: bool = True


def get_spaces():
    names = ["no predator", *(f"predator {index + 1}" for index in range(PREDATOR_COUNT))]
    return {
        "sensors": {"seen_predator": PREDATOR_COUNT + 1},
        "actions": {"refuge": PREDATOR_COUNT + 1},  # 0 is to stay out and feed
        "rewards": [0, 1],
        "meanings": {name: {"seen_predator": index} for index, name in enumerate(names)},
    }


def update_world(world, random, arrival, duration):
    world._onset = world.predator == 0 and random.random() < arrival
    world._remaining_steps = duration if world._onset else max(world._remaining_steps - 1, 0)
    if world._onset:
        world.predator = 1 + random.randrange(PREDATOR_COUNT)
    elif world._remaining_steps == 0:
        world.predator = 0


def read_sensors(world, agent, random, visibility):
    if world._onset:
        agent.sees = random.random() < visibility
    return (world.predator if agent.sees else 0,)


def get_meaning(world):
    return world.predator


def apply_action(world, refuge, spoke, speech_cost):
    return (1 if refuge == world.predator else 0) - (speech_cost if spoke else 0)


def count_calls(spoke):
    """Calls: turns in which an agent spoke"""
    return spoke


def count_right_choices(world, refuge):
    """Right choices: turns in which an agent chose the best action, whatever speaking cost"""
    return refuge == world.predator
