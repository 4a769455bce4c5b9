/* What the ranks of --tensor-parallel tell each other before and after the work. */
#ifndef LLM_PARALLEL_H
#define LLM_PARALLEL_H

#include "session.h"

/* Refuses a job that does not go with the options. */
bool parallel_check_launch(const session *self);

/* Gives the other ranks rank 0's requests. */
bool parallel_share_prompts(session *self);

/* As team_agree, on whether all ranks would take the same steps. The weights must be loaded. */
bool parallel_check_terms(session *self);

/* Fills `holdings`. */
bool parallel_gather_holdings(session *self, uint64_t cache_bytes);

#endif
