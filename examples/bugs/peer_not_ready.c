/* A request goes out before the other end has reached RTR. */
#include "rig.h"

int main(void)
{
	struct end a = open_end(), b = open_end();

	connect_end(&a, b.qp->qp_num, 0, 0); /* BUG: nothing waits for b to do the same */
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, REMOTE(b, 0));
	await_completion(&a);
	close_pair(&a, &b);
}
