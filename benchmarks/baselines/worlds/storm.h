/* examples/worlds/storm.py, for its default spaces. */
enum { N_SENSORS = 2, N_ACTIONS = 1, N_LEVELS = 3, N_MEANINGS = 2, MAX_LEAVES = 2 };
static const int MEANINGS[N_MEANINGS][N_SENSORS] = {{0, 0}, {0, 1}};

typedef struct { float lightning, duration, visibility, memory; } WorldParams;
typedef struct { int flash, wet_steps; } World;
#include "visibility.h"

static inline void get_sizes(const WorldParams *p, int *sensors, int *actions) {
    sensors[0] = sensors[1] = actions[0] = 2;
}

static inline int update_world(World *w, int step, const WorldParams *p, uint64_t *rng) {
    w->flash = !w->wet_steps && sample_uniform(rng) < p->lightning;
    w->wet_steps = w->flash ? (int)p->duration + 1 : w->wet_steps - (w->wet_steps > 0);
    return w->flash;
}

static inline void read_sensors(const World *w, const AgentState *a, int *sensors) {
    sensors[0] = a->sees & w->flash, sensors[1] = a->sees & (w->wet_steps > 0);
}

static inline int apply_action(const World *w, AgentState *a, const int *actions, const WorldParams *p) {
    return w->wet_steps ? 2 * actions[0] : 2 - actions[0];
}
