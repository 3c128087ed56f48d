/* The QP state machine: which steps exist, what each needs and allows, and what each state does. */
#include "support/test.h"

static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
					 IBV_QPT_XRC_RECV};

static struct endpoint *open_in(enum ibv_qp_type type, enum ibv_qp_state state)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.type = type));

	ep->target = ep->self;
	bring_up(ep, state < IBV_QPS_RTS ? state : IBV_QPS_RTS);
	if (state > IBV_QPS_RTS)
		move_to(ep, state);
	return ep;
}

static void expect_no_change(struct endpoint *ep, struct transition transition)
{
	struct ibv_qp_attr before = query_qp(ep);
	struct ibv_qp_attr after;

	assert_int_equal(try_modify(ep, transition), EINVAL);
	after = query_qp(ep);
	assert_memory_equal(&before, &after, sizeof(before));
	assert_int_equal(ep->qp->state, before.qp_state);
}

/* As with the kernel, one mask can serve both ends of XRC. */
static int ignored_attributes(enum ibv_qp_type type)
{
	if (type == IBV_QPT_XRC_SEND)
		return IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	return type == IBV_QPT_XRC_RECV ? IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY : 0;
}

static int optional_attributes(enum ibv_qp_type type, enum ibv_qp_state to)
{
	int rights = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	bool responds = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;

	if (to == IBV_QPS_INIT)
		return 0;
	if (to == IBV_QPS_RTR)
		return rights | IBV_QP_PKEY_INDEX;
	return rights | IBV_QP_CUR_STATE | (responds ? IBV_QP_MIN_RNR_TIMER : 0);
}

#define NAMED(bit) bit, #bit

static const struct {
	int bit;
	const char *name;
} attributes[] = {
	{NAMED(IBV_QP_CUR_STATE)},
	{NAMED(IBV_QP_EN_SQD_ASYNC_NOTIFY)},
	{NAMED(IBV_QP_ACCESS_FLAGS)},
	{NAMED(IBV_QP_PKEY_INDEX)},
	{NAMED(IBV_QP_PORT)},
	{NAMED(IBV_QP_QKEY)},
	{NAMED(IBV_QP_AV)},
	{NAMED(IBV_QP_PATH_MTU)},
	{NAMED(IBV_QP_TIMEOUT)},
	{NAMED(IBV_QP_RETRY_CNT)},
	{NAMED(IBV_QP_RNR_RETRY)},
	{NAMED(IBV_QP_RQ_PSN)},
	{NAMED(IBV_QP_MAX_QP_RD_ATOMIC)},
	{NAMED(IBV_QP_MIN_RNR_TIMER)},
	{NAMED(IBV_QP_SQ_PSN)},
	{NAMED(IBV_QP_MAX_DEST_RD_ATOMIC)},
	{NAMED(IBV_QP_CAP)},
	{NAMED(IBV_QP_DEST_QPN)},
};

TEST_ROWS(each_step_up_needs_its_attributes_and_takes_no_others, attributes)
{
	bool explained[2] = {false, false}; /* an attribute too many, and one too few */

	for (size_t i = 0; i < COUNT(types); i++) {
		struct endpoint *ep = open_in(types[i], IBV_QPS_RESET);

		for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
			struct transition step = transition_to(ep, to);
			bool required = step.mask & row->bit;

			step.attr.cur_qp_state = to - 1;
			step.mask ^= row->bit;
			if ((optional_attributes(types[i], to) | ignored_attributes(types[i])) & row->bit) {
				assert_ok(try_modify(ep, step));
				continue;
			}
			expect_no_change(ep, step);
			if (!explained[required])
				expect_reason(row->name);
			explained[required] = true;
			move_to(ep, to);
			expect_state(ep, to);
		}
	}
	forget_reasons();
}

TEST(a_missing_attribute_is_named_with_its_step)
{
	struct endpoint *ep = open_in(IBV_QPT_RC, IBV_QPS_INIT);
	struct transition step = transition_to(ep, IBV_QPS_RTR);

	step.mask &= ~IBV_QP_MIN_RNR_TIMER;
	expect_refused(try_modify(ep, step), EINVAL);
	expect_reason("INIT to RTR", "IBV_QP_MIN_RNR_TIMER");
}

#define TO(state) (1U << IBV_QPS_##state)

/* Where the state alone may lead, and where it may lead with the attributes of a step up. */
static const struct {
	enum ibv_qp_state from;
	unsigned int bare, with_attributes;
} steps[] = {
	{IBV_QPS_RESET, TO(RESET), TO(INIT)},
	{IBV_QPS_INIT, TO(RESET) | TO(INIT) | TO(ERR), TO(INIT) | TO(RTR)},
	{IBV_QPS_RTR, TO(RESET) | TO(ERR), TO(RTS)},
	{IBV_QPS_RTS, TO(RESET) | TO(RTS) | TO(SQD) | TO(ERR), 0},
	{IBV_QPS_SQD, TO(RESET) | TO(RTS) | TO(SQD) | TO(ERR), 0},
	{IBV_QPS_ERR, TO(RESET) | TO(ERR), 0},
};

static void try_step(enum ibv_qp_state from, enum ibv_qp_state to, bool bare, bool allowed)
{
	struct endpoint *ep = open_in(IBV_QPT_RC, from);
	struct transition step = transition_to(ep, to);

	if (bare)
		step.mask = IBV_QP_STATE;
	if (allowed) {
		assert_ok(try_modify(ep, step));
		assert_int_equal(ep->qp->state, to);
		expect_state(ep, to);
	} else {
		expect_no_change(ep, step);
	}
	endpoint_close(ep);
}

TEST_ROWS(only_the_steps_of_the_specification_exist, steps)
{
	for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
		/* Kernels differ on RESET to ERR. */
		if (row->from != IBV_QPS_RESET || to != IBV_QPS_ERR)
			try_step(row->from, to, true, row->bare >> to & 1);
		if (to >= IBV_QPS_INIT && to <= IBV_QPS_RTS)
			try_step(row->from, to, false, row->with_attributes >> to & 1);
	}
	expect_new_reason();
}

#define FIELD(name) offsetof(struct ibv_qp_attr, name), sizeof(((struct ibv_qp_attr *)0)->name)

static const struct {
	size_t offset, size;
	uint32_t value;
	enum ibv_qp_state to;
	const char *word;
} bad_values[] = {
	{FIELD(qp_state), 99, IBV_QPS_INIT, "99"},
	{FIELD(port_num), 0, IBV_QPS_INIT, "port"},
	{FIELD(port_num), 2, IBV_QPS_INIT, "port"},
	{FIELD(pkey_index), 999, IBV_QPS_INIT, "999"},
	{FIELD(path_mtu), 0, IBV_QPS_RTR, "MTU"},
	{FIELD(path_mtu), IBV_MTU_4096 + 1, IBV_QPS_RTR, "MTU"},
	{FIELD(ah_attr.is_global), 0, IBV_QPS_RTR, "is_global"},
	{FIELD(ah_attr.grh.sgid_index), 255, IBV_QPS_RTR, "255"},
	{FIELD(ah_attr.port_num), 2, IBV_QPS_RTR, "port"},
	{FIELD(max_dest_rd_atomic), 255, IBV_QPS_RTR, "255"},
	{FIELD(max_rd_atomic), 255, IBV_QPS_RTS, "255"},
	{FIELD(timeout), 32, IBV_QPS_RTS, "32"},
};

TEST_ROWS(a_bad_value_is_named_and_changes_nothing, bad_values)
{
	struct endpoint *ep = open_in(IBV_QPT_RC, row->to - 1);
	struct transition step = transition_to(ep, row->to);
	void *field = (char *)&step.attr + row->offset;

	if (row->size == sizeof(uint8_t))
		*(uint8_t *)field = (uint8_t)row->value;
	else if (row->size == sizeof(uint16_t))
		*(uint16_t *)field = (uint16_t)row->value;
	else
		*(uint32_t *)field = row->value;
	expect_no_change(ep, step);
	expect_reason(row->word);
	move_to(ep, row->to);
}

TEST(a_query_returns_the_attributes_that_were_set)
{
	struct endpoint *ep =
		endpoint_open(OPTIONS(.qp_access = IBV_ACCESS_REMOTE_READ, .mtu = IBV_MTU_512, .timeout = 19,
				      .retry_cnt = 5, .rnr_retry = 3, .min_rnr_timer = 23, .rd_atomic = 4,
				      .dest_rd_atomic = 8));
	struct transition rtr;
	struct ibv_qp_attr attr;

	ep->target = (struct address){.gid = ep->self.gid, .qpn = 0x123456, .psn = 0x654321};
	rtr = transition_to(ep, IBV_QPS_RTR);
	rtr.attr.ah_attr.sl = 3;
	rtr.attr.ah_attr.grh.traffic_class = 0x68;
	rtr.attr.ah_attr.grh.flow_label = 0xabcde;
	move_to(ep, IBV_QPS_INIT);
	assert_ok(try_modify(ep, rtr));
	move_to(ep, IBV_QPS_RTS);

	attr = query_qp(ep);
	assert_int_equal(attr.qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.cur_qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.qp_access_flags, IBV_ACCESS_REMOTE_READ);
	assert_int_equal(attr.port_num, PORT);
	assert_int_equal(attr.path_mtu, IBV_MTU_512);
	assert_int_equal(attr.dest_qp_num, 0x123456);
	assert_int_equal(attr.rq_psn, 0x654321);
	assert_int_equal(attr.sq_psn, ep->self.psn);
	assert_int_equal(attr.timeout, 19);
	assert_int_equal(attr.retry_cnt, 5);
	assert_int_equal(attr.rnr_retry, 3);
	assert_int_equal(attr.min_rnr_timer, 23);
	assert_int_equal(attr.max_rd_atomic, 4);
	assert_int_equal(attr.max_dest_rd_atomic, 8);
	assert_memory_equal(&attr.cap, &ep->cap, sizeof(attr.cap));
	assert_int_equal(attr.ah_attr.is_global, 1);
	assert_int_equal(attr.ah_attr.port_num, PORT);
	assert_int_equal(attr.ah_attr.sl, 3);
	assert_int_equal(attr.ah_attr.grh.hop_limit, 64);
	assert_int_equal(attr.ah_attr.grh.traffic_class, 0x68);
	assert_int_equal(attr.ah_attr.grh.flow_label, 0xabcde);
	assert_memory_equal(&attr.ah_attr.grh.dgid, &ep->self.gid, sizeof(ep->self.gid));
}

static const struct options creations[] = {
	DEFAULTS(),
	DEFAULTS(.type = IBV_QPT_UC, .sig_all = true, .one_cq = true),
	DEFAULTS(.type = IBV_QPT_UD, .srq = true, .send_wr = 1000, .send_sge = 7, .inline_bytes = 333),
};

TEST_ROWS(a_query_returns_what_the_qp_was_created_with, creations)
{
	struct endpoint *ep = endpoint_open(row);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	memset(&init, 0xff, sizeof(init));
	assert_ok(ibv_query_qp(ep->qp, &attr, IBV_QP_STATE | IBV_QP_CAP, &init));
	assert_int_equal(attr.qp_state, IBV_QPS_RESET);
	assert_int_equal(init.qp_type, row->type);
	assert_int_equal(init.sq_sig_all, row->sig_all);
	assert_ptr_equal(init.send_cq, ep->send_cq);
	assert_ptr_equal(init.recv_cq, ep->recv_cq);
	assert_ptr_equal(init.srq, ep->srq);
	assert_null(init.qp_context);
	assert_memory_equal(&init.cap, &ep->cap, sizeof(init.cap));
}

TEST(a_psn_is_cut_to_24_bits)
{
	struct pair p = pair_open_local(OPTIONS());

	p.a->self.psn = 0x7f123456;
	reconnect(p);
	assert_int_equal(query_qp(p.a).sq_psn, 0x123456);
	expect_working(p.a, p.b);
}

static const enum ibv_qp_state early_states[] = {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR};

TEST_ROWS(sends_need_rts_and_receives_need_init, early_states)
{
	static const char *const names[] = {"RESET", "INIT", "RTR"};
	struct endpoint *ep = open_in(IBV_QPT_RC, *row);

	expect_refused(try_post(ep, IBV_WR_SEND), EINVAL);
	expect_reason(names[*row]);
	if (*row == IBV_QPS_RESET)
		expect_refused(try_post_recv(ep, .id = 1), EINVAL);
	else
		post_recv(ep, .id = 1);
	expect_no_completion(ep);
}

TEST(a_qp_in_rtr_receives_and_reports_its_first_message)
{
	struct endpoint *receiver = endpoint_open_remote(OPTIONS());
	struct endpoint *sender = endpoint_open(OPTIONS());

	receiver->target = sender->self;
	move_to(receiver, IBV_QPS_INIT);
	post_recv(receiver, .id = 1);
	move_to(receiver, IBV_QPS_RTR);
	connect_to(sender, receiver->self);
	post(sender, IBV_WR_SEND, .id = 2);
	expect_send(sender, 2);
	expect_recv(receiver, 1);
	expect_qp_event(receiver, IBV_EVENT_COMM_EST);
	expect_working(sender, receiver);
	expect_no_event(receiver);
}

TEST_ROWS(the_error_state_flushes_the_receives_without_an_event, creations)
{
	struct pair p = pair_open(OPTIONS(.type = row->type));

	for (uint64_t id = 0; id < p.a->recv_depth; id++)
		post_recv(p.a, .id = id);
	move_to(p.a, IBV_QPS_ERR);
	for (uint64_t id = 0; id < p.a->recv_depth; id++)
		expect_recv_status(p.a, id, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(p.a);
	expect_no_event(p.a);
}

TEST(a_reset_empties_both_queues_without_completions)
{
	struct pair p = pair_open(OPTIONS());

	for (int round = 0; round < 3; round++) {
		for (uint32_t i = 0; i < p.a->cap.max_send_wr; i++)
			post(p.a, IBV_WR_SEND, .id = 1);
		for (uint32_t i = 0; i < p.a->recv_depth; i++)
			post_recv(p.a, .id = 2);
		reconnect(p);
		expect_no_completion(p.a);
		expect_working(p.a, p.b);
		expect_working(p.b, p.a);
	}
}

static void drain(struct endpoint *ep)
{
	assert_ok(try_modify(ep, (struct transition){{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
						     IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY}));
}

static void resume(struct endpoint *ep)
{
	assert_ok(try_modify(ep, (struct transition){{.qp_state = IBV_QPS_RTS}, IBV_QP_STATE}));
}

TEST_ROWS(a_drained_qp_holds_new_sends_but_still_receives, creations)
{
	struct pair p = pair_open(OPTIONS(.type = row->type));

	drain(p.a);
	expect_qp_event(p.a, IBV_EVENT_SQ_DRAINED);
	assert_false(query_qp(p.a).sq_draining);
	post_recv(p.b, .id = 1, .length = 100);
	post(p.a, IBV_WR_SEND, .id = 2, .length = 8);
	expect_working(p.b, p.a);
	expect_no_completion(p.b);
	resume(p.a);
	expect_recv(p.b, 1);
	expect_send(p.a, 2);
}

TEST(draining_waits_for_the_send_that_has_begun)
{
	struct pair p = pair_open(OPTIONS());

	post(p.a, IBV_WR_SEND, .id = 1);
	drain(p.a);
	expect_no_event(p.a);
	assert_true(query_qp(p.a).sq_draining);
	post_recv(p.b, .id = 2);
	expect_qp_event(p.a, IBV_EVENT_SQ_DRAINED);
	expect_send(p.a, 1);
}

TEST(draining_is_reported_only_on_request)
{
	struct pair p = pair_open(OPTIONS());

	move_to(p.a, IBV_QPS_SQD);
	expect_no_event(p.a);
}

TEST(a_drained_qp_can_change_its_retry_counts)
{
	struct pair p = pair_open(OPTIONS());
	struct transition no_retries = {{.rnr_retry = 0}, IBV_QP_RNR_RETRY};

	expect_refused(try_modify(p.a, no_retries), EINVAL);
	move_to(p.a, IBV_QPS_SQD);
	assert_ok(try_modify(p.a, no_retries));
	resume(p.a);
	post(p.a, IBV_WR_SEND, .id = 1);
	expect_send_status(p.a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(an_error_that_the_peer_causes_flushes_the_sends_of_a_drained_qp)
{
	struct pair p = pair_open(OPTIONS());

	drain(p.a);
	expect_qp_event(p.a, IBV_EVENT_SQ_DRAINED);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	post(p.b, IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .rkey = ~p.a->self.rkey);
	expect_send_status(p.b, 2, IBV_WC_REM_ACCESS_ERR);
	expect_send_status(p.a, 1, IBV_WC_WR_FLUSH_ERR);
}
