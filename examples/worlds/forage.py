"""The group forages at a plant for `duration` steps. The best action depends on three sensors.

Ripe roots must be dug up, and ripe berries picked, or smoked if they have wasps. At an unripe plant
it is best to rest. An agent that overlooks the plant reads 0 on every sensor.

Run it with split_distance=0.2. With the presets' 0.4, most trees stop growing too early.
"""

parameters = {
    "duration": 10,  # steps at each plant
    "ripeness": 0.7,  # probability that a plant is ripe
    "visibility": 0.9,  # probability that an agent sees the plant
}
limits = {"duration": (1, 100_000_000), "ripeness": (0, 1), "visibility": (0, 1)}

REST, DIG, PICK, SMOKE = 0, 1, 2, 3


class World:
    is_ripe: bool = False
    has_berries: bool = False
    has_wasps: bool = False
    _onset: bool = False


class Agent:
    sees: bool = True


def get_spaces():
    return {
        "sensors": {"ripe": 2, "berries": 2, "wasps": 2},
        "actions": {"work": 4},
        "rewards": [0, 1],
        "meanings": {
            "unripe": {"ripe": 0},
            "roots": {"ripe": 1, "berries": 0},
            "berries": {"ripe": 1, "berries": 1, "wasps": 0},
            "wasps": {"ripe": 1, "berries": 1, "wasps": 1},
        },
    }


def update_world(world, random, step, duration, ripeness):
    world._onset = step % duration == 0
    if world._onset:
        world.is_ripe = random.random() < ripeness
        world.has_berries = random.randrange(3) > 0
        world.has_wasps = random.randrange(2) == 1


def read_sensors(world, agent, random, visibility):
    if world._onset:
        agent.sees = random.random() < visibility
    if not agent.sees:
        return 0, 0, 0
    return world.is_ripe, world.has_berries, world.has_wasps


def get_meaning(world):
    """Each meaning has the index of its best action."""
    if not world.is_ripe:
        return REST
    if not world.has_berries:
        return DIG
    return SMOKE if world.has_wasps else PICK


def apply_action(world, work):
    return 1 if work == get_meaning(world) else 0
