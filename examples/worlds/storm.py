"""Lightning starts a storm, from which an agent must shelter.

The storm outlasts the flash, so the useful concept depends on the agent's history. De Jong (1999,
section 2) gives the thunderstorm as an example of such a concept; the numbers are ours.
"""

parameters = {
    "lightning": 0.1,  # probability of a flash in a calm step
    "duration": 10,  # wet steps after the step of the flash
    "visibility": 0.9,  # probability that an agent sees a flash
    "memory": True,  # whether an agent senses that it saw the flash of this storm
}
limits = {"lightning": (0, 1), "duration": (0, 100_000_000), "visibility": (0, 1)}


class World:
    flash: bool = False
    wet_steps: int = 0  # including this step


class Agent:
    _saw_flash: bool = False


def get_spaces(memory):
    storm = {"flash_now": 0, "saw_flash": 1} if memory else {"flash_now": 1}
    return {
        "sensors": {"flash_now": 2, "saw_flash": 2 if memory else 0},
        "actions": {"shelter": 2},
        "rewards": [0, 0.5, 1],
        "meanings": {"calm": dict.fromkeys(storm, 0), "storm": storm},
    }


def update_world(world, random, lightning, duration):
    world.flash = world.wet_steps == 0 and random.random() < lightning
    world.wet_steps = duration + 1 if world.flash else max(world.wet_steps - 1, 0)


def read_sensors(world, agent, random, visibility):
    if world.flash:
        agent._saw_flash = random.random() < visibility
    elif world.wet_steps == 0:
        agent._saw_flash = False
    return world.flash and agent._saw_flash, agent._saw_flash


def get_meaning(world):
    return 1 if world.wet_steps else 0


def apply_action(world, shelter):
    if world.wet_steps:
        return 1 if shelter else 0
    return 0.5 if shelter else 1
