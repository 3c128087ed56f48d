/* The values that the settings of the debugging tools take. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The verbs that can be traced and made to fail, without their "ibv_". */
#define WATCHED_VERBS(X) \
	X(get_device_list), X(open_device), X(import_device), X(close_device), X(query_device), \
		X(query_device_ex), X(query_port), X(query_gid), X(query_pkey), X(alloc_pd), X(dealloc_pd), \
		X(alloc_parent_domain), X(alloc_td), X(dealloc_td), X(open_xrcd), X(close_xrcd), X(reg_mr), \
		X(rereg_mr), X(dereg_mr), X(alloc_null_mr), X(advise_mr), X(alloc_mw), X(bind_mw), \
		X(dealloc_mw), X(alloc_dm), X(reg_dm_mr), X(free_dm), X(create_comp_channel), \
		X(destroy_comp_channel), X(create_cq), X(resize_cq), X(destroy_cq), X(req_notify_cq), \
		X(get_cq_event), X(get_async_event), X(create_srq), X(modify_srq), X(query_srq), \
		X(destroy_srq), X(create_qp), X(open_qp), X(modify_qp), X(query_qp), X(destroy_qp), \
		X(attach_mcast), X(detach_mcast), X(create_ah), X(create_ah_from_wc), X(destroy_ah), \
		X(post_send), X(post_recv), X(post_srq_recv), X(poll_cq), X(wr_complete), X(start_poll)

#define VERB_CONSTANT(name) VERB_##name
enum verb { WATCHED_VERBS(VERB_CONSTANT), VERBS };

/* "ibv_reg_mr". */
const char *verb_name(enum verb verb);

/* A value of enum ibv_wc_status, without its "IBV_WC_". */
const char *status_name(unsigned status);

/* The kinds of misuse that --check reports. */
enum finding {
	FINDING_CHANGED,
	FINDING_UNFENCED,
	FINDING_DEREGISTERED,
	FINDING_UNMAPPED,
	FINDING_OVERLAP,
	FINDING_SMALL_CQ,
	FINDING_UNSIGNALLED,
	FINDING_LEAK,
	FINDINGS,
};

const char *finding_name(enum finding finding);

struct optional_number {
	bool given;
	uint64_t value;
};

/* Counts start at 1, so an `nth` of 0 is no fault. */
struct call_fault {
	uint64_t nth;
	enum verb verb;
	int error;
};

struct request_fault {
	uint64_t nth;
	uint8_t status;
};

struct tool_settings {
	bool check;
	bool trace;
	uint32_t skipped_findings; /* bit n: enum finding n */
	struct optional_number chaos_seed;
	struct optional_number memlock_bytes;
	struct call_fault call_fault;
	struct request_fault request_fault;
};

extern const struct setting_type setting_optional_seed; /* struct optional_number */
extern const struct setting_type setting_byte_limit;    /* struct optional_number */
extern const struct setting_type setting_findings;      /* uint32_t */
extern const struct setting_type setting_call_fault;    /* struct call_fault */
extern const struct setting_type setting_request_fault; /* struct request_fault */
