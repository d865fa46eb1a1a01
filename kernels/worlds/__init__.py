"""The environment of the agents: its events, sensors, actions and rewards."""
