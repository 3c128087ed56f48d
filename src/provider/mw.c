/* Allocating memory windows. Binding and invalidating them are work requests, which the engine runs. */
#include "base/explain.h"
#include "device/window.h"
#include "driver/keys.h"
#include "provider/mr.h"

#include <stdlib.h>

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct function *function = function_of(pd->context);

	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return verb_failed(refuse(EINVAL, "a memory window has type 1 or 2, not %d", type));

	struct ibv_mw *mw = malloc(sizeof(*mw));
	uint32_t index;

	if (!mw)
		return verb_failed(refuse(ENOMEM, "no memory for a memory window"));

	int error = key_alloc(function, type == IBV_MW_TYPE_1 ? KEY_MW_TYPE_1 : KEY_MW_TYPE_2, pd->handle,
			      &index);

	if (error) {
		free(mw);
		return verb_failed(error);
	}
	*mw = (struct ibv_mw){
		.context = pd->context,
		.pd = pd,
		.rkey = key_at(function, index)->rkey,
		.handle = index,
		.type = type,
	};
	pd_hold(pd);
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	struct function *function = function_of(mw->context);
	const struct key_context *key = key_at(function, mw->handle);

	if (!load_acquire(&key->slot.live) || !key_kind_is_window(key->kind))
		return verb_status(
			refuse(EINVAL, "the context has no memory window with handle %u", mw->handle));
	window_unbind(function, mw->handle);
	key_free(function, mw->handle);
	pd_release(mw->pd);
	free(mw);
	return 0;
}

void install_window_verbs(struct verbs_context *verbs)
{
	verbs->context.ops.alloc_mw = alloc_mw;
	verbs->context.ops.dealloc_mw = dealloc_mw;
}
