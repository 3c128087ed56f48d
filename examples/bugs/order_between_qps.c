/* Nothing orders the requests of two QPs. Needs --chaos. */
#include "rig.h"

int main(void)
{
	struct end a, b, c, d;

	open_pair(&a, &b);
	open_pair(&c, &d);
	for (int i = 1; i <= DEPTH; i++) {
		a.buffer[0] = (char)i;
		POST_RECV(d, 1, SGE(d, 0, 1));
		POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 1), SIGNALED, REMOTE(b, 0));
		POST_SEND(c, IBV_WR_SEND, SGE(c, 0, 1), SIGNALED); /* BUG: says "written" on another QP */
		await_completion(&d);
		if (b.buffer[0] != i)
			errx(EXIT_FAILURE, "notice %d came before its data", i);
		await_completion(&a);
		await_completion(&c);
	}
	close_pair(&a, &b);
	close_pair(&c, &d);
}
