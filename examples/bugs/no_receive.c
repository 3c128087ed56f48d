/* A send needs a receive that is posted already. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	POST_SEND(a, IBV_WR_SEND, SGE(a, 0, 64), SIGNALED);
	await_completion(&a);
	POST_RECV(b, 1, SGE(b, 0, 64)); /* BUG: too late */
	close_pair(&a, &b);
}
