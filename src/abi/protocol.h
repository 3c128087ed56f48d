/* What a client asks of the daemon, over a sequenced-packet socket: one message each way, with at most one
 * descriptor attached. A handle names a descriptor that the daemon keeps; none is used twice. */
#pragma once

#include "abi/directory.h"

/* Where a new daemon finds its listening socket. */
enum { DAEMON_LISTENER_FD = 3 };

enum call {
	/* Registers the caller's space. In: ABI_FINGERPRINT as `function`, [0] pid, [1] PID namespace, [2]
	 * and [3] name, its /proc/self/mem. Out: [0] the space, the directory. */
	CALL_HELLO,
	/* These three give a socket that holds a function alive and carries the tokens of asynchronous
	 * events. Out: `function`, [0] the handle of the daemon's end, the socket. */
	CALL_OPEN_FUNCTION,
	CALL_IMPORT_FUNCTION, /* In: a copy of such a socket */
	CALL_OPEN_XRC_DOMAIN, /* In: [0] open flags, the file that names the domain or none */
	/* Notices at once who has let go of `function`. Fails with ENODEV if it is gone. */
	CALL_PROBE_FUNCTION,
	CALL_PROBE_SPACE, /* In: [0] a space. Fails with ESRCH if it is gone */
	/* Keeps a descriptor for peers, until it is withdrawn or `function` goes. Out: [0] its handle. */
	CALL_PUBLISH_FD,
	CALL_WITHDRAW_FD, /* In: [0] a handle */
	CALL_FETCH_FD,    /* In: [0] a handle. Out: the descriptor */
	/* Sends the tokens that an asynchronous EQ is owed, or one to a channel. In: `function`, [0] the EQ.
	 */
	CALL_ANNOUNCE_EVENTS,
	CALL_OPEN_CM, /* Out: a socket for the commands of abi/cm.h */
	CALL_SYSFS, /* Out: in all the arguments, the path of the folder that holds the device's sysfs entries
		     */
	/* In: [0] and [1] the interface to serve or zeros, a capture file or none. Out: [0] the file's
	   handle. */
	CALL_OPEN_WIRE,
	CALL_UPDATE_GROUPS, /* In: [0] and [1] a multicast group that a QP has joined or left */
	/* Has no answer: makes the daemon look at the directory's functions_with_work. */
	CALL_WAKE,
	CALLS,
};

struct message {
	uint32_t call;
	int32_t error; /* in an answer */
	uint32_t function;
	uint32_t unused;
	uint64_t arguments[4];
};
