/* Copies between the kernel's form of a structure and the verbs form. librdmacm uses these on CM replies. */
#include "preload/newer_verbs.h"

#include <string.h>

/* The two forms name their fields alike, so a list of names is the whole conversion. */
#define COPY(field) to->field = (typeof(to->field))from->field;
#define COPY_CAP(field) to->cap.field = from->field;

/* clang-format off */
#define AH_FIELDS(each) \
	each(grh.flow_label) each(grh.sgid_index) each(grh.hop_limit) each(grh.traffic_class) \
	each(dlid) each(sl) each(src_path_bits) each(static_rate) each(is_global) each(port_num)

/* Without qp_state, which the caller chose before it asked. */
#define QP_FIELDS(each) \
	each(cur_qp_state) each(path_mtu) each(path_mig_state) each(qkey) each(rq_psn) each(sq_psn) \
	each(dest_qp_num) each(qp_access_flags) each(pkey_index) each(alt_pkey_index) \
	each(en_sqd_async_notify) each(sq_draining) each(max_rd_atomic) each(max_dest_rd_atomic) \
	each(min_rnr_timer) each(port_num) each(timeout) each(retry_cnt) each(rnr_retry) \
	each(alt_port_num) each(alt_timeout)

#define CAP_FIELDS(each) \
	each(max_send_wr) each(max_recv_wr) each(max_send_sge) each(max_recv_sge) each(max_inline_data)

#define PATH_FIELDS(each) \
	each(dlid) each(slid) each(raw_traffic) each(flow_label) each(hop_limit) each(traffic_class) \
	each(reversible) each(numb_path) each(pkey) each(sl) each(mtu_selector) each(mtu) \
	each(rate_selector) each(rate) each(packet_life_time_selector) each(packet_life_time) \
	each(preference)
/* clang-format on */

void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to, const struct ib_uverbs_ah_attr *from)
{
	memcpy(&to->grh.dgid, from->grh.dgid, sizeof(to->grh.dgid));
	AH_FIELDS(COPY)
}

void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, const struct ib_uverbs_qp_attr *from)
{
	ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
	ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
	QP_FIELDS(COPY)
	CAP_FIELDS(COPY_CAP)
}

void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to, const struct ib_user_path_rec *from)
{
	memcpy(&to->dgid, from->dgid, sizeof(to->dgid));
	memcpy(&to->sgid, from->sgid, sizeof(to->sgid));
	PATH_FIELDS(COPY)
}

void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to, const struct ibv_sa_path_rec *from)
{
	memcpy(to->dgid, &from->dgid, sizeof(to->dgid));
	memcpy(to->sgid, &from->sgid, sizeof(to->sgid));
	PATH_FIELDS(COPY)
}
