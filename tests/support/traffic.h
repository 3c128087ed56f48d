/* Requests, completions, events and buffer contents of an endpoint, wherever it runs. */
#pragma once

#include "endpoint.h"

enum { MAX_SPANS = 64 };

/* A part of the endpoint's buffer. */
struct span {
	size_t offset;
	uint32_t length;
};

/* What is left at zero comes from the endpoint and its target. */
struct request {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	size_t offset; /* with `length`, the only SGE; a length of 0 means none */
	uint32_t length;
	size_t remote_offset;
	unsigned int flags;
	bool unsignaled;
	uint32_t imm; /* in host order; or the rkey to invalidate */
	uint64_t compare_add, swap;
	uint64_t address, remote_address; /* replace the buffers that the offsets count from */
	uint32_t lkey, rkey, qkey, qpn, srqn;
	int span_count; /* a list, in place of offset and length */
	struct span spans[MAX_SPANS];
};

/* post(ep, IBV_WR_SEND, .length = 8) and post_recv(ep, .id = 1, .length = 8); try_* return the error. */
#define try_post(ep, ...) STEP(post_request(ep, &(struct request){.opcode = __VA_ARGS__}))
#define try_post_recv(ep, ...) STEP(post_receive(ep, &(struct request){__VA_ARGS__}))
#define post(ep, ...) test_ok(try_post(ep, __VA_ARGS__), "posting a request")
#define post_recv(ep, ...) test_ok(try_post_recv(ep, __VA_ARGS__), "posting a receive")

int post_request(struct endpoint *ep, const struct request *request);
int post_receive(struct endpoint *ep, const struct request *request);
/* For tests that chain or bend work requests. `sges` has room for the request's spans. */
struct ibv_send_wr build_send(const struct endpoint *ep, const struct request *request, struct ibv_sge *sges);
struct ibv_sge sge_at(const struct endpoint *ep, size_t offset, uint32_t length);

enum queue { SENDS, RECEIVES };

/* The next completion has this id and status. An error other than a flush must come with a reason. */
#define expect_send(ep, id) expect_send_status(ep, id, IBV_WC_SUCCESS)
#define expect_recv(ep, id) expect_recv_status(ep, id, IBV_WC_SUCCESS)
#define expect_send_status(ep, id, status) STEP(expect_completion(ep, SENDS, id, status))
#define expect_recv_status(ep, id, status) STEP(expect_completion(ep, RECEIVES, id, status))
/* For a request that some cards refuse at once and others complete with `status`. Its id is 0. */
#define expect_rejected(ep, post_result, status) STEP(expect_refusal_or_error(ep, post_result, status))
/* Neither CQ yields anything for QUIET_MS. */
#define expect_no_completion(ep) STEP(watch_for_completions(ep))

struct ibv_wc expect_completion(struct endpoint *ep, enum queue queue, uint64_t id,
				enum ibv_wc_status status);
void expect_refusal_or_error(struct endpoint *ep, int post_result, enum ibv_wc_status status);
void watch_for_completions(struct endpoint *ep);
struct ibv_wc next_completion(struct endpoint *ep, enum queue queue);
/* Polls once. */
bool poll_completion(struct endpoint *ep, enum queue queue, struct ibv_wc *wc);
/* The next completion of any CQ of this process. */
struct ibv_wc wait_cq(struct ibv_cq *cq);

/* The next asynchronous event has this type. It is returned acknowledged. */
#define expect_event(ep, type) STEP(expect_async_event(ep, type))
#define expect_qp_event(ep, type) assert_ptr_equal(expect_event(ep, type).element.qp, (ep)->qp)
#define expect_no_event(ep) STEP(watch_for_events(ep))

struct ibv_async_event expect_async_event(struct endpoint *ep, enum ibv_event_type type);
void watch_for_events(struct endpoint *ep);

/* The next event on the channel of an endpoint of this process names `cq`. It is acknowledged. */
#define expect_notification(ep, cq) STEP(take_notification(ep, cq))
#define expect_no_notification(ep) assert_false(readable_within((ep)->channel->fd, QUIET_MS))

void take_notification(struct endpoint *ep, struct ibv_cq *cq);

#define expect_data(ep, offset, length, pattern) STEP(check_buffer(ep, offset, length, pattern))

void fill(struct endpoint *ep, size_t offset, size_t length, uint64_t pattern);
void check_buffer(struct endpoint *ep, size_t offset, size_t length, uint64_t pattern);
uint64_t load_word(struct endpoint *ep, size_t offset);
void store_word(struct endpoint *ep, size_t offset, uint64_t value);

/* The bytes before the payload of each receive. */
uint32_t header_bytes(const struct endpoint *ep);

/* One checked message goes from `from` to `to`, through the first 128 bytes of their buffers. */
#define expect_working(from, to) STEP(exchange_message(from, to))
void exchange_message(struct endpoint *from, struct endpoint *to);
