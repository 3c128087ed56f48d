#include "driver/multicast.h"

#include "base/explain.h"
#include "device/opcodes.h"
#include "fabric/gids.h"
#include "wire/wire.h"

#include <errno.h>

static struct multicast_attachment *find(const struct qp_context *qp, const union ibv_gid *group)
{
	uint32_t limit = MIN(load_acquire(&directory->multicast_limit), MAX_MULTICAST_ATTACHMENTS);

	for (struct multicast_attachment *entry = directory->multicast; entry < directory->multicast + limit;
	     entry++)
		if (load_acquire(&entry->qpn) == qp->qpn && gid_equal(&entry->group, group))
			return entry;
	return NULL;
}

int multicast_attach(struct function *function, struct qp_context *qp, const union ibv_gid *group)
{
	if (qp->type != IBV_QPT_UD)
		return refuse(EINVAL, "QP %#x is of type %s, and only UD QPs join multicast groups", qp->qpn,
			      qp_type_name(qp->type));
	if (!gid_is_multicast(group))
		return refuse(EINVAL, "GID %s is not a multicast group", GID(group));
	if (find(qp, group))
		return 0;
	for (uint32_t i = 0; i < MAX_MULTICAST_ATTACHMENTS; i++) {
		struct multicast_attachment *entry = &directory->multicast[i];
		uint32_t vacant = 0;

		if (load_relaxed(&entry->function))
			continue;
		raise_limit(&directory->multicast_limit, i + 1);
		if (!atomic_compare_exchange_strong(&entry->function, &vacant, load_relaxed(&function->id)))
			continue;
		entry->group = *group;
		store_release(&entry->qpn, qp->qpn);
		atomic_fetch_add(&qp->multicast_groups, 1);

		int error = wire_update_group(group);

		if (error)
			multicast_detach(qp, group);
		return error;
	}
	return refuse(ENOMEM, "the fabric has %d multicast attachments, which is its limit",
		      MAX_MULTICAST_ATTACHMENTS);
}

int multicast_detach(struct qp_context *qp, const union ibv_gid *group)
{
	struct multicast_attachment *entry = find(qp, group);

	if (!entry)
		return refuse(EINVAL, "QP %#x is not attached to multicast group %s", qp->qpn, GID(group));
	store_relaxed(&entry->qpn, 0);
	store_release(&entry->function, 0);
	atomic_fetch_sub(&qp->multicast_groups, 1);
	wire_update_group(group);
	return 0;
}
