/* One message overwrites the end of another. Needs --check. */
#include "rig.h"

int main(void)
{
	struct end a, b;

	open_pair(&a, &b);
	for (int i = 0; i < 4; i++)
		POST_RECV(b, i, SGE(b, i * 64, 100)); /* BUG: i * 100 */
	close_pair(&a, &b);
}
