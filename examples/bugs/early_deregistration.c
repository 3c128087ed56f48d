/* An MR must outlive its requests. Needs --check. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, REMOTE(b, 0));
	MUST(!ibv_dereg_mr(a.mr)); /* BUG: before the completion */
	a.mr = NULL;
	await_completion(&a);
	close_pair(&a, &b);
}
