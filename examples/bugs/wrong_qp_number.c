/* One end is given its own address in place of its peer's. */
#include "rig.h"

int main(void)
{
	struct end a = open_end(), b = open_end();

	connect_end(&a, b.qp->qp_num, 0, 0);
	connect_end(&b, b.qp->qp_num, 0, 0); /* BUG: a.qp->qp_num */
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, REMOTE(b, 0));
	await_completion(&a);
	close_pair(&a, &b);
}
