/* An MR allows only what it was registered for. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	MUST(!ibv_dereg_mr(b.mr));
	MUST(b.mr = ibv_reg_mr(b.pd, b.buffer, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE)); /* BUG */
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, REMOTE(b, 0));
	await_completion(&a);
	close_pair(&a, &b);
}
