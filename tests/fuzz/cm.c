/* The input is a series of datagrams for the connection manager. A byte ahead of each says what the program
 * at this end does, and whether the datagram names its connection. */
#include "cm/address.h"
#include "cm/connection.h"
#include "fabric/link.h"
#include "fuzz.h"

#include <string.h>

enum { AIMS = 1, ADMITS = 2, WAITS = 4, ACTION_SHIFT = 3, RECEIVER_ID_AT = 28 };

static const union ibv_gid here = {.raw = {[10] = 0xff, 0xff, 192, 0, 2, 1}};
static const union ibv_gid there = {.raw = {[10] = 0xff, 0xff, 192, 0, 2, 2}};

struct directory *directory; /* nothing here reads it */

static struct connection *owned;
static uint8_t choices;
static uint64_t now = 1;

static void transmit(const union ibv_gid *source, const union ibv_gid *destination,
		     const uint8_t mad[MAD_BYTES])
{
	struct cm_message message;

	insist(mad_unpack(mad, MAD_BYTES, source, destination, &message));
}

static enum admission admit(struct connection *connection, const struct cm_message *request)
{
	struct cm_address source, destination;

	request_get_addresses(request, AF_UNSPEC, &source, &destination);
	if (owned || !(choices & ADMITS))
		return ADMIT_NO_LISTENER;
	owned = connection;
	connection_adopt(connection, &owned);
	return ADMIT;
}

static void report(void *owner, enum rdma_cm_event_type type, int status, const struct cm_message *cause)
{
	(void)type;
	(void)status;
	(void)cause;
	insist(owner == &owned && owned);
}

static bool is_remote(const union ibv_gid *gid)
{
	return memcmp(gid, &here, sizeof(here)) != 0;
}

static uint64_t clock_ns(void)
{
	return now;
}

static void act(unsigned action)
{
	static const enum cm_kind answers[] = {CM_REP, CM_RTU, CM_REJ, CM_SIDR_REP};
	struct cm_message message = {
		.kind = action % 2 ? CM_REQ : CM_SIDR_REQ, .source = here, .destination = there};

	if (!owned) {
		owned = action < 2 ? connection_request(&owned, &message) : NULL;
	} else if (action < 4) {
		message.kind = answers[action];
		connection_answer(owned, &message);
	} else if (action == 4) {
		connection_disconnect(owned);
	} else if (action == 5) {
		connection_release(owned);
		owned = NULL;
	}
}

static bool skip_to_next_timer(void)
{
	uint64_t next = connections_tick();

	now = next == UINT64_MAX ? now : next;
	return next != UINT64_MAX;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct connection_hooks hooks = {transmit, admit, report, is_remote, clock_ns};

	now = 1;
	connections_start(&hooks);
	for (size_t at = 0; at + 1 < size; at += 1 + MAD_BYTES) {
		size_t length = size - at - 1 < MAD_BYTES ? size - at - 1 : MAD_BYTES;
		uint8_t *mad = malloc(length);

		insist(mad);
		choices = data[at];
		act(choices >> ACTION_SHIFT & 7);
		memcpy(mad, data + at + 1, length);
		if (choices & AIMS && owned && length == MAD_BYTES)
			memcpy(mad + RECEIVER_ID_AT, &(uint32_t){htonl(connection_id(owned))},
			       sizeof(uint32_t));
		connections_receive(&there, &here, mad, length);
		free(mad);
		if (choices & WAITS)
			skip_to_next_timer();
	}
	if (owned)
		connection_release(owned);
	owned = NULL;
	for (int turns = 0; skip_to_next_timer(); turns++) /* every connection ends by itself */
		insist(turns < 10000);
	return 0;
}
