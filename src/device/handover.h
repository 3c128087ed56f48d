/* Work that its QP's own thread could not finish. The QP is marked in its function, and from then on the
 * daemon looks at it when its time comes, and the function's own empty polls sooner. */
#pragma once

#include "fabric/view.h"

/* Marks the QP, and wakes the daemon if that would otherwise sleep past `deadline_ns`. A full fence. */
void handover_notify(struct function *function, const struct qp_context *qp, uint64_t deadline_ns);

static inline bool handover_pending(const struct control_page *control)
{
	return load_relaxed(&control->handed_over_qps);
}

/* For a program with nothing else to do: tries the marked QPs now. */
void handover_help(struct function *function);
