/* A receive must have room for the whole message. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	POST_RECV(b, 1, SGE(b, 0, sizeof(b.buffer))); /* BUG: the size of a pointer */
	POST_SEND(a, IBV_WR_SEND, SGE(a, 0, 64), SIGNALED);
	await_completion(&a);
	close_pair(&a, &b);
}
