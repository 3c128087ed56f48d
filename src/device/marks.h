/* Marked WQEs: how the debugging tools make a requester hold, reorder or fail a request. The tools decide
 * when they post; the engine obeys when the WQE is the oldest, whoever runs it then. A mark makes the check
 * of the owner bit fail, so that unmarked WQEs pay nothing. */
#pragma once

#include "device/send_wqe.h"

/* Removes from WQE n the mark that is to be obeyed first, and gives it. */
uint32_t marks_take(struct function *function, struct qp_context *qp, uint32_t n);

void marks_add(struct function *function, struct qp_context *qp, uint32_t n, uint32_t marks);

/* Fetches the WQE that follows the oldest, a read, if the specification lets it go first. */
bool marks_fetch_overtaker(struct agent *agent, struct function *function, struct qp_context *qp,
			   struct send_work *work);

/* Stalls the oldest WQE until hold_release(). A program need not call verbs for its requests to proceed, so
 * a hold also ends by itself. */
void hold_begin(struct requester *requester);

/* For the requester of a held WQE: ends the hold if its time is up. */
bool hold_expire(struct requester *requester);

/* For anyone: ends the QP's hold, and runs it until it stalls again. False if it had none. */
bool hold_release(struct agent *agent, struct function *function, struct qp_context *qp);
