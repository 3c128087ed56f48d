/* Revoking a key: src/device/revoke.c against transfer.c and foreign.c.
 *
 * An agent makes two transfers, each by system call or by memcpy, and is stopped at any step. Nothing touches
 * the memory once the revoker has returned, and it does return unless the agent stays stopped in a memcpy. */

#define THREADS 3
#define WORDS 5
#include "store_buffers.pmh"

#define EPOCH 0
#define KEY_DEAD 1
#define ACTIVITY 2
#define CLAIMED 3
#define IOV_LENGTH 4

bool revoked;

#ifdef NO_FENCE_AFTER_CLAIM
#define fence_after_claim() skip
#else
#define fence_after_claim() fence()
#endif
#define touch() assert(!revoked)
#include "stoppable.pmh"

inline move_by_memcpy()
{
	store(ACTIVITY, turn + MEMCPY);
	fence_after_claim();
	if
	:: load(EPOCH) == epoch -> touch()
	:: else
	fi;
	store(ACTIVITY, turn + BUSY)
}

active proctype agent() provided (!stopped)
{
	byte turn, epoch;
	bool moved;

	do
	:: turn < 2 * TURN ->
		turn = turn + TURN;
		store(ACTIVITY, turn + BUSY);
		store(CLAIMED, false);
		epoch = load(EPOCH);
		if
		:: !load(KEY_DEAD) ->
			store(CLAIMED, true);
			if
			:: move_by_syscall(turn, epoch, moved)
			:: move_by_memcpy()
			fi
		:: else
		fi;
		store(ACTIVITY, turn + IDLE)
	:: else -> break
	od
}

active proctype revoker()
{
	byte before, mode;

	store(KEY_DEAD, true);
	set_atomically(EPOCH, 1);
	before = load(ACTIVITY);
	if
	:: before % TURN >= SYSCALL && load(CLAIMED) ->
		do
		:: load(ACTIVITY) != before -> break
		:: load(ACTIVITY) == before && before % TURN != MEMCPY ->
			mode = load(ACTIVITY) % TURN;
			if
			:: mode == SYSCALL -> cancel_syscall()
			:: else
			fi;
			if
			:: mode != MEMCPY && stopped -> break
			:: else
			fi
		od
	:: else
	fi;
	revoked = true
}

active proctype signals() { stop_and_continue(); stop_and_continue() }

active proctype hardware() { drain_buffers() }

active proctype at_rest()
{
	atomic { timeout -> assert(revoked || (stopped && memory[ACTIVITY] % TURN == MEMCPY)) }
}
