/*
 * Verbs that the device does not have. Programs call them to find that out, so they fail silently.
 * Each must still be exported: libibverbs' own would read private state that our objects lack.
 */
#include "preload/newer_verbs.h"

#include <errno.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter): the signatures are not ours */

static int unsupported(void)
{
	errno = EOPNOTSUPP;
	return EOPNOTSUPP;
}

static void *no_object(void)
{
	unsupported();
	return NULL;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
				 int access)
{
	return no_object();
}

int ibv_dm_export_dmabuf_fd(struct ibv_dm *dm)
{
	unsupported();
	return -1;
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return unsupported();
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return unsupported();
}

/* Neither link builds Ethernet frames, so there is no MAC address to resolve. This verb's errors are
 * negative. */
int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
				uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid)
{
	return -unsupported();
}

/* libibverbs too ignores drivers that register in this obsolete way. */
void ibv_register_driver(const char *name, void *init)
{
}

struct ibv_dmah *ibv_alloc_dmah(struct ibv_context *context, struct ibv_dmah_init_attr *attr)
{
	return no_object();
}

int ibv_dealloc_dmah(struct ibv_dmah *dmah)
{
	return unsupported();
}

int _ibv_query_comp_cntr_caps(struct ibv_context *context, struct ibv_comp_cntr_caps *caps, size_t caps_size)
{
	memset(caps, 0, caps_size);
	return unsupported();
}

struct ibv_comp_cntr *ibv_create_comp_cntr(struct ibv_context *context,
					   struct ibv_comp_cntr_init_attr *cc_attr)
{
	return no_object();
}

int ibv_destroy_comp_cntr(struct ibv_comp_cntr *comp_cntr)
{
	return unsupported();
}

int ibv_set_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t value)
{
	return unsupported();
}

int ibv_set_err_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t value)
{
	return unsupported();
}

int ibv_inc_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t amount)
{
	return unsupported();
}

int ibv_inc_err_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t amount)
{
	return unsupported();
}

int ibv_read_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t *value)
{
	return unsupported();
}

int ibv_read_err_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t *value)
{
	return unsupported();
}

int ibv_qp_attach_comp_cntr(struct ibv_qp *qp, struct ibv_comp_cntr *comp_cntr,
			    struct ibv_qp_attach_comp_cntr_attr *attr)
{
	return unsupported();
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
