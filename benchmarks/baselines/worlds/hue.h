/* examples/worlds/hue.py, for its default spaces. */
enum { N_SENSORS = 2, N_ACTIONS = 1, N_LEVELS = 2, N_MEANINGS = 4, MAX_LEAVES = 4, HUES = 32 };
static const int MEANINGS[N_MEANINGS][N_SENSORS] = {{1, 4}, {1, 12}, {1, 20}, {1, 28}};

typedef struct { float bands, hues, duration, visibility; } WorldParams;
typedef struct { int hue, band, next_onset; } World;
#include "visibility.h"

static inline void get_sizes(const WorldParams *p, int *sensors, int *actions) {
    sensors[0] = 2, sensors[1] = HUES, actions[0] = N_MEANINGS;
}

static inline int update_world(World *w, int step, const WorldParams *p, uint64_t *rng) {
    if (step < w->next_onset) return 0;
    w->next_onset += (int)p->duration;
    w->hue = sample_int(rng, HUES), w->band = w->hue * N_MEANINGS / HUES;
    return 1;
}

static inline void read_sensors(const World *w, const AgentState *a, int *sensors) {
    sensors[0] = a->sees, sensors[1] = a->sees ? w->hue : 0;
}

static inline int apply_action(const World *w, AgentState *a, const int *actions, const WorldParams *p) {
    return actions[0] == w->band;
}
