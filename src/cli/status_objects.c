/* Reads contexts with no lock, so that a stopped program cannot hold up its own status. An object that is
 * changing may show a mixture of before and after. */
#include "cli/status_objects.h"

#include "base/settings.h"
#include "driver/driver.h"
#include "driver/geometry.h"
#include "driver/keys.h"
#include "driver/pbl.h"

#define NAME_OF(names, value) ((value) < ARRAY_SIZE(names) && (names)[value] ? (names)[value] : "unknown")

static const char *const qp_types[] = {
	[IBV_QPT_RC] = "RC",
	[IBV_QPT_UC] = "UC",
	[IBV_QPT_UD] = "UD",
	[IBV_QPT_XRC_SEND] = "XRC_SEND",
	[IBV_QPT_XRC_RECV] = "XRC_RECV",
};

static const char *const qp_states[] = {
	[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR", [IBV_QPS_RTS] = "RTS",
	[IBV_QPS_SQD] = "SQD",     [IBV_QPS_SQE] = "SQE",   [IBV_QPS_ERR] = "ERR",
};

static const char *const mr_kinds[] = {
	[KEY_MR] = "memory",
	[KEY_MR_ON_DEMAND] = "on-demand",
	[KEY_MR_DEVICE] = "device",
	[KEY_MR_NULL] = "null",
};

static json_t *hex(uint64_t value)
{
	return json_sprintf("0x%lx", value);
}

static struct layout layout_of(struct mtr_region map, uint64_t length)
{
	return (struct layout){
		.length = length,
		.page_size = map.page_shift ? bit(map.page_shift) : 0,
		.entries = map.pages,
		.ba_page_size = map.ba_shift ? bit(map.ba_shift) : 0,
		.hops = map.hops,
		.table_bytes = mtr_table_bytes(&map),
	};
}

static void show_ring(struct outline *outline, const char *name, const struct ring *ring)
{
	struct layout layout = layout_of(ring->map, bit(ring->depth_shift + ring->stride_shift));

	if (layout.entries)
		outline_leaf(outline, "buffer",
			     json_pack("{ss sI sI}", "name", name, "depth",
				       (json_int_t)bit(ring->depth_shift), "stride",
				       (json_int_t)bit(ring->stride_shift)),
			     &layout);
}

struct named_ring {
	const char *name;
	const struct ring *ring;
};

static void show_queue(struct outline *outline, const char *label, json_t *fields,
		       const struct named_ring rings[static QP_REGIONS])
{
	outline_open(outline, label, fields, NULL);
	outline_open_list(outline, "buffers");
	for (unsigned i = 0; i < QP_REGIONS && rings[i].name; i++)
		show_ring(outline, rings[i].name, rings[i].ring);
	outline_close_list(outline);
	outline_close(outline);
}

#define RINGS(...) ((const struct named_ring[QP_REGIONS]){__VA_ARGS__})

static void show_pd(struct outline *outline, struct function *function, uint32_t index)
{
	outline_leaf(
		outline, "PD",
		json_pack("{si si}", "handle", index, "users", load_relaxed(&pd_at(function, index)->users)),
		NULL);
}

static void show_mr(struct outline *outline, struct function *function, uint32_t index)
{
	const struct key_context *mr = key_at(function, index);
	struct layout layout = layout_of(mr->pbl, mr->length);

	if (key_kind_is_window(mr->kind))
		return;

	uint64_t shared_bytes = mr->kind == KEY_MR_DEVICE ? mr->length : pbl_aperture_bytes(function, mr);

	outline_leaf(outline, "MR",
		     json_pack("{si ss si so so so so sI}", "handle", index, "kind",
			       NAME_OF(mr_kinds, mr->kind), "pd", mr->pd, "lkey", hex(mr->lkey), "rkey",
			       hex(mr->rkey), "iova", hex(mr->iova), "access", hex(mr->access),
			       "shared_bytes", (json_int_t)shared_bytes),
		     &layout);
}

static void show_mw(struct outline *outline, struct function *function, uint32_t index)
{
	const struct key_context *mw = key_at(function, index);

	if (!key_kind_is_window(mw->kind))
		return;

	json_t *fields = json_pack("{si si si so}", "handle", index, "type",
				   mw->kind == KEY_MW_TYPE_1 ? 1 : 2, "pd", mw->pd, "rkey", hex(mw->rkey));

	if (load_acquire(&mw->valid))
		json_object_update_new(fields,
				       json_pack("{si so so sI}", "mr", mw->mr, "iova", hex(mw->iova),
						 "access", hex(mw->access), "bytes", (json_int_t)mw->length));
	outline_leaf(outline, "MW", fields, NULL);
}

static void show_dm(struct outline *outline, struct function *function, uint32_t index)
{
	outline_leaf(outline, "device memory",
		     json_pack("{si si}", "handle", index, "bytes", dm_at(function, index)->length), NULL);
}

static void show_eq(struct outline *outline, struct function *function, uint32_t index)
{
	const struct eq_context *eq = eq_at(function, index);

	show_queue(outline, "EQ",
		   json_pack("{si ss}", "handle", index, "events",
			     eq->asynchronous ? "asynchronous" : "completion"),
		   RINGS({"eqe", &eq->ring}));
}

static void show_cq(struct outline *outline, struct function *function, uint32_t index)
{
	const struct cq_context *cq = cq_at(function, index);

	show_queue(outline, "CQ",
		   json_pack("{si si sI}", "handle", index, "capacity", cq->capacity, "completions",
			     (json_int_t)cq->produced),
		   RINGS({"cqe", &cq->ring}));
}

static void show_srq(struct outline *outline, struct function *function, uint32_t index)
{
	const struct srq_context *srq = srq_at(function, index);

	show_queue(
		outline, "SRQ",
		json_pack("{si si si}", "handle", index, "pd", srq->pd, "limit", load_relaxed(&srq->limit)),
		RINGS({"srq", &srq->wqes}, {"idx", &srq->indices}));
}

static void show_qp(struct outline *outline, struct function *function, uint32_t index)
{
	const struct qp_context *qp = qp_at(function, index);
	unsigned state = load_acquire(&qp->state);
	json_t *fields = json_pack("{si ss ss si}", "qpn", qp->qpn, "type", NAME_OF(qp_types, qp->type),
				   "state", NAME_OF(qp_states, state), "pd", qp->pd);

	if (qp->type != IBV_QPT_UD && state >= IBV_QPS_RTR)
		json_object_set_new(fields, "dest_qpn", json_integer(qp->dest_qpn));
	show_queue(outline, "QP", fields, RINGS({"sq", &qp->sq}, {"sge", &qp->sges}, {"rq", &qp->rq}));
}

static const struct {
	const char *name;
	enum table table;
	void (*show)(struct outline *outline, struct function *function, uint32_t index);
} lists[] = {
	{"pds", TABLE_PD, show_pd},    {"mrs", TABLE_KEY, show_mr}, {"mws", TABLE_KEY, show_mw},
	{"dms", TABLE_DM, show_dm},    {"eqs", TABLE_EQ, show_eq},  {"cqs", TABLE_CQ, show_cq},
	{"srqs", TABLE_SRQ, show_srq}, {"qps", TABLE_QP, show_qp},
};

void outline_objects(struct outline *outline, struct function *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		outline_open_list(outline, lists[i].name);
		for (uint32_t index = 0; index < slot_limit(function, lists[i].table); index++)
			if (load_acquire(&slot_at(function, lists[i].table, index)->live))
				lists[i].show(outline, function, index);
		outline_close_list(outline);
	}
}
