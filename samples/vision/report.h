/* What the program prints and saves. */
#ifndef VISION_REPORT_H
#define VISION_REPORT_H

#include "session.h"

/* `place` is the image's among the arguments. */
bool report_classes(session *self, int place, const float *logits);
/* Tells of the latest failure, which names the image. */
bool report_failure(session *self, int place);

/* Notes the graph's figures, and writes its files. */
bool report_graph(session *self);

/* Prints the JSON or the times, and writes the other files. */
bool report_end(session *self);

#endif
