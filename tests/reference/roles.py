"""Roles as docs/roles.md states them. `values` are the parameters in effect in one step."""

import math
from fractions import Fraction


def list_roles(names):
    """Return in alphabetical order the roles that the parameter `names` mention."""
    return sorted({name.partition(".")[0] for name in names if "." in name})


def assign_roles(values, labels=None):
    """Return each agent's role. `labels` are the agents' names in a network."""
    agent_count, roles = values["agents"], ["others"] * values["agents"]
    labels = list(labels or map(str, range(agent_count)))
    for role in list_roles(values):
        for label in filter(None, values.get(f"{role}.agents", "").split(",")):
            roles[labels.index(label)] = role
    for role in list_roles(values):
        share = Fraction(str(values.get(f"{role}.share", 0)))
        for _ in range(
            values.get(f"{role}.count", math.floor(share * agent_count + Fraction(1, 2)))
        ):
            if "others" in roles:  # shares that sum to 1 may be rounded to more
                roles[roles.index("others")] = role
    return roles


def get_role_values(values, role):
    """Return by plain name the role's own values, and everyone's where it has none."""
    shared = {name: value for name, value in values.items() if "." not in name}
    own = {name: values.get(f"{role}.{name}", value) for name, value in shared.items()}
    return own | {"agents": values["agents"]}  # ROLE.agents is a list of members
