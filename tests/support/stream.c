/* The loop of a stream, which runs in the endpoint's process and publishes its progress. */
#include "stream.h"

#include <stdatomic.h>

#include "pattern.h"
#include "reasons.h"

enum { WINDOW = 8, MAX_PAUSE_US = 200 };

struct stream_call {
	struct request request;
	uint64_t count;
	struct stream_result result;
};

static void stream_here(struct endpoint *ep, void *data)
{
	struct stream_call *call = data;
	struct stream_result *result = &call->result;
	uint64_t posted = 0;

	for (uint64_t done = 0; done < posted || (posted < call->count && !result->status); done++) {
		struct ibv_wc wc;

		for (; posted < call->count && posted < done + WINDOW && !result->status; posted++) {
			call->request.id = posted;
			call->request.imm = (uint32_t)posted;
			test_ok(post_request(ep, &call->request), "posting to a stream");
		}
		wc = next_completion(ep, SENDS);
		assert_int_equal(wc.wr_id, done);
		if (result->status)
			assert_int_equal(wc.status, IBV_WC_WR_FLUSH_ERR);
		else if (wc.status)
			result->status = wc.status;
		else
			atomic_store(ep->progress, ++result->succeeded);
	}
}

void stream_begin(struct endpoint *ep, uint64_t count, const struct request *request)
{
	struct stream_call call = {.request = *request, .count = count};

	atomic_store(ep->progress, 0);
	endpoint_begin(ep, stream_here, &call, sizeof(call));
}

void stream_let_run(struct endpoint *ep, uint64_t *seed)
{
	uint64_t deadline = deadline_in(PATIENCE_MS);

	while (!atomic_load(ep->progress)) {
		if (now_ns() > deadline)
			test_fail("the stream makes no progress");
		sleep_us(1);
	}
	sleep_us(random_below(seed, MAX_PAUSE_US));
}

struct stream_result stream_finish(struct endpoint *ep)
{
	struct stream_call call;

	endpoint_finish(ep, &call, sizeof(call));
	if (call.result.status)
		forget_reasons();
	return call.result;
}
