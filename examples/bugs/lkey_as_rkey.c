/* Some cards give an MR one value for both its keys, and hide this. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);

	uint32_t rkey = b.mr->lkey; /* BUG: rkey */

	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, .wr.rdma = {(uintptr_t)b.buffer, rkey});
	await_completion(&a);
	close_pair(&a, &b);
}
