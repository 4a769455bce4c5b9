/* Cases with @rows, whose tensors are too large for the host to hold or the reference to compute.
 * The device repeats the rows of the small case, and windows of its result are compared with that
 * case's. There are no guard bands and no second run. */
#ifndef DP_CONFORMANCE_STRETCH_H
#define DP_CONFORMANCE_STRETCH_H

#include "expected.h"
#include "suite.h"

/* False if the case fails, and if it is skipped. */
bool dp_stretch_run(dp_stream *stream, const dp_case *test, const dp_expected *expected,
                    dp_outcome *outcome);

#endif
