#include "fabric/gids.h"

#include <arpa/inet.h>

struct gid_text gid_text(const union ibv_gid *gid)
{
	struct gid_text out = {""};

	inet_ntop(AF_INET6, gid->raw, out.text, sizeof(out.text));
	return out;
}
