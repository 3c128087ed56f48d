/* A key that travels in network byte order has to be converted back. */
#include "rig.h"

#include <endian.h>

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);

	uint32_t rkey = htobe32(b.mr->rkey); /* BUG: no be32toh() follows */

	POST_SEND(a, IBV_WR_RDMA_WRITE, SGE(a, 0, 64), SIGNALED, .wr.rdma = {(uintptr_t)b.buffer, rkey});
	await_completion(&a);
	close_pair(&a, &b);
}
