#include "device/cuda/engine.h"

#include "device/cuda/peers.h"

/* The heuristics list some forty configurations, with those that use no tensor cores last. */
#define MOST_CONFIGS 128

#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

/* These engines round factors or sums, or do other sums than the definition's: the result would
 * depend on the tiling by more than the order of additions. */
#define INEXACT_NOTES \
    (NOTE(DOWN_CONVERT_INPUTS) | NOTE(REDUCED_PRECISION_REDUCTION) | NOTE(FFT) | NOTE(WINOGRAD))

typedef struct candidate {
    cudnnBackendDescriptor_t config, plan;
    int64_t workspace_bytes;
    unsigned notes;
} candidate;

typedef struct search {
    ts_dnn_graph *graph;
    const ts_dnn_wishes *wishes;
    cudnnBackendDescriptor_t operations;
    candidate best;
} search;

/* Forgets a failure that only means "not this problem". A broken installation is still reported. */
static void forgive_refusal(ts_dnn_graph *graph)
{
    int category = (int)CUDNN_STATUS_CATEGORY(graph->result);
    if (category == CUDNN_STATUS_BAD_PARAM ||
        (category == CUDNN_STATUS_NOT_SUPPORTED &&
         graph->result != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE))
        graph->result = CUDNN_STATUS_SUCCESS;
}

static unsigned numerical_notes(ts_dnn_graph *graph, cudnnBackendDescriptor_t engine)
{
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    unsigned set = 0;
    if (TS_DNN_STEP(graph, cudnnBackendGetAttribute, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                    CUDNN_TYPE_NUMERICAL_NOTE, TS_COUNT(notes), &count, notes))
        for (int i = 0; i < ts_min(count, TS_COUNT(notes)); i++)
            set |= (unsigned)notes[i] < 32 ? 1U << notes[i] : 0;
    return set;
}

/* Such an engine would compile a kernel for every shape that the planner asks about. */
static bool compiles_at_run_time(ts_dnn_graph *graph, cudnnBackendDescriptor_t engine)
{
    cudnnBackendBehaviorNote_t notes[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    int64_t count = 0;
    if (TS_DNN_STEP(graph, cudnnBackendGetAttribute, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                    CUDNN_TYPE_BEHAVIOR_NOTE, TS_COUNT(notes), &count, notes))
        for (int i = 0; i < ts_min(count, TS_COUNT(notes)); i++)
            if (notes[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
                return true;
    return false;
}

static unsigned forbidden_notes(const ts_dnn_wishes *wishes)
{
    return INEXACT_NOTES | (wishes->allow_tensor_cores ? 0 : NOTE(TENSOR_CORE)) |
           (wishes->deterministic ? NOTE(NONDETERMINISTIC) : 0);
}

/* Also fills in the candidate's notes. */
static bool meets_wishes(const search *s, candidate *c)
{
    ts_dnn_graph *graph = s->graph;
    cudnnBackendDescriptor_t engine = NULL;
    if (!TS_DNN_STEP(graph, cudnnBackendCreateDescriptor, CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine))
        return false;
    int64_t count = 0;
    bool meets =
        TS_DNN_STEP(graph, cudnnBackendGetAttribute, c->config, CUDNN_ATTR_ENGINECFG_ENGINE,
                    CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine);
    c->notes = numerical_notes(graph, engine);
    meets =
        meets && !(c->notes & forbidden_notes(s->wishes)) && !compiles_at_run_time(graph, engine);
    ts_dnn_discard(graph, engine);
    return meets;
}

static bool build_plan(ts_dnn_graph *graph, candidate *c)
{
    const ts_dnn_attribute attributes[] = {
        { CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &graph->gpu->cudnn },
        { CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &c->config },
    };
    c->plan = ts_dnn_make(graph, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes,
                          TS_COUNT(attributes));
    int64_t count = 0;
    return TS_DNN_STEP(graph, cudnnBackendGetAttribute, c->plan,
                       CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                       &c->workspace_bytes);
}

static void discard(ts_dnn_graph *graph, const candidate *c)
{
    ts_dnn_discard(graph, c->plan);
    ts_dnn_discard(graph, c->config);
}

static bool is_over(const search *s)
{
    return s->graph->result != CUDNN_STATUS_SUCCESS ||
           (s->best.plan && s->best.workspace_bytes <= s->wishes->modest_bytes);
}

/* Takes the configuration. */
static void consider(search *s, cudnnBackendDescriptor_t config)
{
    candidate c = { .config = config };
    if (!is_over(s)) {
        if (meets_wishes(s, &c) && build_plan(s->graph, &c) &&
            (!s->best.plan || c.workspace_bytes < s->best.workspace_bytes)) {
            candidate beaten = s->best;
            s->best = c;
            c = beaten;
        }
        /* The heuristics also list engines that then fail to build, in many ways. */
        if (!ts_dnn_out_of_memory(s->graph->result))
            s->graph->result = CUDNN_STATUS_SUCCESS;
    }
    discard(s->graph, &c);
}

/* Fetches the first `count` results, and considers those from `first` on. */
static void consider_range(search *s, cudnnBackendDescriptor_t heuristic, int64_t first,
                           int64_t count)
{
    ts_dnn_graph *graph = s->graph;
    cudnnBackendDescriptor_t configs[MOST_CONFIGS];
    int64_t made = 0;
    while (made < count && TS_DNN_STEP(graph, cudnnBackendCreateDescriptor,
                                       CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &configs[made]))
        made++;

    int64_t filled = 0;
    if (made > 0 &&
        !TS_DNN_STEP(graph, cudnnBackendGetAttribute, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                     CUDNN_TYPE_BACKEND_DESCRIPTOR, made, &filled, configs))
        filled = 0;
    for (int64_t i = 0; i < made; i++) {
        if (i >= first && i < filled)
            consider(s, configs[i]);
        else
            ts_dnn_discard(graph, configs[i]);
    }
}

/* Fetching a result is most of the cost of a plan, and the first nearly always serves. */
static void consider_results(search *s, cudnnBackendDescriptor_t heuristic)
{
    int64_t offered = 0;
    if (!TS_DNN_STEP(s->graph, cudnnBackendGetAttribute, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                     CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &offered, NULL))
        return;
    offered = ts_min(offered, MOST_CONFIGS);
    for (int64_t seen = 0, count = 1; seen < offered && !is_over(s); seen = count, count *= 6)
        consider_range(s, heuristic, seen, ts_min(count, offered));
}

static void consider_ranking(search *s, cudnnBackendHeurMode_t mode)
{
    if (is_over(s))
        return;
    const ts_dnn_attribute attributes[] = {
        { CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &s->operations },
        { CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode },
    };
    cudnnBackendDescriptor_t heuristic = ts_dnn_make(s->graph, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                                     attributes, TS_COUNT(attributes));
    consider_results(s, heuristic);
    ts_dnn_discard(s->graph, heuristic);
    forgive_refusal(s->graph);
}

ts_status ts_dnn_choose_engine(ts_dnn_graph *graph, cudnnBackendDescriptor_t operation,
                               const ts_dnn_wishes *wishes, bool *tensor_cores)
{
    TS_TRY(ts_gpu_await_peers(graph->gpu)); /* building a plan may load its kernels */
    const ts_dnn_attribute attributes[] = {
        { CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &graph->gpu->cudnn },
        { CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &operation },
    };
    search s = { .graph = graph, .wishes = wishes };
    s.operations = ts_dnn_keep(graph, ts_dnn_make(graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                                                  attributes, TS_COUNT(attributes)));
    forgive_refusal(graph);
    if (s.operations) {
        consider_ranking(&s, CUDNN_HEUR_MODE_A);
        consider_ranking(&s, CUDNN_HEUR_MODE_FALLBACK);
    }

    ts_dnn_keep(graph, s.best.config);
    graph->plan = s.best.plan;
    graph->workspace_bytes = s.best.workspace_bytes;
    *tensor_cores = s.best.notes & NOTE(TENSOR_CORE);
    return ts_dnn_take_status(graph);
}
