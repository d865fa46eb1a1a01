"""One step of the model, after Figure 2 of de Jong (1999). Start reading here.

`run` and `agent` are handles to records (structures/layout.py lists their fields). Every field is a
vector, because each function processes several runs or agents at once; simd/ explains `where` and
masks. A tile is a few agents that go through one phase together. Their order has no effect.
Phases are short so that a core can overlap the instructions of several agents.
"""

from fastlex.kernels import rng
from fastlex.kernels.model.channel import listen
from fastlex.kernels.model.exploration import select_and_apply_action, update_leaf_value
from fastlex.kernels.model.inference import interpret_words, update_word_frequencies
from fastlex.kernels.model.information import count_utterances
from fastlex.kernels.model.learning import learn_from_feedback, learn_from_use
from fastlex.kernels.model.measures import count_turn
from fastlex.kernels.model.perception import perceive_situation
from fastlex.kernels.model.population import replace_agents
from fastlex.kernels.model.speech import speak
from fastlex.kernels.model.splitting import split_due_leaves
from fastlex.kernels.simd import jit_inline
from fastlex.kernels.structures.lane_mapping import get_hearer_tiles, get_speaker_tiles
from fastlex.kernels.structures.layout import AGENT_STREAM, Run
from fastlex.kernels.worlds import calls as world


@jit_inline
def run_step(run: Run, step: int) -> None:
    run.step_seed = rng.advance_stream(run.stream[AGENT_STREAM])
    replace_agents(run, step)
    world.update_world(run, step)

    # Every agent finds its situation from its sensors, and says a word for it.
    for speakers in get_speaker_tiles(run):
        for agent in speakers:
            perceive_situation(run, agent, step)
        for agent in speakers:
            speak(run, agent, step)

    for hearers in get_hearer_tiles(run):
        # It guesses the situation from the words, and trusts either that guess or its sensors.
        listen(run, hearers)
        update_word_frequencies(run, hearers)
        for agent in hearers:
            interpret_words(run, agent)

        # It acts in the situation that it assumes, and gets a reward.
        for agent in hearers:
            select_and_apply_action(run, agent, step)
        for agent in hearers:
            update_leaf_value(run, agent, step)
            count_turn(run, agent)

        # It adapts its associations, and then its tree.
        learn_from_use(run, hearers)
        for agent in hearers:
            learn_from_feedback(run, agent)
        split_due_leaves(run, step)

    count_utterances(run)
