/* Each end must expect the PSN that the other starts with. */
#include "rig.h"

int main(void)
{
	struct end a = open_end(), b = open_end();

	connect_end(&a, b.qp->qp_num, 5100, 100);
	connect_end(&b, a.qp->qp_num, 5100, 100); /* BUG: 100, 5100 */
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, REMOTE(b, 0));
	await_completion(&a);
	close_pair(&a, &b);
}
