/* examples/worlds/alarm.py, for speech_cost=0. */
enum { N_SENSORS = 1, N_ACTIONS = 1, N_LEVELS = 2, N_MEANINGS = 4, MAX_LEAVES = 4 };
static const int MEANINGS[N_MEANINGS][N_SENSORS] = {{0}, {1}, {2}, {3}};

typedef struct { float speech_cost, arrival, duration, visibility; } WorldParams;
typedef struct { int predator, remaining_steps; } World;
#include "visibility.h"

static inline void get_sizes(const WorldParams *p, int *sensors, int *actions) {
    sensors[0] = actions[0] = 4;
}

static inline int update_world(World *w, int step, const WorldParams *p, uint64_t *rng) {
    int onset = !w->predator && sample_uniform(rng) < p->arrival;
    w->remaining_steps = onset ? (int)p->duration : w->remaining_steps - (w->remaining_steps > 0);
    w->predator = onset ? 1 + sample_int(rng, 3) : w->remaining_steps ? w->predator : 0;
    return onset;
}

static inline void read_sensors(const World *w, const AgentState *a, int *sensors) {
    sensors[0] = a->sees ? w->predator : 0;
}

static inline int apply_action(const World *w, AgentState *a, const int *actions, const WorldParams *p) {
    return actions[0] == w->predator;
}
