"""Who can hear whom: rings, rewired rings and given networks."""

from reference.rng import splitmix


def build_ring(agents, neighbours):
    distances = [sign * distance for distance in range(1, agents) for sign in (1, -1)]
    return [[(a + d) % agents for d in distances[:neighbours]] for a in range(agents)]


def rewire_speakers(hearer, speakers, parameters, seed):
    """Cut links draw in rounds. A candidate is rejected if its speaker is already linked."""
    increment, first = 0x9E3779B97F4A7C15, hearer * len(speakers) + 1
    links = range(first, first + len(speakers))
    keys = [splitmix((splitmix(splitmix(seed)) + increment * link) % 2**64) for link in links]
    cut = [key for key in keys if (key >> 40) / 2**24 < parameters.rewiring]
    kept = {speaker for speaker, key in zip(speakers, keys, strict=True) if key not in cut}
    while cut:
        candidates, cut = [splitmix((key + increment) % 2**64) for key in cut], []
        for key in candidates:
            speaker = (hearer + 1 + key % (parameters.agents - 1)) % parameters.agents
            if speaker in kept:
                cut.append(key)
            kept.add(speaker)
    return kept


def build_speaker_lists(parameters, seed, links):
    """For each agent, the others that it can hear."""
    if links is not None:
        return [
            {speaker for h, speaker in links if h == hearer} for hearer in range(parameters.agents)
        ]
    if not 0 < parameters.neighbours < parameters.agents - 1:
        return [set(range(parameters.agents)) - {hearer} for hearer in range(parameters.agents)]
    return [
        rewire_speakers(a, speakers, parameters, seed)
        for a, speakers in enumerate(build_ring(parameters.agents, parameters.neighbours))
    ]
