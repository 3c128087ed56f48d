/* An MR serves only the QPs of its own PD. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);

	struct ibv_pd *pd = ibv_alloc_pd(b.context); /* BUG: b.pd */

	MUST(pd && !ibv_dereg_mr(b.mr));
	MUST(b.mr = ibv_reg_mr(pd, b.buffer, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS));
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, REMOTE(b, 0));
	await_completion(&a);
	close_pair(&a, &b);
}
