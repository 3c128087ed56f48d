#include "daemon/functions.h"

#include "base/sys.h"
#include "daemon/ids.h"
#include "daemon/lifetime.h"
#include "daemon/memory_file.h"
#include "daemon/wire_port.h"
#include "device/revoke.h"
#include "driver/xrc.h"
#include "fabric/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>

struct function_list hosted_functions;

static struct hosted_function slots[MAX_FUNCTIONS];
static struct id_pool ids;

struct hosted_function *hosted_function_in_slot(uint32_t slot)
{
	return slots[slot].id ? &slots[slot] : NULL;
}

struct hosted_function *hosted_function(uint32_t id)
{
	return id && slots[id % MAX_FUNCTIONS].id == id ? &slots[id % MAX_FUNCTIONS] : NULL;
}

static int create_file(struct hosted_function *function, uint32_t creator)
{
	struct function_slot *slot = &directory->functions[function->id % MAX_FUNCTIONS];
	int fd = memory_file_create("verbena-function", FUNCTION_BYTES);

	if (fd < 0)
		return errno;

	int error = handle_keep(&function->handles, fd, &function->file);

	close(fd);
	if (error)
		return error;
	slot->memory = function->file;
	slot->creator = creator;
	store_release(&directory->function_limit, ids.fresh);
	store_release(&slot->id, function->id);
	function->view = function_attach(function->id);
	return function->view ? 0 : errno;
}

static void init_control_page(const struct hosted_function *function)
{
	struct control_page *control = control_of(function->view);

	if (getrandom(&control->key_salt, sizeof(control->key_salt), 0) < 0)
		control->key_salt = function->id;
	control->is_xrc_domain = function->is_xrc_domain;
	store_relaxed(&control->epoch, (uint64_t)function->id << 32);
	store_release(&control->id, function->id);
}

static void free_slot(struct hosted_function *function)
{
	store_release(&directory->functions[function->id % MAX_FUNCTIONS].id, 0);
	handles_drop(&function->handles);
	id_give_back(&ids, function->id);
	function->id = 0;
}

int function_create(uint32_t creator, bool is_xrc_domain, struct hosted_function **created)
{
	uint32_t id = id_take(&ids);
	struct hosted_function *function = &slots[id % MAX_FUNCTIONS];

	if (!id)
		return ENOSPC;
	*function = (struct hosted_function){.id = id, .is_xrc_domain = is_xrc_domain};

	int error = create_file(function, creator);

	if (error) {
		free_slot(function);
		return error;
	}
	init_control_page(function);
	LIST_INSERT_HEAD(&hosted_functions, function, link);
	lifetime_hold();
	*created = function;
	return 0;
}

/* By the directory's record, as the function's own may be scribbled on or half written. */
static void free_number_blocks(uint32_t id)
{
	for (unsigned kind = 0; kind < NUMBER_KINDS; kind++) {
		uint32_t last = MIN(load_relaxed(&directory->next_block[kind]), NUMBER_BLOCKS - 1);

		for (uint32_t block = 0; block <= last; block++)
			if (load_relaxed(&directory->number_blocks[kind][block]) >> 32 == id)
				store_release(&directory->number_blocks[kind][block], 0);
	}
}

static void free_multicast_attachments(uint32_t id)
{
	uint32_t limit = MIN(load_acquire(&directory->multicast_limit), MAX_MULTICAST_ATTACHMENTS);

	for (uint32_t i = 0; i < limit; i++) {
		struct multicast_attachment *attachment = &directory->multicast[i];

		if (load_relaxed(&attachment->function) == id) {
			store_relaxed(&attachment->qpn, 0);
			store_release(&attachment->function, 0);
		}
	}
}

/* Peers keep their mappings, so the memory has to be taken from under them. The control page stays, for
 * its epoch. */
static void free_memory(const struct hosted_function *function)
{
	uint64_t kept = align_up(sizeof(struct control_page), (uint64_t)getpagesize());
	int fd = descriptor_fetch(function->file);

	if (fd < 0)
		return;
	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)kept,
		  (off_t)(FUNCTION_BYTES - kept));
	close(fd);
}

void function_destroy(struct hosted_function *function)
{
	struct hosted_function *other;

	LIST_REMOVE(function, link);
	store_release(&directory->functions[function->id % MAX_FUNCTIONS].id, 0);
	store_release(&control_of(function->view)->id, 0);
	function_changed(function->view);
	revoke_pending_syscalls(function->id);
	free_number_blocks(function->id);
	free_multicast_attachments(function->id);
	free_memory(function);
	LIST_FOREACH(other, &hosted_functions, link)
		if (other->is_xrc_domain)
			xrc_forget_function(other->view, function->id);
	free_slot(function);
	wire_port_review();
	lifetime_release();
}

int serve_publish_fd(struct request *request)
{
	struct hosted_function *function = hosted_function(request->message->function);

	if (!function)
		return ENODEV;
	return handle_keep(&function->handles, request->fd_in, &request->message->arguments[0]);
}
