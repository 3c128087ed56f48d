#include "daemon/calls.h"

#include "daemon/clients.h"
#include "daemon/cm_sessions.h"
#include "daemon/functions.h"
#include "daemon/handles.h"
#include "daemon/holders.h"
#include "daemon/spaces.h"
#include "daemon/sysfs.h"
#include "daemon/wire_port.h"

#include <errno.h>

/* The engine gets its turn after every wake-up. */
static int serve_wake(struct request *request)
{
	(void)request;
	return 0;
}

static call_handler *const handlers[CALLS] = {
	[CALL_HELLO] = serve_hello,
	[CALL_OPEN_FUNCTION] = serve_open_function,
	[CALL_IMPORT_FUNCTION] = serve_import_function,
	[CALL_OPEN_XRC_DOMAIN] = serve_open_xrc_domain,
	[CALL_PROBE_FUNCTION] = serve_probe_function,
	[CALL_PROBE_SPACE] = serve_probe_space,
	[CALL_PUBLISH_FD] = serve_publish_fd,
	[CALL_WITHDRAW_FD] = serve_withdraw_fd,
	[CALL_FETCH_FD] = serve_fetch_fd,
	[CALL_ANNOUNCE_EVENTS] = serve_announce_events,
	[CALL_OPEN_CM] = serve_open_cm,
	[CALL_SYSFS] = serve_sysfs,
	[CALL_OPEN_WIRE] = serve_open_wire,
	[CALL_UPDATE_GROUPS] = serve_update_groups,
	[CALL_WAKE] = serve_wake,
};

int call_serve(struct request *request)
{
	uint32_t call = request->message->call;

	/* CALL_HELLO comes first, and only once. */
	if (call >= CALLS || !handlers[call] || (call == CALL_HELLO) != !request->client->space)
		return EPROTO;
	return handlers[call](request);
}

bool call_has_answer(uint32_t call)
{
	return call != CALL_WAKE;
}
