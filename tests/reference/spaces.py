"""A world's spaces, in the form that the agents use."""

from itertools import pairwise

from numpy import float32 as f32


class Spaces:
    """Takes the result of `get_spaces`. Disabled sensors are left out."""

    def __init__(self, sensors, actions, rewards, meanings, ring=1):
        self.sensor_names = [name for name, size in sensors.items() if size]
        self.sensor_box = tuple(range(sensors[name]) for name in self.sensor_names)
        self.action_names, self.action_box = list(actions), tuple(map(range, actions.values()))
        self.reward_levels = sorted({float(f32(level)) for level in rewards})
        self.meanings = [
            {self.sensor_names.index(name): value for name, value in values.items()}
            for values in meanings.values()
        ]
        self.ring = f32(ring)

    def find_level(self, reward):
        """Return the nearest reward level. The midpoint of two belongs to the lower."""
        levels = self.reward_levels
        return levels[sum(reward > f32((low + high) / 2) for low, high in pairwise(levels))]

    def compute_mean_reward(self, counts):
        total = 0.0
        for level in self.reward_levels:  # `sum` would compensate the rounding errors
            total += counts[level] * level
        return f32(total / counts.total())

    def is_out_of_range(self, position, other, share):
        """Return whether `other` is outside the `share` of the ring around `position`."""
        distance = abs(f32(position) - f32(other))
        return bool(min(distance, self.ring - distance) > share * self.ring / 2)
