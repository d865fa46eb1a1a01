/* docs/model.md in plain scalar C, one run at a time: the baseline for speed and statistics.
 *
 * The macro WORLD names a header in worlds/. Its WorldParams lists the world file's parameters in
 * order, update_world returns whether the step is an onset, and apply_action returns the index of
 * the reward level. The levels are evenly spaced from 0 to 1.
 */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef WORDS
#define WORDS 16
#endif

static inline uint32_t next_random(uint64_t *rng) {
    uint64_t z = *rng += 0x9E3779B97F4A7C15ULL;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    return (z ^ z >> 27) * 0x94D049BB133111EBULL >> 32;
}
static inline float sample_uniform(uint64_t *rng) { return (next_random(rng) >> 8) * (1.f / (1 << 24)); }
static inline int sample_int(uint64_t *rng, int n) { return (uint64_t)next_random(rng) * n >> 32; }

enum { ANY = -1 }; /* in MEANINGS, a sensor that keeps its present value */
#include WORLD

enum { MAX_SITUATIONS = 32, MAX_AGENTS = 256, N_DIMS = N_SENSORS + N_ACTIONS, N_CELLS = 1 << N_DIMS };
enum { SUCCESS, SIGNAL_USE, COHERENCE, SPECIFICITY, FIRST_COUNT, SITUATIONS = FIRST_COUNT + N_COUNTS,
       IDEAL_TREES, N_MEASURES };
static const float LEVEL_SPACING = 1.f / (N_LEVELS - 1);

/* Field order matches scalar_c.py. Every field is a float so that one array fills it. */
typedef struct {
    WorldParams world;
    float agents, value_rate, error_bonus, recency_bonus, split_distance, split_score;
    float silent_steps, delay, sharpness, invention, use_weight, use_rate, feedback_rate;
    float inhibition, forget_below, situation_rate, word_rate, sensor_prior;
    float single_strength, feedback_all, guess_tolerance, error_rate, proportional_feedback, count_words;
} Params;

typedef struct { int lo[N_ACTIONS], hi[N_ACTIONS], last; float value, error; uint32_t n, next_test; } Leaf;
typedef struct {
    float use[WORDS], success[WORDS], frequency;
    int lo[N_SENSORS], hi[N_SENSORS], n_leaves;
    Leaf leaves[MAX_LEAVES];
} Situation;
typedef struct { int dim, cut, child; } Node; /* dim < 0: child is a situation */
typedef uint32_t Counts[N_CELLS][N_LEVELS];   /* [half of each dimension][reward level] */
typedef struct {
    AgentState state;
    int n_situations, n_nodes;
    float mean_error;
    Node nodes[2 * MAX_SITUATIONS];
    Situation situations[MAX_SITUATIONS];
    Counts counts[MAX_SITUATIONS][MAX_LEAVES];
} Agent;

static inline int get_midpoint(int lo, int hi) { return (lo + hi + 1) / 2; }
static inline float maximum(float a, float b) { return a > b ? a : b; }

static inline int find_node(const Agent *a, const int *sensors) {
    int n = 0;
    while (a->nodes[n].dim >= 0)
        n = a->nodes[n].child + (sensors[a->nodes[n].dim] >= a->nodes[n].cut);
    return n;
}

static inline float get_strength(const Situation *s, int w, const Params *p) {
    return p->use_weight * s->use[w] + (1 - p->use_weight) * s->success[w];
}

/* Kolmogorov-Smirnov score between the halves of dim, over the cells with (cell & mask) == expected. */
static float compute_ks_score(Counts counts, int dim, int mask, int expected, const Params *p) {
    float h[2][N_LEVELS] = {{0}}, d = 0;
    for (int c = 0; c < N_CELLS; c++)
        if ((c & mask) == expected)
            for (int r = 0; r < N_LEVELS; r++) h[c >> dim & 1][r] += counts[c][r];
    for (int r = 1; r < N_LEVELS; r++) h[0][r] += h[0][r - 1], h[1][r] += h[1][r - 1];
    float n = h[0][N_LEVELS - 1], m = h[1][N_LEVELS - 1];
    if (n == 0 || m == 0) return 0;
    for (int r = 0; r < N_LEVELS - 1; r++) d = maximum(d, fabsf(h[0][r] / n - h[1][r] / m));
    float score = d * sqrtf(n * m / (n + m));
    return d >= p->split_distance && score >= p->split_score ? score : 0;
}

static void clear_counts(Agent *a, int s, int l) {
    memset(a->counts[s][l], 0, sizeof(Counts));
    a->situations[s].leaves[l].n = 0;
    a->situations[s].leaves[l].next_test = 16;
}

static void try_split_leaf(Agent *a, int node, int l, const Params *p) {
    int si = a->nodes[node].child, dim = -1;
    Situation *s = a->situations + si;
    float best = 0;
    for (int d = a->n_situations < MAX_SITUATIONS ? 0 : N_SENSORS; d < N_DIMS; d++) {
        float score = compute_ks_score(a->counts[si][l], d, 0, 0, p);
        for (int bit = 1 << N_SENSORS; d < N_SENSORS && bit < N_CELLS; bit *= 2)
            for (int expected = 0; expected <= bit; expected += bit)
                score = maximum(score, compute_ks_score(a->counts[si][l], d, bit, expected, p));
        if (score > best) best = score, dim = d;
    }
    if (dim >= N_SENSORS) {
        float sum[2] = {0}, n[2] = {0};
        for (int c = 0; c < N_CELLS; c++)
            for (int r = 0; r < N_LEVELS; r++) {
                sum[c >> dim & 1] += LEVEL_SPACING * r * a->counts[si][l][c][r];
                n[c >> dim & 1] += a->counts[si][l][c][r];
            }
        clear_counts(a, si, l);
        Leaf *low = s->leaves + l, *high = s->leaves + s->n_leaves++;
        *high = *low;
        int action = dim - N_SENSORS;
        low->hi[action] = high->lo[action] = get_midpoint(low->lo[action], low->hi[action]);
        low->value = sum[0] / n[0];
        high->value = sum[1] / n[1];
    } else if (dim >= 0) {
        for (int k = 0; k < s->n_leaves; k++) clear_counts(a, si, k);
        memset(s->use, 0, sizeof s->use);
        memset(s->success, 0, sizeof s->success);
        s->frequency /= 2;
        Situation *high = a->situations + a->n_situations;
        *high = *s;
        int cut = s->hi[dim] = high->lo[dim] = get_midpoint(s->lo[dim], s->hi[dim]);
        a->nodes[node] = (Node){dim, cut, a->n_nodes};
        a->nodes[a->n_nodes++] = (Node){-1, 0, si};
        a->nodes[a->n_nodes++] = (Node){-1, 0, a->n_situations++};
    }
}

static inline int choose_word(const Situation *s, const Params *p, uint64_t *rng) {
    float weight[WORDS], total = 0;
    for (int w = 0; w < WORDS; w++) weight[w] = get_strength(s, w, p);
    for (int k = 1; k < p->sharpness; k++)
        for (int w = 0; w < WORDS; w++) weight[w] *= get_strength(s, w, p);
    for (int w = 0; w < WORDS; w++) weight[w] = total += weight[w];
    float u = sample_uniform(rng) * (total + p->invention);
    int word = 0;
    for (int w = 0; w < WORDS; w++) word += weight[w] <= u;
    return word < WORDS ? word : sample_int(rng, WORDS);
}

static inline void apply_feedback(Agent *a, int guess, int word, int right, float rate, const Params *p) {
    for (int k = 0; k < a->n_situations; k++) {
        float *score = (p->single_strength ? a->situations[k].use : a->situations[k].success) + word;
        if (k != guess && !right && !p->single_strength) continue;
        float step = k == guess ? rate : rate * p->inhibition, target = (k == guess) == right;
        *score += step * (target - *score) * (p->proportional_feedback && p->single_strength && target ? *score : 1);
        if (*score < 1e-9f) *score = 0;
    }
}

static int contains_meaning(const Situation *s, int meaning) {
    for (int d = 0; d < N_SENSORS; d++) {
        int value = MEANINGS[meaning][d];
        if (value != ANY && (value < s->lo[d] || value >= s->hi[d])) return 0;
    }
    return 1;
}

static void record_measures(const World *world, const Agent *agents, int n, const Params *p, double *out) {
    int preferred[MAX_AGENTS][N_MEANINGS];
    for (int i = 0; i < n; i++) {
        const Agent *a = agents + i;
        int ambiguous_pairs = 0, ideal = a->n_situations == N_MEANINGS;
        for (int k = 0; k < N_MEANINGS; k++) {
            int sensors[N_SENSORS];
            read_sensors(world, &a->state, sensors);
            for (int d = 0; d < N_SENSORS; d++)
                if (MEANINGS[k][d] != ANY) sensors[d] = MEANINGS[k][d];
            const Situation *s = a->situations + a->nodes[find_node(a, sensors)].child;
            float best = 0;
            preferred[i][k] = -1;
            for (int w = 0; w < WORDS; w++)
                if (get_strength(s, w, p) > best) best = get_strength(s, w, p), preferred[i][k] = w;
            for (int j = 0; j < k; j++)
                ambiguous_pairs += preferred[i][k] < 0 || preferred[i][j] < 0 || preferred[i][k] == preferred[i][j];
            for (int j = 0; j < N_MEANINGS; j++) ideal &= contains_meaning(s, j) == (j == k);
        }
        out[SPECIFICITY] += (1 - ambiguous_pairs / (N_MEANINGS * (N_MEANINGS - 1) / 2.)) / n;
        out[SITUATIONS] += (double)a->n_situations / n;
        out[IDEAL_TREES] += (double)ideal / n;
    }
    for (int k = 0; k < N_MEANINGS; k++) {
        int votes[WORDS] = {0}, max_votes = 0;
        for (int i = 0; i < n; i++)
            if (preferred[i][k] >= 0 && ++votes[preferred[i][k]] > max_votes) max_votes++;
        out[COHERENCE] += (double)max_votes / N_MEANINGS / n;
    }
}

static void simulate_run(Params params, uint64_t seed, int steps, int bin, double *out) {
    const Params *p = &params;
    const int n = p->agents;
    uint64_t rng = seed;
    uint64_t high = next_random(&rng), low = next_random(&rng);
    rng = high << 32 | low;
    Agent *agents = calloc(n, sizeof(Agent));
    for (Agent *a = agents; a < agents + n; a++) {
        init_agent(&a->state, &p->world, &rng);
        a->n_situations = a->n_nodes = 1, a->nodes[0].dim = -1, a->mean_error = .25f;
        a->situations[0] = (Situation){.frequency = 1, .n_leaves = 1};
        a->situations[0].leaves[0] = (Leaf){.value = .5f, .next_test = 16};
        get_sizes(&p->world, a->situations[0].hi, a->situations[0].leaves[0].hi);
    }
    float word_frequency[WORDS] = {0}, said[WORDS] = {0}, share[WORDS] = {0}, heard[WORDS];
    World world = {0};
    int hearing_count = 0;
    for (int t = 0; t < steps; t++) {
        double *o = out + t / bin * N_MEASURES;
        int onset = update_world(&world, t, &p->world, &rng);
        for (int i = 0; onset && i < n; i++) observe_onset(&world, &agents[i].state, &p->world, &rng);

        int node[MAX_AGENTS], heard_words[WORDS], n_heard = 0;
        float rate = maximum(p->situation_rate, 1.f / (t + 1));
        if (p->delay) memcpy(share, said, sizeof said);
        memset(said, 0, sizeof said);
        for (int i = 0; i < n; i++) {
            Agent *a = agents + i;
            int sensors[N_SENSORS];
            read_sensors(&world, &a->state, sensors);
            node[i] = find_node(a, sensors);
            int perceived = a->nodes[node[i]].child;
            for (int k = 0; k < a->n_situations; k++)
                a->situations[k].frequency += rate * ((k == perceived) - a->situations[k].frequency);
            if (t >= p->silent_steps) said[choose_word(a->situations + perceived, p, &rng)] += 1.f / n;
        }
        if (!p->delay) memcpy(share, said, sizeof said);
        for (int w = 0; w < WORDS; w++) heard[w] = p->count_words ? share[w] : share[w] > 0;
        for (int w = 0; w < WORDS; w++)
            if (heard[w]) heard_words[n_heard++] = w;
        if (n_heard) {
            rate = maximum(p->word_rate, 1.f / ++hearing_count);
            for (int w = 0; w < WORDS; w++) {
                float f = word_frequency[w] + rate * (heard[w] - word_frequency[w]);
                word_frequency[w] = f < 1e-12f ? 0 : f;
            }
        }
        float inverse_frequency[WORDS];
        for (int h = 0; h < n_heard; h++) inverse_frequency[h] = 1 / word_frequency[heard_words[h]];

        int rewards = 0, trusting = 0;
        for (int i = 0; i < n; i++) {
            Agent *a = agents + i;
            int sensors[N_SENSORS], actions[N_ACTIONS];
            read_sensors(&world, &a->state, sensors);
            int perceived = a->nodes[node[i]].child, guess = 0, word = 0;
            float belief = 0;
            for (int k = 0; n_heard && k < a->n_situations; k++) {
                const Situation *s = a->situations + k;
                float prior = s->frequency;
                if (p->sensor_prior) {
                    int matches = 0;
                    for (int d = 0; d < N_SENSORS; d++) matches += (sensors[d] >= s->lo[d]) & (sensors[d] < s->hi[d]);
                    prior *= matches * (1.f / N_SENSORS);
                }
                for (int h = 0; h < n_heard; h++) {
                    float posterior = prior * get_strength(s, heard_words[h], p) * inverse_frequency[h];
                    if (posterior > belief) belief = posterior, guess = k, word = heard_words[h];
                }
            }
            int trusts = belief > sample_uniform(&rng);

            Situation *s = a->situations + (trusts ? guess : perceived);
            int l = 0;
            float best = -1;
            for (int k = 0; k < s->n_leaves; k++) {
                const Leaf *c = s->leaves + k;
                float priority = c->value + p->error_bonus * c->error + p->recency_bonus * (t - c->last);
                if (priority > best) best = priority, l = k;
            }
            Leaf *leaf = s->leaves + l;
            for (int d = 0; d < N_ACTIONS; d++) actions[d] = leaf->lo[d] + sample_int(&rng, leaf->hi[d] - leaf->lo[d]);
            int r = apply_action(&world, &a->state, actions, &p->world);
            float signed_error = LEVEL_SPACING * r - leaf->value, error = fabsf(signed_error);

            if (n_heard && (p->single_strength || !trusts)) {
                Situation *m = a->situations + perceived;
                for (int w = 0; w < WORDS; w++) {
                    float use = m->use[w] + p->use_rate * (heard[w] - m->use[w]);
                    int forget = (use < p->forget_below) & (heard[w] == 0);
                    m->use[w] = forget ? 0 : use;
                    m->success[w] = forget ? 0 : m->success[w];
                }
            }
            if (trusts) {
                int right = p->single_strength ? error <= a->mean_error : error < p->guess_tolerance;
                if (p->feedback_all)
                    for (int h = 0; h < n_heard; h++)
                        apply_feedback(a, guess, heard_words[h], right, p->feedback_rate * share[heard_words[h]], p);
                else
                    apply_feedback(a, guess, word, right, p->feedback_rate, p);
            }
            a->mean_error += p->error_rate * (error - a->mean_error);
            if (a->mean_error < 1e-9f) a->mean_error = 0;
            leaf->value += p->value_rate * signed_error;
            if (leaf->value < 1e-9f) leaf->value = 0;
            leaf->error = error, leaf->last = t;

            rewards += r, trusting += trusts;
#if N_COUNTS
            if (onset && trusts) count_trusted_onset(&world, &a->state, s->lo, s->hi, r, o + FIRST_COUNT);
#endif
            if (!trusts) {
                int cell = 0;
                for (int d = 0; d < N_ACTIONS; d++)
                    cell |= (actions[d] >= get_midpoint(leaf->lo[d], leaf->hi[d])) << (N_SENSORS + d);
                for (int d = 0; d < N_SENSORS; d++) cell |= (sensors[d] >= get_midpoint(s->lo[d], s->hi[d])) << d;
                a->counts[perceived][l][cell][r]++;
                if (++leaf->n == leaf->next_test) {
                    leaf->next_test += leaf->next_test / 4;
                    try_split_leaf(a, node[i], l, p);
                }
            }
        }
        o[SUCCESS] += rewards, o[SIGNAL_USE] += trusting;
        if ((t + 1) % bin == 0) {
            o[SUCCESS] /= (N_LEVELS - 1.) * n * bin, o[SIGNAL_USE] /= (double)n * bin;
            record_measures(&world, agents, n, p, o);
        }
    }
    free(agents);
}

/* out is [runs][steps / bin][N_MEASURES], zeroed; bin divides steps. */
void run_many(const Params *p, uint64_t first_seed, int runs, int steps, int bin, double *out) {
    for (int i = 0; i < runs; i++)
        simulate_run(*p, first_seed + i, steps, bin, out + (size_t)i * (steps / bin) * N_MEASURES);
}
