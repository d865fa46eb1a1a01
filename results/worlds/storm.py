"""The storm example, with a switch for sensing blindness, and counts of blind turns.

Blindness is drawn when a storm ends and lasts until the next one ends, so it predicts no rain.
"""

parameters = {
    "lightning": 0.1,
    "duration": 10,
    "visibility": 0.9,
    "senses_blindness": False,  # whether the sensor `sees` exists
}
shares = {
    "blind_right_share": ("blind_turns_right", "blind_turns"),  # Share right while blind
    "seeing_right_share": ("seeing_turns_right", "seeing_turns"),  # Share right while seeing
}


class World:
    flash: bool = False
    storm_ends: bool = False
    wet_steps: int = 0


class Agent:
    sees: bool = True


def get_spaces(senses_blindness):
    flag = {"sees": 1} if senses_blindness else {}
    return {
        "sensors": {"flash_now": 2, "saw_flash": 2, "sees": 2 if senses_blindness else 0},
        "actions": {"shelter": 2},
        "rewards": [0, 0.5, 1],
        "meanings": {
            "calm": flag | {"flash_now": 0, "saw_flash": 0},
            "storm": flag | {"flash_now": 0, "saw_flash": 1},
        },
    }


def update_world(world, random, lightning, duration):
    world.storm_ends = world.wet_steps == 1
    world.flash = world.wet_steps == 0 and random.random() < lightning
    world.wet_steps = duration + 1 if world.flash else max(world.wet_steps - 1, 0)


def read_sensors(world, agent, random, visibility):
    if world.storm_ends:
        agent.sees = random.random() < visibility
    return world.flash and agent.sees, world.wet_steps > 0 and agent.sees, agent.sees


def get_meaning(world):
    return 1 if world.wet_steps else 0


def apply_action(world, shelter):
    if world.wet_steps:
        return 1 if shelter else 0
    return 0.5 if shelter else 1


def count_blind_turns(agent):
    return not agent.sees


def count_blind_turns_right(agent, reward):
    return not agent.sees and reward == 1


def count_seeing_turns(agent):
    return agent.sees


def count_seeing_turns_right(agent, reward):
    return agent.sees and reward == 1
