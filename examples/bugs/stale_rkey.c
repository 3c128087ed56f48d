/* A key dies with its MR, even if the same memory is registered again. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);

	uint32_t rkey = b.mr->rkey;

	MUST(!ibv_dereg_mr(b.mr)); /* BUG: a is not told */
	MUST(b.mr = ibv_reg_mr(b.pd, b.buffer, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS));
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, .wr.rdma = {(uintptr_t)b.buffer, rkey});
	await_completion(&a);
	close_pair(&a, &b);
}
