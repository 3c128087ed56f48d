/*
 * An endpoint is a context with a PD, two CQs, a QP and a registered buffer, here or in a process of its
 * own. The helpers in this file and in traffic.h work on both. The pointers of a remote endpoint belong
 * to its process: compare them, or use them through endpoint_call().
 */
#pragma once

#include <infiniband/verbs.h>

#include "process.h"
#include "runner.h"

/* OPTIONS() lists the defaults first, and a test's own values replace them. */
#pragma GCC diagnostic ignored "-Woverride-init"

enum {
	PORT = 1,
	QKEY = 0x11223344,
	GRH_BYTES = 40,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
	RNR_FOREVER = 7,
	TIMEOUT_4_MS = 10,
};

struct options {
	enum ibv_qp_type type;
	size_t bytes;
	void *(*allocate)(size_t bytes);
	unsigned int mr_access, qp_access;
	uint32_t send_wr, recv_wr, send_sge, recv_sge, inline_bytes;
	int cqe; /* 0: room for every request */
	bool one_cq, channel, sig_all;
	bool srq;                    /* receives go to an SRQ of recv_wr and recv_sge */
	bool extended;               /* traffic.h posts with ibv_wr_* and polls with ibv_start_poll */
	uint64_t send_ops, wc_flags; /* beyond the usual ones, if extended */
	bool thread_domain;          /* the PD is a parent domain with a thread domain */
	int xrcd_fd;
	enum ibv_mtu mtu;
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer, rd_atomic, dest_rd_atomic;
};

#define DEFAULTS(...) \
	{ \
		.type = IBV_QPT_RC, .bytes = 256 * KIB, .allocate = private_memory, \
		.mr_access = FULL_ACCESS, .qp_access = REMOTE_ACCESS, .send_wr = 64, .recv_wr = 64, \
		.send_sge = 4, .recv_sge = 4, .inline_bytes = 64, .xrcd_fd = -1, .mtu = IBV_MTU_4096, \
		.timeout = 14, .retry_cnt = 7, .rnr_retry = RNR_FOREVER, .min_rnr_timer = 1, \
		.rd_atomic = 16, .dest_rd_atomic = 16, __VA_ARGS__ \
	}
/* DEFAULTS() initialises a row of a table; OPTIONS() is an argument. */
#define OPTIONS(...) (&(const struct options)DEFAULTS(__VA_ARGS__))
/* Gives up on a silent peer after 8 ms. */
#define IMPATIENT(...) OPTIONS(.timeout = TIMEOUT_4_MS, .retry_cnt = 1, __VA_ARGS__)

/* What the other side needs to know. */
struct address {
	union ibv_gid gid;
	uint32_t qpn, psn, srqn, rkey;
	uint64_t buffer;
};

struct endpoint {
	struct options options;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_cq_ex *send_cq_ex, *recv_cq_ex;
	struct ibv_xrcd *xrcd;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint8_t *buffer;
	uint32_t lkey;
	struct ibv_qp_cap cap;          /* as returned */
	uint32_t recv_depth, recv_sges; /* of the RQ or the SRQ, as returned */
	struct address self, target;
	_Atomic uint64_t *progress; /* of a remote endpoint's stream; shared with its process */
	/* Set only in the handle of a remote endpoint. */
	struct peer peer;
	struct endpoint *remote;
};

struct pair {
	struct endpoint *a, *b;
};

struct ibv_context *open_device(void);

/* The QP starts in RESET. */
struct endpoint *endpoint_open(const struct options *options);
struct endpoint *endpoint_open_remote(const struct options *options);
/* Another QP on the same context, PD, CQs, SRQ and buffer, in the same process. */
struct endpoint *endpoint_sibling(struct endpoint *ep);
void destroy_qp(struct endpoint *ep);
void deregister(struct endpoint *ep);
/* Makes a new MR over the buffer the endpoint's own, in a new PD if asked. The old one stays as it is. */
void register_again(struct endpoint *ep, unsigned int access, bool other_pd);
/* Destroys every object. Not for siblings. */
void endpoint_close(struct endpoint *ep);

/* Runs function(endpoint, data) in the endpoint's process; `data` is copied there and back. */
typedef void endpoint_function(struct endpoint *ep, void *data);
void endpoint_call(struct endpoint *ep, endpoint_function *function, void *data, size_t size);
/* The two halves of a call to a remote endpoint, for work that goes on beside the caller's. */
void endpoint_begin(struct endpoint *ep, endpoint_function *function, const void *data, size_t size);
void endpoint_finish(struct endpoint *ep, void *data, size_t size);

/* `a` is here and `b` in another process; they are connected. XRC_SEND options make `b` an XRC_RECV. */
struct pair pair_open(const struct options *options);
struct pair pair_open_with(const struct options *a, const struct options *b);
/* Both ends are in this process, each with its own context. */
struct pair pair_open_local(const struct options *options);
/* One more connection between siblings of the two ends. */
struct pair pair_sibling(struct pair pair);

/* Takes the QP from RESET to RTS. */
void connect_to(struct endpoint *ep, struct address target);
void connect_both(struct endpoint *a, struct endpoint *b);

/* Resets both QPs and connects them again. */
void reconnect(struct pair pair);

/* The arguments of ibv_modify_qp. */
struct transition {
	struct ibv_qp_attr attr;
	int mask;
};

/* Exactly the required attributes for the step up to `state` towards ep->target, or to any other state. */
struct transition transition_to(const struct endpoint *ep, enum ibv_qp_state state);
int try_modify(struct endpoint *ep, struct transition transition);
void move_to(struct endpoint *ep, enum ibv_qp_state state);
/* Takes the QP from RESET through each state up to `state`, which is at most RTS. */
void bring_up(struct endpoint *ep, enum ibv_qp_state state);
struct ibv_qp_attr query_qp(struct endpoint *ep);
#define expect_state(ep, state) assert_int_equal(query_qp(ep).qp_state, state)

struct ibv_ah_attr route_to(union ibv_gid gid);
/* What the endpoint's own QP was created from. */
struct ibv_qp_init_attr_ex qp_init_attr(const struct endpoint *ep);
