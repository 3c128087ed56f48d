/* `verbena inject`: does to a running fabric what a pulled cable or a failing card would. */
#include "base/settings.h"
#include "cli/command.h"
#include "cli/fabric_tour.h"
#include "device/eq.h"
#include "device/opcodes.h"
#include "device/qp_error.h"
#include "device/revoke.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum injection { PORT_DOWN, PORT_UP, BREAK_QP, FAIL_DEVICE };

/* The epochs advance so that requesters look for their peers again. */
static int set_port(bool down)
{
	struct function *function;

	if (atomic_exchange(&directory->port_down, down) == down)
		return EXIT_SUCCESS;
	for (uint32_t slot = 0; (function = tour_next_function(&slot));)
		function_changed(function);
	for (uint32_t slot = 0; (function = tour_next_function(&slot));)
		eq_broadcast(function, down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
	return EXIT_SUCCESS;
}

static int break_qp(struct agent *agent, uint32_t qpn)
{
	uint32_t index;
	struct function *function = function_by_number(NUMBER_QP, qpn, &index);
	struct qp_context *qp = function ? qp_at(function, index) : NULL;

	if (!qp || !load_acquire(&qp->slot.live) || qp->qpn != qpn) {
		complain("the fabric '%s' has no QP %#x; `verbena top` lists its QPs", settings()->fabric,
			 qpn);
		return EXIT_FAILURE;
	}

	unsigned state = load_acquire(&qp->state);

	if (state == IBV_QPS_RESET || state == IBV_QPS_ERR) {
		complain("QP %#x is in %s, so there is nothing to break", qpn, qp_state_name(state));
		return EXIT_FAILURE;
	}
	agent_begin(agent, SIDE_LOCAL, function, qpn);
	agent_blame(agent, "QP %#x was broken by `verbena inject`", qpn);
	qp_fail(agent, function, qp, IBV_EVENT_QP_FATAL);
	agent_leave(agent);
	return EXIT_SUCCESS;
}

/* As a card's driver does: every request is flushed, and the contexts are good only for destroying. */
static int fail_device(struct agent *agent)
{
	struct function *function;
	struct qp_context *qp;

	for (uint32_t slot = 0; (function = tour_next_function(&slot));) {
		if (!control_of(function)->is_xrc_domain &&
		    atomic_exchange(&control_of(function)->failed, true))
			continue;
		eq_broadcast(function, IBV_EVENT_DEVICE_FATAL);
		for (uint32_t index = 0; (qp = tour_next_qp(function, &index));) {
			agent_begin(agent, SIDE_LOCAL, function, qp->qpn);
			if (qp_set_error(function, qp))
				qp_flush_after_error(agent, function, qp);
			agent_leave(agent);
		}
	}
	return EXIT_SUCCESS;
}

static struct span word_at(char **operands, int n)
{
	for (int i = 0; i <= n; i++)
		if (!operands[i])
			return (struct span){"", 0};
	return span_trimmed(operands[n], strlen(operands[n]));
}

static bool parse(char **operands, enum injection *injection, uint64_t *qpn)
{
	struct span subject = word_at(operands, 0), detail = word_at(operands, 1);

	if (word_at(operands, 2).length)
		return false;
	if (span_is(subject, "port")) {
		*injection = span_is(detail, "up") ? PORT_UP : PORT_DOWN;
		return span_is(detail, "up") || span_is(detail, "down");
	}
	*injection = span_is(subject, "qp") ? BREAK_QP : FAIL_DEVICE;
	if (*injection == BREAK_QP)
		return parse_count(detail, qpn) && *qpn < bit(NUMBER_BITS);
	return span_is(subject, "fatal") && !detail.length;
}

static int inject(char **operands)
{
	enum injection injection;
	uint64_t qpn = 0;

	if (!parse(operands, &injection, &qpn)) {
		complain("inject takes `port down`, `port up`, `qp NUMBER` (as in `qp 0x41`) or `fatal`");
		return EXIT_USAGE;
	}

	int error = tour_join();
	struct agent *agent = error ? NULL : agent_self();

	if (error == ENOENT)
		complain("no program is running on the fabric '%s'", settings()->fabric);
	if (!agent)
		return EXIT_FAILURE;
	if (injection == BREAK_QP)
		return break_qp(agent, (uint32_t)qpn);
	return injection == FAIL_DEVICE ? fail_device(agent) : set_port(injection == PORT_DOWN);
}

const struct command inject_command = {
	.name = "inject",
	.operands = "port down | port up | qp NUMBER | fatal",
	.summary = "Take a running fabric's port down or up, break a QP, or fail the device",
	.run = inject,
};
