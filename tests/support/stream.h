/* A remote endpoint that repeats one request beside the test, so that it can be caught at any instruction. */
#pragma once

#include "traffic.h"

#define ENDLESS UINT64_MAX

struct stream_result {
	uint64_t succeeded;
	enum ibv_wc_status status; /* of the first failure */
};

/* Request n has id n and immediate n. The stream ends after `count` requests or at the first failure. */
#define stream_start(ep, count, ...) STEP(stream_begin(ep, count, &(struct request){.opcode = __VA_ARGS__}))

void stream_begin(struct endpoint *ep, uint64_t count, const struct request *request);
/* Waits until a request has succeeded, and then for a random number of microseconds. */
void stream_let_run(struct endpoint *ep, uint64_t *seed);
/* Waits for the end. Accounts for the reason of a failure. */
struct stream_result stream_finish(struct endpoint *ep);
