/* A CQ needs room for all that its queues can hold, or a burst overruns it. Needs --check. */
#include "rig.h"

int main(void)
{
	struct end a = open_end_with(DEPTH); /* BUG: it takes both the sends and the receives */
	struct end b = open_end();

	connect_end(&a, b.qp->qp_num, 0, 0);
	connect_end(&b, a.qp->qp_num, 0, 0);
	POST_RECV(a, 1, SGE(a, 64, 64));
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, REMOTE(b, 0));
	await_completion(&a);
	close_pair(&a, &b);
}
