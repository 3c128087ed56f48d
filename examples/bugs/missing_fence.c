/* A request may start before an earlier read has brought its data. Needs --check or --chaos. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	for (int i = 1; i <= DEPTH; i++) {
		b.buffer[0] = (char)i;
		POST_SEND(a, IBV_WR_RDMA_READ, SGE(a, 0, 1), .wr_id = 1, REMOTE(b, 0));
		POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 1), .wr_id = 2, SIGNALED, REMOTE(b, 1)); /* BUG */
		await_completion(&a);
		if (b.buffer[1] != i)
			errx(EXIT_FAILURE, "the copy of %d is %d", i, b.buffer[1]);
	}
	close_pair(&a, &b);
}
