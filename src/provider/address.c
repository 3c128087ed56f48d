/* Address handles. */
#include "device/grh.h"
#include "driver/qp_rules.h"
#include "fabric/gids.h"
#include "provider/queues.h"
#include "provider/verbs.h"

#include <stdlib.h>

struct ibv_ah *provider_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ah *ah = object_alloc(sizeof(*ah));
	int error = ah ? route_from_attr(attr, &ah->route) : ENOMEM;

	if (error) {
		free(ah);
		return verb_failed(error);
	}
	ah->verbs = (struct ibv_ah){.context = pd->context, .pd = pd};
	ah->dgid = attr->grh.dgid;
	pd_hold(pd);
	return &ah->verbs;
}

int provider_destroy_ah(struct ibv_ah *verbs)
{
	pd_release(verbs->pd);
	free(container_of(verbs, struct ah, verbs));
	return 0;
}

/* The reply to a multicast goes from the first GID of its family. */
static int reply_gid_index(const union ibv_gid *dgid)
{
	for (int i = 0; i < MAX_GIDS && gid_is_multicast(dgid); i++)
		if (!gid_is_empty(&directory->gids[i].gid) &&
		    gid_is_ipv4(&directory->gids[i].gid) == gid_is_ipv4(dgid))
			return i;
	return gid_index_of(dgid);
}

static int reply_address(uint8_t port, const struct ibv_wc *wc, const struct ibv_grh *grh,
			 struct ibv_ah_attr *attr)
{
	union ibv_gid dgid;
	struct route route;

	*attr = (struct ibv_ah_attr){
		.dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = port};
	if (!(wc->wc_flags & IBV_WC_GRH))
		return 0;
	if (!grh || !grh_parse((const uint8_t *)grh, &attr->grh.dgid, &dgid, &route))
		return refuse(EINVAL, "the 40 bytes given as a GRH hold neither an IPv4 nor an IPv6 header");

	int index = reply_gid_index(&dgid);

	if (index < 0)
		return refuse(ENOENT, "the GRH is addressed to %s, which is not a GID of the port",
			      GID(&dgid));
	attr->is_global = 1;
	attr->grh.sgid_index = (uint8_t)index;
	attr->grh.flow_label = route.flow_label;
	attr->grh.traffic_class = route.traffic_class;
	attr->grh.hop_limit = route.hop_limit;
	return 0;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh,
			struct ibv_ah_attr *attr)
{
	(void)context;
	return verb_status(reply_address(port, wc, grh, attr)) ? -1 : 0;
}

struct ibv_ah *provider_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
					  uint8_t port)
{
	struct ibv_ah_attr attr;
	int error = reply_address(port, wc, grh, &attr);

	return error ? verb_failed(error) : provider_create_ah(pd, &attr);
}
