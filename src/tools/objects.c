#include "tools/objects.h"

#include "tools/call.h"
#include "tools/findings.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct object {
	const void *address;
	const void *site;
	enum object_kind kind;
	pid_t creator; /* a forked child does not answer for its parent's objects */
	struct object_name name;
};

static const struct {
	const char *noun;
	enum verb destroyer;
} kinds[OBJECT_KINDS] = {
	[OBJECT_DEVICE_LIST] = {"device list", VERBS},
	[OBJECT_CONTEXT] = {"context", VERB_close_device},
	[OBJECT_PD] = {"PD", VERB_dealloc_pd},
	[OBJECT_TD] = {"thread domain", VERB_dealloc_td},
	[OBJECT_XRCD] = {"XRC domain", VERB_close_xrcd},
	[OBJECT_MR] = {"MR", VERB_dereg_mr},
	[OBJECT_MW] = {"MW", VERB_dealloc_mw},
	[OBJECT_DM] = {"device memory", VERB_free_dm},
	[OBJECT_CHANNEL] = {"completion channel", VERB_destroy_comp_channel},
	[OBJECT_CQ] = {"CQ", VERB_destroy_cq},
	[OBJECT_SRQ] = {"SRQ", VERB_destroy_srq},
	[OBJECT_QP] = {"QP", VERB_destroy_qp},
	[OBJECT_AH] = {"AH", VERB_destroy_ah},
};

static void *books; /* a tree of struct object */

#define FIELD_OF(type, field) (((const struct type *)object)->field)
#define NAMED(format, ...) \
	(snprintf(name.text, sizeof(name.text), "%s" format, kinds[kind].noun, ##__VA_ARGS__), name)

/* The numbers are descriptors, or those that explanations and `verbena status` use. */
struct object_name object_name(enum object_kind kind, const void *object)
{
	struct object_name name = {"NULL"};

	if (!object)
		return name;
	switch (kind) {
	case OBJECT_DEVICE_LIST:
		return (struct object_name){"[" DEVICE_NAME "]"};
	case OBJECT_CONTEXT:
		return NAMED(" fd %d", FIELD_OF(ibv_context, cmd_fd));
	case OBJECT_PD:
		return NAMED(" %u", FIELD_OF(ibv_pd, handle));
	case OBJECT_MR:
		return NAMED(" lkey %#x rkey %#x", FIELD_OF(ibv_mr, lkey), FIELD_OF(ibv_mr, rkey));
	case OBJECT_MW:
		return NAMED(" rkey %#x", FIELD_OF(ibv_mw, rkey));
	case OBJECT_DM:
		return NAMED(" %u", FIELD_OF(ibv_dm, handle));
	case OBJECT_CHANNEL:
		return NAMED(" fd %d", FIELD_OF(ibv_comp_channel, fd));
	case OBJECT_CQ:
		return NAMED(" %u", FIELD_OF(ibv_cq, handle));
	case OBJECT_SRQ:
		return NAMED(" %u", FIELD_OF(ibv_srq, handle));
	case OBJECT_QP:
		return NAMED(" %#x", FIELD_OF(ibv_qp, qp_num));
	default:
		return NAMED(" %p", object);
	}
}

static int order_of(uintptr_t a, uintptr_t b)
{
	return (a > b) - (a < b);
}

static int by_address(const void *a, const void *b)
{
	return order_of((uintptr_t)((const struct object *)a)->address,
			(uintptr_t)((const struct object *)b)->address);
}

static void enter(struct object *record)
{
	checks_lock();

	struct object **entry = tsearch(record, &books, by_address);

	if (entry && *entry != record) /* its predecessor went without a verb that we watch */
		**entry = *record;
	if (!entry || *entry != record)
		free(record);
	checks_unlock();
}

void object_add(enum object_kind kind, const void *object, const void *site)
{
	/* librdmacm keeps the contexts that it opens, and gives the program no way to close them. */
	if (kind == OBJECT_DEVICE_LIST || (kind == OBJECT_CONTEXT && site_is_in_library(site)))
		return;

	struct object *record = malloc(sizeof(*record));

	if (!record)
		return;
	*record = (struct object){object, site_in_program(site), kind, getpid(), object_name(kind, object)};
	enter(record);
}

struct object *object_take(const void *object)
{
	struct object key = {.address = object};

	if (!tools()->check)
		return NULL;
	checks_lock();

	struct object **entry = tfind(&key, &books, by_address);
	struct object *record = entry ? *entry : NULL;

	tdelete(&key, &books, by_address);
	checks_unlock();
	return record;
}

void object_settle(struct object *record, bool gone)
{
	if (record && !gone)
		enter(record);
	else
		free(record);
}

/* The objects of one kind from one call site. */
struct leak {
	const struct object *first;
	size_t count;
};

static int by_origin(const void *left, const void *right)
{
	const struct object *a = ((const struct leak *)left)->first, *b = ((const struct leak *)right)->first;

	return a->kind != b->kind ? order_of(a->kind, b->kind)
				  : order_of((uintptr_t)a->site, (uintptr_t)b->site);
}

static void gather_leak(const void *node, VISIT visit, void *leaks)
{
	struct leak key = {*(const struct object *const *)node, 1};

	if ((visit != postorder && visit != leaf) || key.first->creator != getpid())
		return;

	struct leak **known = tfind(&key, leaks, by_origin);
	struct leak *leak = known ? NULL : malloc(sizeof(*leak));

	if (known)
		(*known)->count++;
	if (!leak)
		return;
	*leak = key;
	if (!tsearch(leak, leaks, by_origin))
		free(leak);
} // NOLINT(clang-analyzer-unix.Malloc): the tree has it

static void report_leak(const void *node, VISIT visit, int depth)
{
	const struct leak *leak = *(const struct leak *const *)node;
	const struct object *first = leak->first;
	char others[48] = "";

	(void)depth;
	if (visit != postorder && visit != leaf)
		return;
	if (leak->count > 1)
		snprintf(others, sizeof(others), ", and %zu more like it", leak->count - 1);
	REPORT(FINDING_LEAK, first, "%s was leaked%s: no %s before exit; created in %s", first->name.text,
	       others, verb_name(kinds[first->kind].destroyer), SITE(first->site));
}

void objects_report_leaks(void)
{
	void *leaks = NULL;

	checks_lock();
	twalk_r(books, gather_leak, &leaks);
	twalk(leaks, report_leak);
	tdestroy(leaks, free);
	checks_unlock();
}
