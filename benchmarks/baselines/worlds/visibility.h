/* The agent of the example worlds: at each onset it sees the event with probability `visibility`. */
#define N_COUNTS 0

typedef struct { int sees; } AgentState;

static inline void init_agent(AgentState *a, const WorldParams *p, uint64_t *rng) { a->sees = 1; }

static inline void observe_onset(const World *w, AgentState *a, const WorldParams *p, uint64_t *rng) {
    a->sees = sample_uniform(rng) < p->visibility;
}
