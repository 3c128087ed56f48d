/* Each request registers its buffer, and none deregisters it. Needs --check. */
#include "rig.h"

int main(void)
{
	struct end a = open_end();
	struct ibv_pd *pd = ibv_alloc_pd(a.context);

	MUST(pd);
	for (int i = 0; i < 3; i++)
		MUST(ibv_reg_mr(pd, a.buffer, 64, 0)); /* BUG: no ibv_dereg_mr() */
	close_end(&a);
}
