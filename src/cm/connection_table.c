#include "cm/connection_table.h"

#include "base/random.h"
#include "base/sys.h"
#include "base/table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* No timer needs to be precise, so one pass over all of them may wait this long for the next. */
#define TIMER_SLACK_NS (UINT64_C(20) * NS_PER_MS)

static struct connection *slots[MAX_CONNECTIONS];
static uint32_t slots_used, last_slot;
static void *peer_names[TABLE_TREES];
static LIST_HEAD(, connection) timers;
static uint64_t next_pass_ns = UINT64_MAX;

/* The bits above the slot are random, so that a stranger cannot guess an id. Never 0. */
static uint32_t id_for_slot(uint32_t slot)
{
	return align_down(random_u32(), MAX_CONNECTIONS) | MAX_CONNECTIONS | slot;
}

struct connection *connection_new(const union ibv_gid *gid, const union ibv_gid *peer_gid)
{
	struct connection *connection = slots_used < MAX_CONNECTIONS ? malloc(sizeof(*connection)) : NULL;

	if (!connection)
		return NULL;
	do
		last_slot = (last_slot + 1) % MAX_CONNECTIONS;
	while (slots[last_slot]);
	*connection = (struct connection){.id = id_for_slot(last_slot), .gid = *gid, .peer_gid = *peer_gid};
	slots[last_slot] = connection;
	slots_used++;
	return connection;
}

void connection_free(struct connection *connection)
{
	connection_set_timer(connection, 0);
	connection_unlist(connection, PEER_ID);
	connection_unlist(connection, PEER_QPN);
	slots[connection->id % MAX_CONNECTIONS] = NULL;
	slots_used--;
	free(connection);
}

struct connection *connection_by_id(uint32_t id)
{
	struct connection *connection = slots[id % MAX_CONNECTIONS];

	return connection && connection->id == id ? connection : NULL;
}

/* Split as in base/table.h. */
static void **tree_for(const struct peer_name *name)
{
	return &peer_names[name->value % TABLE_TREES];
}

static int compare_names(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct peer_name));
}

struct connection *connection_by_peer(const union ibv_gid *peer_gid, enum peer_key key, uint32_t value)
{
	struct peer_name name = {*peer_gid, key, value};
	struct peer_name **found = tfind(&name, tree_for(&name), compare_names);

	return found ? container_of(*found - key, struct connection, names) : NULL;
}

void connection_list(struct connection *connection, enum peer_key key, uint32_t value)
{
	struct peer_name *name = &connection->names[key];

	*name = (struct peer_name){connection->peer_gid, key, value};

	struct peer_name **found = tsearch(name, tree_for(name), compare_names);

	connection->listed[key] = found && *found == name;
}

void connection_unlist(struct connection *connection, enum peer_key key)
{
	if (connection->listed[key])
		tdelete(&connection->names[key], tree_for(&connection->names[key]), compare_names);
	connection->listed[key] = false;
}

void connection_set_timer(struct connection *connection, uint64_t deadline_ns)
{
	if (connection->deadline_ns)
		LIST_REMOVE(connection, timed);
	connection->deadline_ns = deadline_ns;
	if (deadline_ns) {
		LIST_INSERT_HEAD(&timers, connection, timed);
		next_pass_ns = MIN(next_pass_ns, deadline_ns);
	}
}

uint64_t connection_run_timers(uint64_t now_ns, void (*expire)(struct connection *connection))
{
	if (now_ns < next_pass_ns)
		return next_pass_ns;
	next_pass_ns = UINT64_MAX;
	for (struct connection *connection = LIST_FIRST(&timers), *next; connection; connection = next) {
		next = LIST_NEXT(connection, timed);
		if (connection->deadline_ns > now_ns) {
			next_pass_ns = MIN(next_pass_ns, connection->deadline_ns);
		} else {
			connection_set_timer(connection, 0);
			expire(connection);
		}
	}
	next_pass_ns = MAX(next_pass_ns, now_ns + TIMER_SLACK_NS);
	return next_pass_ns;
}
