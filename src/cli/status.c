/* `verbena status`: the fabric's counters, and each process with its contexts. It starts no daemon. */
#include "base/settings.h"
#include "cli/command.h"
#include "cli/fabric_tour.h"
#include "cli/status_objects.h"
#include "cm/address.h"
#include "cm/session.h"
#include "fabric/space.h"

#include <errno.h>
#include <stdlib.h>

/* Stands for the owner of the contexts that have outlived the process that opened them. */
enum { NO_SPACE = 0 };

static bool json;

static const char *const counter_names[COUNTERS] = {
	[COUNT_REQUESTS] = "requests",
	[COUNT_BYTES] = "bytes",
	[COUNT_ERRORS] = "errors",
	[COUNT_DROPS] = "drops",
	[COUNT_RNR_NAKS] = "rnr_naks",
	[COUNT_TIMEOUTS] = "timeouts",
	[COUNT_PACKETS_SENT] = "packets_sent",
	[COUNT_PACKETS_RESENT] = "packets_resent",
	[COUNT_PACKETS_RECEIVED] = "packets_received",
	[COUNT_PACKETS_MALFORMED] = "packets_malformed",
	[COUNT_PACKETS_IGNORED] = "packets_ignored",
};

static uint32_t used(_Atomic uint32_t *high_water_mark, uint32_t capacity)
{
	return MIN(load_acquire(high_water_mark), capacity);
}

static json_t *sum_counters(bool running)
{
	uint32_t agents = running ? used(&directory->agent_limit, MAX_AGENTS) : 0;
	json_t *counters = json_object();

	for (unsigned counter = 0; counter < COUNTERS; counter++) {
		uint64_t sum = 0;

		for (uint32_t i = 0; i < agents; i++)
			sum += load_relaxed(&directory->agents[i].counters[counter]);
		json_object_set_new(counters, counter_names[counter], json_integer((json_int_t)sum));
	}
	json_object_set_new(
		counters, "connections",
		json_integer(running ? (json_int_t)load_relaxed(&directory->cm.connections_made) : 0));
	return counters;
}

/* The next function, from `*slot` on, that a space has opened. */
static struct function *next_function(uint32_t space, uint32_t *slot)
{
	for (struct function *function; (function = tour_next_function(slot));)
		if (space == NO_SPACE ? !space_alive(tour_creator(function))
				      : tour_creator(function) == space)
			return function;
	return NULL;
}

static void show_process(struct outline *outline, json_t *fields, uint32_t space)
{
	uint32_t slot = 0;

	outline_open(outline, "process", fields, NULL);
	outline_open_list(outline, "contexts");
	for (struct function *function; (function = next_function(space, &slot));) {
		outline_open(outline, "context",
			     json_pack("{sI ss}", "id", (json_int_t)load_relaxed(&function->id), "kind",
				       control_of(function)->is_xrc_domain ? "xrc-domain" : "device"),
			     NULL);
		outline_objects(outline, function);
		outline_close(outline);
	}
	outline_close_list(outline);
	outline_close(outline);
}

static void show_processes(struct outline *outline)
{
	for (uint32_t i = 0; i < used(&directory->space_limit, MAX_SPACES); i++) {
		const struct space_slot *space = &directory->spaces[i];
		uint32_t id = load_acquire(&space->id);

		if (space_alive(id) && id != load_relaxed(&membership->space) &&
		    id != directory->daemon_space)
			show_process(outline,
				     json_pack("{si so}", "pid", space->pid, "name",
					       json_from_bytes(space->name, sizeof(space->name))),
				     id);
	}
	if (next_function(NO_SPACE, &(uint32_t){0}))
		show_process(outline, json_pack("{sn ss}", "pid", "name", "(exited)"), NO_SPACE);
}

static void show_listeners(struct outline *outline)
{
	struct cm_binding listener;

	for (uint32_t i = 0; !session_find_listener(i, &listener); i++)
		outline_leaf(outline, "listener",
			     json_pack("{ss si ss si}", "address", HOST(&listener.address.host), "port",
				       listener.address.port, "port_space",
				       port_space_name(listener.address.space), "pid", listener.pid),
			     NULL);
}

static int show_status(char **operands)
{
	struct outline outline = {.json = json};
	int error = tour_join();

	(void)operands;
	if (error && error != ENOENT)
		return EXIT_FAILURE;
	outline_open(&outline, "device " DEVICE_NAME,
		     json_pack("{ss sb so}", "fabric", settings()->fabric, "running", !error, "counters",
			       sum_counters(!error)),
		     NULL);
	outline_open_list(&outline, "listeners");
	if (!error)
		show_listeners(&outline);
	outline_close_list(&outline);
	outline_open_list(&outline, "processes");
	if (!error)
		show_processes(&outline);
	outline_close_list(&outline);
	outline_close(&outline);
	return EXIT_SUCCESS;
}

const struct command status_command = {
	.name = "status",
	.summary = "Show the fabric's counters, and each process's objects with their layout",
	.flags = {{"json", "Print JSON", &json}},
	.run = show_status,
};
