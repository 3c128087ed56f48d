/* The deferred scatter of one message: src/device/scatter.c and src/provider/poll.c.
 *
 * A peer drains the CQ and is stopped at any step, while one thread polls and another deregisters the buffer.
 * A poll that reports success finds the message in place. Nothing writes to the buffer after that poll, or
 * after the deregistration, and neither waits for the stopped peer. */

#define THREADS 3
#define WORDS 7
#include "store_buffers.pmh"

#define EPOCH 0
#define KEY_DEAD 1
#define ACTIVITY 2 /* of the peer */
#define IOV_LENGTH 3
#define LOCK 4 /* 1 + its holder */
#define SCATTERED 5
#define FAILED 6

#define ME (_pid + 1)
#define PEER 1

bool in_place, polled, revoked;

#define fence_after_claim() fence()
#define touch() atomic { assert(!polled && !revoked); in_place = true }
#include "stoppable.pmh"

/* Waits for the lock, or takes it from the stopped peer. */
inline take_lock()
{
	locked = false;
	do
	:: locked -> break
	:: !locked && !load(LOCK) -> compare_and_swap(LOCK, 0, ME, locked)
	:: !locked && load(LOCK) == PEER && stopped ->
		before = load(ACTIVITY);
		atomic { fence(); memory[EPOCH] = (memory[EPOCH] < 3 -> memory[EPOCH] + 1 : 3) };
		cancel_syscall();
		if
		:: stopped && load(ACTIVITY) == before -> compare_and_swap(LOCK, PEER, ME, locked)
		:: else
		fi
	od
}

/* For the holder of the lock, if it is in the buffer's own process. */
inline scatter()
{
	if
	:: !load(SCATTERED) ->
		if
		:: !load(KEY_DEAD) -> touch()
		:: else -> store(FAILED, true)
		fi;
		store(SCATTERED, true)
	:: else
	fi;
	store(LOCK, 0)
}

active proctype peer() provided (!stopped)
{
	byte epoch;
	bool locked, moved;

	store(ACTIVITY, BUSY);
	epoch = load(EPOCH);
	compare_and_swap(LOCK, 0, ME, locked);
	if
	:: locked && !load(SCATTERED) && !load(KEY_DEAD) ->
		move_by_syscall(0, epoch, moved);
		if
		:: moved && load(LOCK) == ME -> set_atomically(SCATTERED, true)
		:: else
		fi
	:: else
	fi;
	compare_and_swap(LOCK, ME, 0, locked)
}

active proctype poller()
{
	byte before;
	bool locked;

	if
	:: !load(SCATTERED) -> take_lock(); scatter()
	:: else
	fi;
	atomic { assert(in_place || load(FAILED)); polled = true }
}

/* The message may have come after the drain that precedes this. */
active proctype revoker()
{
	byte before;
	bool locked;

	store(KEY_DEAD, true);
	atomic { fence(); memory[EPOCH]++ };
#ifndef NO_DRAIN_AFTER_REVOKING
	take_lock();
	scatter();
#endif
	revoked = true
}

active proctype signals() { stop_and_continue() }

active proctype hardware() { drain_buffers() }

active proctype at_rest()
{
	atomic { timeout -> assert(polled && revoked) }
}
