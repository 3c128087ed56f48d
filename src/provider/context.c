/* The device, and opening and closing it. */
#include "provider/context.h"

#include "base/explain.h"
#include "base/sys.h"
#include "device/revoke.h"
#include "driver/eq.h"
#include "driver/uar.h"
#include "provider/observer.h"
#include "provider/verbs.h"
#include "wire/wire.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { COMPLETION_VECTORS = 64 };

/* Other providers look past the end of a device to see whether it is theirs. */
static struct {
	struct ibv_device verbs;
	char not_theirs[256];
} device = {.verbs = {
		    .node_type = IBV_NODE_CA,
		    .transport_type = IBV_TRANSPORT_IB,
		    .name = DEVICE_NAME,
		    .dev_name = "uverbs0",
		    .dev_path = "/sys/class/infiniband_verbs/uverbs0",
		    .ibdev_path = "/sys/class/infiniband/" DEVICE_NAME,
	    }};

const struct observer *observer;

void *object_alloc(size_t bytes)
{
	void *object = calloc(1, bytes);

	return object ? object : refuse(NULL, "no memory for an object of %zu bytes", bytes);
}

int check_context(const struct ibv_context *expected, const struct ibv_context *found, const char *object)
{
	return found == expected ? 0 : refuse(EINVAL, "the %s belongs to another device context", object);
}

struct ibv_device **provider_get_device_list(int *count)
{
	struct ibv_device **list = object_alloc(2 * sizeof(struct ibv_device *));

	if (count)
		*count = list != NULL;
	if (!list)
		return verb_failed(ENOMEM);
	list[0] = &device.verbs;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *verbs)
{
	return verbs->name;
}

__be64 ibv_get_device_guid(struct ibv_device *verbs)
{
	(void)verbs;
	return htobe64(DEVICE_GUID);
}

/* The index names a device to the kernel's netlink, where UCX would go and look for ours. */
int ibv_get_device_index(struct ibv_device *verbs)
{
	(void)verbs;
	return -1;
}

static int attach(struct context *context, const struct message *answer)
{
	void *control = NULL, *records = NULL;
	struct function *function = context->function = function_find(answer->function);

	if (!function)
		return refuse_in_fabric(errno, "cannot map the device's memory");

	int error = uar_map(function, uar_key(UAR_REGULAR, UAR_CONTROL_PAGE), sizeof(*context->control),
			    &control);

	if (error || (error = uar_map(function, uar_key(UAR_REGULAR, UAR_DOORBELL_RECORDS),
				      sizeof(*context->records), &records)))
		return error;
	context->control = control;
	context->records = records;
	context->objects = sys_reserve(sizeof(*context->objects));
	if (!context->objects)
		return refuse_in_fabric(ENOMEM, "cannot map a context's tables");
	error = eq_create(function, answer->arguments[0], true, &context->async_eq);
	if (error)
		sys_munmap(context->objects, sizeof(*context->objects));
	return error;
}

static void install_verbs(struct verbs_context *verbs)
{
	verbs->sz = sizeof(*verbs);
	verbs->context.device = &device.verbs;
	verbs->context.num_comp_vectors = COMPLETION_VECTORS;
	verbs->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	pthread_mutex_init(&verbs->context.mutex, NULL);
	install_query_verbs(verbs);
	install_domain_verbs(verbs);
	install_memory_verbs(verbs);
	install_cq_verbs(verbs);
	install_srq_verbs(verbs);
	install_qp_verbs(verbs);
	install_xrc_verbs(verbs);
}

/* Both of a context's descriptors hold its function alive. `imported_fd` becomes one of them, unless it is
 * -1. */
static int open_context(struct context *context, int imported_fd)
{
	struct ibv_context *verbs = &context->verbs.context;
	struct message call = {.call = imported_fd < 0 ? CALL_OPEN_FUNCTION : CALL_IMPORT_FUNCTION};
	int error = wire_join();

	if (error)
		return error;
	error = fabric_call(&call, imported_fd, &verbs->async_fd);
	if (error == EINVAL && imported_fd >= 0)
		return refuse(error, "descriptor %d is not the cmd_fd of a context in this fabric",
			      imported_fd);
	if (error)
		return refuse_in_fabric(error, "cannot open the device");
	verbs->cmd_fd =
		imported_fd < 0 ? fcntl(verbs->async_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : imported_fd;
	error = verbs->cmd_fd < 0 ? refuse_in_fabric(errno, "cannot open the device")
				  : attach(context, &call);
	if (!error)
		return 0;
	sys_close(verbs->async_fd);
	if (imported_fd < 0)
		sys_close(verbs->cmd_fd);
	return error;
}

static struct ibv_context *create_context(int imported_fd)
{
	struct context *context = object_alloc(sizeof(*context));
	int error = context ? open_context(context, imported_fd) : ENOMEM;

	if (error) {
		free(context);
		return verb_failed(error);
	}
	fabric_hold();
	install_verbs(&context->verbs);
	return &context->verbs.context;
}

struct ibv_context *provider_open_device(struct ibv_device *verbs)
{
	if (verbs != &device.verbs)
		return verb_failed(refuse(
			ENODEV, "ibv_open_device was given a device that ibv_get_device_list did not list"));
	return create_context(-1);
}

struct ibv_context *provider_import_device(int cmd_fd)
{
	if (fcntl(cmd_fd, F_GETFD) < 0)
		return verb_failed(refuse(
			EINVAL, "ibv_import_device was given descriptor %d, which is not open", cmd_fd));
	return create_context(cmd_fd);
}

/* The function's objects stay for as long as anyone holds it: a forked child, or an importer. */
int provider_close_device(struct ibv_context *verbs)
{
	struct context *context = to_context(verbs);
	struct message probe = {.call = CALL_PROBE_FUNCTION, .function = load_relaxed(&context->control->id)};

	sys_close(verbs->async_fd);
	sys_close(verbs->cmd_fd);

	int error = fabric_call(&probe, -1, NULL);

	if (error == EIO) { /* no daemon is left to end the function */
		store_release(&context->control->id, 0);
		function_changed(context->function);
	}
	if (error == ENODEV || error == EIO)
		revoke_function(probe.function);
	fabric_release();
	sys_munmap(context->objects, sizeof(*context->objects));
	free(context);
	return 0;
}
