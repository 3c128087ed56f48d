#include "daemon/spaces.h"

#include "base/sys.h"
#include "daemon/clients.h"
#include "daemon/engine.h"
#include "daemon/holders.h"
#include "daemon/ids.h"
#include "daemon/memory_file.h"
#include "daemon/wire_port.h"
#include "device/device.h"
#include "fabric/space.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>

static int directory_fd;
static struct id_pool ids;
static struct client *clients[MAX_SPACES];

int spaces_init(void)
{
	directory_fd = memory_file_create("verbena-directory", sizeof(struct directory));
	if (directory_fd < 0)
		return errno;

	struct directory *created =
		sys_mmap(NULL, sizeof(*created), PROT_READ | PROT_WRITE, MAP_SHARED, directory_fd, 0);

	if (!created || getrandom(&created->instance, sizeof(created->instance), 0) < 0)
		return errno;

	int error = fabric_host(created, serve_own_call);

	if (!error)
		created->daemon_space = load_relaxed(&membership->space);
	return error;
}

bool space_is_registered(uint32_t id)
{
	return clients[id % MAX_SPACES] && clients[id % MAX_SPACES]->space == id;
}

/* A process that has closed its link may live on with the slot's mutex on a thread's robust list. */
static uint32_t take_unheld_slot(void)
{
	for (unsigned tried = 0; tried < MAX_SPACES; tried++) {
		uint32_t id = id_take(&ids);

		if (!id || !space_life_holder(space_at(id)))
			return id;
		id_give_back(&ids, id);
	}
	return 0;
}

static void init_life(pthread_mutex_t *life)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(life, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

static void register_space(uint32_t id, const struct message *hello, uint64_t memory)
{
	struct space_slot *slot = space_at(id);

	init_life(&slot->life);
	slot->pid = (int32_t)hello->arguments[0];
	slot->pid_namespace = hello->arguments[1];
	slot->memory = memory;
	memcpy(slot->name, &hello->arguments[2], sizeof(slot->name));
	slot->name[sizeof(slot->name) - 1] = '\0';
	store_release(&directory->space_limit, ids.fresh);
	store_release(&slot->id, id);
}

int serve_hello(struct request *request)
{
	struct client *client = request->client;
	uint64_t memory = 0;

	if (request->message->function != ABI_FINGERPRINT)
		return EPROTO;

	int error = request->fd_in < 0 ? 0 : handle_keep(&client->handles, request->fd_in, &memory);

	if (error)
		return error;
	request->fd_out = fcntl(directory_fd, F_DUPFD_CLOEXEC, 0);
	if (request->fd_out < 0)
		return errno;
	client->space = take_unheld_slot();
	if (!client->space)
		return ENOSPC;
	clients[client->space % MAX_SPACES] = client;
	register_space(client->space, request->message, memory);
	request->message->arguments[0] = client->space;
	return 0;
}

int serve_probe_space(struct request *request)
{
	uint32_t id = (uint32_t)request->message->arguments[0];

	return space_is_registered(id) && !watch_hung_up(&clients[id % MAX_SPACES]->link) ? 0 : ESRCH;
}

void space_end(uint32_t id)
{
	clients[id % MAX_SPACES] = NULL;
	atomic_store(&space_at(id)->id, 0);

	bool died_in_engine = device_forget_space(id);

	holders_forget_space(id);
	if (died_in_engine)
		engine_recover();
	id_give_back(&ids, id);
	wire_port_review();
}
