/* kernels/worlds/predator.py, for 3 predators and without memory. */
enum { N_SENSORS = 3, N_ACTIONS = 2, N_LEVELS = 3, N_MEANINGS = 4, MAX_LEAVES = 12 };
enum { BLIND_ONSETS, BLIND_ONSETS_RIGHT, BLIND_ONSETS_SAFE };
#define N_COUNTS 3
static const int MEANINGS[N_MEANINGS][N_SENSORS] = {{ANY, ANY, 0}, {ANY, ANY, 1}, {ANY, ANY, 2}, {ANY, ANY, 3}};

typedef struct {
    float width, arrival, duration, random_duration, visibility, stay_action, predators, memory;
} WorldParams;
typedef struct { int predator, remaining_steps; float position; } World;
typedef struct { int x, y, blind; } AgentState;

static inline void get_sizes(const WorldParams *p, int *sensors, int *actions) {
    sensors[0] = p->width, sensors[1] = 3, sensors[2] = 4;
    actions[0] = 3, actions[1] = 3 + p->stay_action;
}

static inline void init_agent(AgentState *a, const WorldParams *p, uint64_t *rng) {
    a->x = sample_int(rng, p->width), a->y = sample_int(rng, 3);
}

static inline int update_world(World *w, int step, const WorldParams *p, uint64_t *rng) {
    if (w->predator) {
        if (p->random_duration ? sample_uniform(rng) * p->duration < 1 : --w->remaining_steps <= 0) w->predator = 0;
        return 0;
    }
    if (sample_uniform(rng) >= p->arrival) return 0;
    w->predator = 1 + sample_int(rng, 3), w->remaining_steps = p->duration;
    w->position = sample_uniform(rng) * p->width;
    return 1;
}

static inline void observe_onset(const World *w, AgentState *a, const WorldParams *p, uint64_t *rng) {
    float distance = fabsf(a->x + .5f - w->position);
    a->blind = fminf(distance, p->width - distance) > p->visibility * p->width / 2;
}

static inline void read_sensors(const World *w, const AgentState *a, int *sensors) {
    sensors[0] = a->x, sensors[1] = a->y, sensors[2] = a->blind ? 0 : w->predator;
}

static inline int apply_action(const World *w, AgentState *a, const int *actions, const WorldParams *p) {
    const int width = p->width;
    a->x += actions[0] - 1;
    a->x += width * ((a->x < 0) - (a->x >= width));
    if (p->stay_action) {
        if (actions[1]) a->y = actions[1] - 1;
        return actions[1] == w->predator ? 2 : !w->predator;
    }
    a->y = actions[1];
    return 2 * (!w->predator || actions[1] == w->predator - 1);
}

/* Called for an agent that trusted at an onset. [lo, hi) are the guessed situation's intervals. */
static inline void count_trusted_onset(const World *w, const AgentState *a, const int *lo, const int *hi, int level, double *counts) {
    if (!a->blind) return;
    counts[BLIND_ONSETS]++;
    counts[BLIND_ONSETS_RIGHT] += lo[2] == w->predator && hi[2] == w->predator + 1;
    counts[BLIND_ONSETS_SAFE] += level == 2;
}
