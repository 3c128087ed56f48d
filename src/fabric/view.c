/* Mappings are made under the view lock and never removed, so a stale pointer always leads to memory. */
#include "fabric/view.h"

#include "base/lock.h"
#include "base/sys.h"
#include "fabric/descriptors.h"

#include <errno.h>

/* How long a new function waits for this process's other threads to leave the view that it needs. */
enum { RECYCLE_WAIT_NS = 2 * NS_PER_S };

struct function function_views[MAX_FUNCTIONS];

static _Atomic uint32_t view_limit; /* no view from this one on has been used */

static uint64_t level_bytes(unsigned level)
{
	return bit(VIEW_FIRST_SHIFT + 2 * level);
}

_Static_assert(FUNCTION_BYTES == UINT64_C(1) << (VIEW_FIRST_SHIFT + 2 * (VIEW_LEVELS - 1)),
	       "the last level holds a whole function");

/* Over the addresses of `old`, unless that is NULL. */
static char *map_file(char *old, unsigned level, int fd)
{
	char *mapping = sys_mmap(old, level_bytes(level), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_NORESERVE | (old ? MAP_FIXED : 0), fd, 0);

	if (mapping)
		sys_madvise(mapping, level_bytes(level), MADV_DONTDUMP);
	return mapping;
}

/* For when address space is short: takes the addresses of a view that has no function. */
static char *take_over_addresses(unsigned level, int fd)
{
	for (struct function *idle = function_views; idle < function_views + load_relaxed(&view_limit);
	     idle++) {
		char *addresses = idle->levels[level];

		if (addresses && !load_relaxed(&idle->id)) {
			idle->levels[level] = NULL;
			return map_file(addresses, level, fd);
		}
	}
	return NULL;
}

static int map_level(struct function *view, unsigned level, int fd)
{
	char *mapping = map_file(view->levels[level], level, fd);

	if (!mapping && errno == ENOMEM)
		mapping = take_over_addresses(level, fd);
	if (!mapping)
		return errno;
	view->levels[level] = mapping;
	if (!level)
		view->tables = (struct function_tables *)(void *)mapping;
	store_relaxed(&view->base, mapping);
	store_release(&view->mapped_bytes, level_bytes(level));
	return 0;
}

/* The function's file, or -1 with errno set. */
static int fetch_file(uint32_t id)
{
	uint64_t handle = directory->functions[id % MAX_FUNCTIONS].memory;

	atomic_thread_fence(memory_order_acquire);
	return descriptor_fetch(function_exists(id) ? handle : 0);
}

static bool claimed_by_another_thread(uint32_t id)
{
	uint32_t space = load_relaxed(&membership->space);
	uint32_t limit = MIN(load_acquire(&directory->agent_limit), MAX_AGENTS);

	fence_publish();
	for (uint32_t i = 0; i < limit; i++) {
		struct agent_slot *agent = &directory->agents[i];

		if (load_relaxed(&agent->space) != space ||
		    (load_acquire(&agent->activity) & AGENT_MODE_MASK) == AGENT_IDLE)
			continue;
		for (unsigned side = 0; side < SIDES; side++)
			if (load_acquire(&agent->claims[side].function) == id && agent->tid != gettid())
				return true;
	}
	return false;
}

/* Lets go of what this process keeps for functions that have gone: apertures hold their memory. */
static void retire_views(void)
{
	bool any = false;

	for (struct function *view = function_views; view < function_views + load_relaxed(&view_limit);
	     view++) {
		uint32_t id = load_relaxed(&view->id);

		if (id && !function_exists(id) && !claimed_by_another_thread(id)) {
			store_release(&view->id, 0);
			function_forget_apertures(view);
			any = true;
		}
	}
	if (any)
		descriptors_age();
}

/* EBUSY while the view's last function is in use. */
static int point_view_at(struct function *view, uint32_t id)
{
	if (load_relaxed(&view->id) == id)
		return 0;
	retire_views();
	if (load_relaxed(&view->id))
		return EBUSY;

	int fd = fetch_file(id);
	int error = fd < 0 ? errno : 0;

	for (unsigned level = 0; level < VIEW_LEVELS && !error; level++)
		if (!level || view->levels[level])
			error = map_level(view, level, fd);
	if (fd >= 0)
		sys_close(fd);
	if (error)
		return error;
	store_relaxed(&view_limit, MAX(load_relaxed(&view_limit), id % MAX_FUNCTIONS + 1));
	store_release(&view->id, id);
	return 0;
}

struct function *function_attach(uint32_t id)
{
	struct function *view = &function_views[id % MAX_FUNCTIONS];
	uint64_t deadline_ns = now_ns() + RECYCLE_WAIT_NS;
	unsigned rounds = BACKOFF_YIELDS_FROM;
	int error = ENOENT;

	while (function_exists(id)) {
		pthread_mutex_lock(&membership->view_lock);
		error = point_view_at(view, id);
		pthread_mutex_unlock(&membership->view_lock);
		if (!error)
			return view;
		if (error != EBUSY || now_ns() > deadline_ns)
			break;
		backoff(&rounds);
	}
	errno = error;
	return NULL;
}

struct function *function_by_number(enum number_kind kind, uint32_t number, uint32_t *index)
{
	uint64_t block =
		load_acquire(&directory->number_blocks[kind][(number >> NUMBER_BLOCK_SHIFT) % NUMBER_BLOCKS]);

	*index = (uint32_t)(block + low_bits(number, NUMBER_BLOCK_SHIFT));
	return function_find((uint32_t)(block >> 32));
}

static bool grow(struct function *view, uint64_t end)
{
	unsigned level = 0;

	while (level_bytes(level) < end)
		level++;
	pthread_mutex_lock(&membership->view_lock);

	int fd = load_relaxed(&view->mapped_bytes) < end ? fetch_file(load_relaxed(&view->id)) : -1;

	if (fd >= 0) {
		map_level(view, level, fd);
		sys_close(fd);
	}
	pthread_mutex_unlock(&membership->view_lock);
	return load_acquire(&view->mapped_bytes) >= end;
}

void *function_bytes(struct function *function, uint64_t address, uint64_t length)
{
	if (!range_within(address, length, 0, load_acquire(&function->mapped_bytes)) &&
	    !(range_within(address, length, 0, FUNCTION_BYTES) && grow(function, address + length)))
		return NULL;
	return load_relaxed(&function->base) + address;
}

void *function_at_slowly(struct function *function, uint64_t address, uint64_t length)
{
	static OWN_LINE char scratch[FUNCTION_AT_MAX_BYTES];
	void *bytes = function_bytes(function, address, length);

	return bytes ? bytes : scratch;
}
