/* examples/worlds/forage.py. */
enum { N_SENSORS = 3, N_ACTIONS = 1, N_LEVELS = 2, N_MEANINGS = 4, MAX_LEAVES = 4 };
static const int MEANINGS[N_MEANINGS][N_SENSORS] = {{0, ANY, ANY}, {1, 0, ANY}, {1, 1, 0}, {1, 1, 1}};

typedef struct { float duration, ripeness, visibility; } WorldParams;
typedef struct { int is_ripe, has_berries, has_wasps, best_action, next_onset; } World;
#include "visibility.h"

static inline void get_sizes(const WorldParams *p, int *sensors, int *actions) {
    sensors[0] = sensors[1] = sensors[2] = 2, actions[0] = 4;
}

static inline int update_world(World *w, int step, const WorldParams *p, uint64_t *rng) {
    if (step < w->next_onset) return 0;
    w->next_onset += (int)p->duration;
    w->is_ripe = sample_uniform(rng) < p->ripeness;
    w->has_berries = sample_int(rng, 3) > 0, w->has_wasps = sample_int(rng, 2);
    w->best_action = !w->is_ripe ? 0 : !w->has_berries ? 1 : 2 + w->has_wasps;
    return 1;
}

static inline void read_sensors(const World *w, const AgentState *a, int *sensors) {
    sensors[0] = a->sees & w->is_ripe, sensors[1] = a->sees & w->has_berries, sensors[2] = a->sees & w->has_wasps;
}

static inline int apply_action(const World *w, AgentState *a, const int *actions, const WorldParams *p) {
    return actions[0] == w->best_action;
}
