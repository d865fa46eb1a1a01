"""Random numbers: two streams per run, and the hash that gives the agents their draws."""

from numpy import float32 as f32

# Purposes of a draw. A world's functions use 5, 6, and 16 and up.
SPEECH, INVENTION, TRUST, ACTION, DEATH = range(5)
GARBLING, MISHEARD_WORD, CONTACT, THIRD_ACTION = range(7, 11)


def splitmix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


class Stream:
    """xoshiro128+"""

    def __init__(self, seed, index):
        counters = (splitmix(seed) + 0x9E3779B97F4A7C15 * (2 * index + i) for i in (1, 2))
        first, second = (splitmix(counter % 2**64) for counter in counters)
        self.state = first % 2**32, first >> 32, second % 2**32, second >> 32

    def draw(self):
        a, b, c, d = self.state
        bits = (a + d) % 2**32
        c, d = c ^ a, d ^ b
        self.state = a ^ d, b ^ c, c ^ (b << 9) % 2**32, (d << 11) % 2**32 | d >> 21
        return bits


class CounterRng:
    """The agents' random numbers: one draw per step, hashed with a key and a purpose."""

    def __init__(self, stream):
        self.step_seed = stream.draw()

    def __call__(self, key, purpose, key_count=2**20):
        bits = (self.step_seed + (purpose * key_count + key) * 0x9E3779B9) % 2**32
        bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
        bits = (bits ^ bits >> 15) * 0x846CA68B % 2**32
        return bits ^ bits >> 16


def sample_uniform(bits):
    return f32((bits >> 8) / 2**24)


def sample_int(bits, limit):
    return (bits >> 8) * limit >> 24


def sample_bernoulli(bits, probability):
    return f32((bits >> 1 | 1) / 2**31) <= probability
