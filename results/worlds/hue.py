"""The hue example, with switches for what a blind agent senses, and counts of its turns."""

parameters = {
    "bands": 4,
    "hues": 32,
    "duration": 10,
    "visibility": 0.9,
    "senses_blindness": True,  # whether the sensor `sees` exists
    "random_illusion": False,  # whether a blind agent reads a random hue instead of hue 0
}
shares = {
    "blind_right_share": ("blind_turns_right", "blind_turns"),  # Share right while blind
    "seeing_right_share": ("seeing_turns_right", "seeing_turns"),  # Share right while seeing
}


class World:
    hue: int = 0
    onset: bool = False


class Agent:
    sees: bool = True
    illusion: int = 0


def get_spaces(bands, hues, senses_blindness):
    centres = [(2 * band + 1) * hues // (2 * bands) for band in range(bands)]
    flag = {"sees": 1} if senses_blindness else {}
    return {
        "sensors": {"sees": 2 if senses_blindness else 0, "hue": hues},
        "actions": {"choice": bands},
        "rewards": [0, 1],
        "meanings": {f"hue {centre}": flag | {"hue": centre} for centre in centres},
    }


def update_world(world, random, step, duration, hues):
    world.onset = step % duration == 0
    if world.onset:
        world.hue = random.randrange(hues)


def read_sensors(world, agent, random, visibility, hues, random_illusion):
    if world.onset:
        agent.sees = random.random() < visibility
        agent.illusion = random.randrange(hues) if random_illusion else 0
    return agent.sees, world.hue if agent.sees else agent.illusion


def get_meaning(world, bands, hues):
    return world.hue * bands // hues


def apply_action(world, choice, bands, hues):
    return 1 if choice == get_meaning(world, bands, hues) else 0


def count_blind_turns(agent):
    return not agent.sees


def count_blind_turns_right(agent, reward):
    return not agent.sees and reward == 1


def count_seeing_turns(agent):
    return agent.sees


def count_seeing_turns_right(agent, reward):
    return agent.sees and reward == 1
