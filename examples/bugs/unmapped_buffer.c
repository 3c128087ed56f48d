/* A card goes on with the pages that it has pinned, which the program no longer has. Needs --check. */
#include "rig.h"

#include <sys/mman.h>

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	POST_RECV(b, 1, SGE(b, 0, 64)); /* BUG: outlives its buffer */
	MUST(!munmap(b.buffer, BUFFER_BYTES));
	close_pair(&a, &b);
}
