#include "replay.h"

/* A capture takes the host as long as a few plain passes, so a shape gets a graph only once it has
 * come back, and if it comes often enough in all to pay for that. */
enum { PLAIN_USES = 2, WORTHWHILE_USES = 16 };

static bool matches(const recording *item, const model *network, const batch *inputs,
                    const dp_tensor *logits)
{
    return item->network == network && memcmp(&item->inputs, inputs, sizeof *inputs) == 0 &&
           memcmp(&item->logits, logits, sizeof *logits) == 0;
}

static recording *find(replayer *self, const model *network, const batch *inputs,
                       const dp_tensor *logits)
{
    recording *oldest = self->recordings;
    for (recording *item = oldest; item < self->recordings + MAX_RECORDINGS; item++) {
        if (matches(item, network, inputs, logits))
            return item;
        oldest = item->latest_use < oldest->latest_use ? item : oldest;
    }
    const bool destroyed = ok(dp_graph_destroy(oldest->graph));
    *oldest = (recording){.network = network, .inputs = *inputs, .logits = *logits};
    return destroyed ? oldest : NULL;
}

/* The model calls the fused operators itself, and further fusion could change the rounding. */
static bool capture(recording *item)
{
    dp_stream *stream = item->network->stream;
    if (!ok(dp_graph_begin(stream)))
        return false;
    const bool good = model_forward(item->network, &item->inputs, &item->logits);
    const dp_status status = dp_graph_end(stream, DP_GRAPH_NO_FUSION, good ? &item->graph : NULL);
    return good && ok(status);
}

bool replayer_forward(replayer *self, const model *network, const batch *inputs,
                      const dp_tensor *logits, int64_t ahead)
{
    recording *item = find(self, network, inputs, logits);
    if (!item)
        return false;
    item->latest_use = ++self->clock;
    item->uses++;
    if (!item->graph) {
        if (item->uses <= PLAIN_USES || item->uses + ahead < WORTHWHILE_USES)
            return model_forward(network, inputs, logits);
        if (!capture(item))
            return false;
        self->figures.captures++;
    }
    self->figures.replays++;
    return ok(dp_graph_replay(network->stream, item->graph));
}

bool replayer_release(replayer *self)
{
    bool good = true;
    for (int i = 0; i < MAX_RECORDINGS; i++)
        good = ok(dp_graph_destroy(self->recordings[i].graph)) && good;
    return good;
}
