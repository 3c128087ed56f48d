/* Only polling a completion frees the slots of a send queue. Needs --check. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	for (int i = 0; i < DEPTH; i++)
		POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), REMOTE(b, 0)); /* BUG: none is SIGNALED */
	close_pair(&a, &b);
}
