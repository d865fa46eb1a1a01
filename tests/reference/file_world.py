"""Any world of docs/worlds.md: the functions of its file, called in CPython."""

import ast
import copy
import inspect
from functools import cache
from types import SimpleNamespace

from reference.float32_interpreter import FLOAT32_NAMES, Float32, Float32Transformer, to_python
from reference.rng import sample_bernoulli, sample_int, sample_uniform
from reference.spaces import Spaces

BIRTH_PURPOSES = 5, 6  # of the first two call sites of `init_agent`
FIRST_PURPOSE, PURPOSES_PER_FUNCTION = 16, 64


class CallSiteRandom:
    """The argument `random`. `get_bits(index)` returns the draw of the call site `index`."""

    get_bits, site_index = None, 0

    def _call_at_offset(self, offset, function, /, *arguments, **keywords):
        self.site_index += offset
        result = function(*arguments, **keywords)
        self.site_index -= offset
        return result

    def random(self):
        return Float32(sample_uniform(self.get_bits(self.site_index)))

    def uniform(self, low, high):
        return low + (high - low) * self.random()

    def choice(self, items):
        return items[sample_int(self.get_bits(self.site_index), len(items))]

    def randrange(self, *bounds):
        return self.choice(range(*bounds))

    def randint(self, low, high):
        return self.randrange(low, high + 1)

    def binomialvariate(self, trial_count, probability):
        if not 0 <= probability <= 1:
            raise ValueError(f"the probability {probability} is outside 0 to 1")
        return int(sample_bernoulli(self.get_bits(self.site_index), probability))


@cache
def _compile_world(text):
    """Return the code, in which each call passes its first site's offset, and the site counts."""
    module = ast.parse(text)
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}

    @cache
    def number_sites(name):
        calls, total = [n for n in ast.walk(functions[name]) if isinstance(n, ast.Call)], 0
        for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
            is_helper = getattr(call.func, "id", None) in functions
            is_draw = hasattr(CallSiteRandom, getattr(call.func, "attr", ""))
            if count := number_sites(call.func.id) if is_helper else is_draw:
                call.args[:0] = ast.Constant(total), call.func
                call.func, total = ast.Name("_call_at_offset", ast.Load()), total + count
        return total

    site_counts = {name: number_sites(name) for name in functions}
    module = ast.fix_missing_locations(Float32Transformer().visit(module))
    return compile(module, "<world>", "exec"), site_counts


def _create_state(definition):
    """Return an object with the fields of a class. An assignment converts to the field's type."""
    types = inspect.get_annotations(definition)

    class State(SimpleNamespace):
        def __setattr__(self, name, value):
            super().__setattr__(name, types[name](value))

    return State(**{name: convert(getattr(definition, name)) for name, convert in types.items()})


_get_argument_names = cache(lambda function: list(inspect.signature(function).parameters))


class FileWorld:
    def __init__(self, parameters, agent_parameters, text):
        self.agent_parameters = agent_parameters  # by id
        self.parameters, self._random, self._names = parameters, CallSiteRandom(), {}
        exec(text, self._names)  # `get_spaces` is ordinary Python
        names = _get_argument_names(get_spaces := self._names["get_spaces"])
        self._spaces = get_spaces(**{name: getattr(parameters, name) for name in names})
        self.spaces = Spaces(**self._spaces)

        code, self._site_counts = _compile_world(text)
        self._names = FLOAT32_NAMES | {
            "__name__": "world",
            "_call_at_offset": self._random._call_at_offset,
        }
        exec(code, self._names)
        self._counters = [name for name in self._site_counts if name.startswith("count_")]
        self.state = _create_state(self._names.get("World", object))

    def _call(self, name, parameters, /, **inputs):
        if name not in self._names:
            return 0
        offered = vars(parameters) | {"world": self.state, "random": self._random} | inputs
        function, self._random.site_index = self._names[name], 0
        return function(**{n: to_python(offered[n]) for n in _get_argument_names(function)})

    def _call_for_agent(self, name, agent_id, rng, **inputs):
        position = ["init_agent", "read_sensors", "apply_action", *self._counters].index(name)
        first = FIRST_PURPOSE + PURPOSES_PER_FUNCTION * position
        purposes = list(range(first, first + PURPOSES_PER_FUNCTION))
        if name == "init_agent":
            purposes[:2] = BIRTH_PURPOSES
        self._random.get_bits = lambda index: rng(agent_id, purposes[index])
        return self._call(name, self.agent_parameters[agent_id], **inputs)

    def update(self, step, stream):
        draws = [stream.draw() for _ in range(self._site_counts["update_world"])]
        self._random.get_bits = draws.__getitem__
        self._call("update_world", self.parameters, step=step)

    def init_agent(self, agent_id, rng):
        state = _create_state(self._names.get("Agent", object))
        self._call_for_agent("init_agent", agent_id, rng, agent=state)
        return state

    def _read_enabled_sensors(self, agent_id, state, step, rng):
        values = self._call_for_agent("read_sensors", agent_id, rng, agent=state, step=step)
        values = values if isinstance(values, tuple | list) else [values]
        pairs = zip(values, self._spaces["sensors"].values(), strict=True)
        return tuple(int(value) for value, size in pairs if size)

    def read_sensors(self, agent, step, rng):
        return self._read_enabled_sensors(agent.id, agent.state, step, rng)

    def peek_sensors(self, agent, step, rng):
        try:
            values = self._read_enabled_sensors(agent.id, copy.copy(agent.state), step, rng)
        except ArithmeticError, IndexError, ValueError:
            return (0,) * len(self.spaces.sensor_box)
        return [v if v in r else 0 for v, r in zip(values, self.spaces.sensor_box, strict=True)]

    def _call_with_actions(self, name, agent, rng, **inputs):
        actions = dict(zip(self.spaces.action_names, agent.action, strict=True))
        return self._call_for_agent(name, agent.id, rng, agent=agent.state, **actions, **inputs)

    def apply_action(self, agent, step, rng, spoke):
        return self._call_with_actions("apply_action", agent, rng, step=step, spoke=spoke)

    def count_events(self, agent, step, rng, spoke):
        inputs = {"step": step, "spoke": spoke, "reward": agent.reward, "trusted": agent.trusts}
        inputs["guessed_meaning"] = agent.get_guessed_meaning()
        return {
            name.removeprefix("count_"): self._call_with_actions(name, agent, rng, **inputs)
            for name in self._counters
        }

    def get_meaning(self):
        return self._call("get_meaning", self.parameters)

    def get_position(self, agent):
        return self._call("get_position", agent.parameters, agent=agent.state)

    def get_traced_fields(self, agent):
        fields = vars(self.state) | vars(agent.state)
        return {name: value for name, value in fields.items() if not name.startswith("_")}
