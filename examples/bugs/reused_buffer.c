/* A buffer belongs to the card until its request has completed. Needs --check or --chaos. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	for (int i = 0; i < DEPTH; i++) {
		a.buffer[0] = (char)i; /* BUG: the previous write may not have read it yet */
		POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 1), .wr_id = i, SIGNALED, REMOTE(b, i));
	}
	for (int i = 0; i < DEPTH; i++)
		await_completion(&a);
	for (int i = 0; i < DEPTH; i++)
		if (b.buffer[i] != i)
			errx(EXIT_FAILURE, "write %d carried %d", i, b.buffer[i]);
	close_pair(&a, &b);
}
