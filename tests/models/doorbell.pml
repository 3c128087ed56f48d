/* The SQ doorbell and the hand-over: src/device/requester.c, handover.c and qp_error.c, src/daemon/engine.c.
 *
 * A thread posts, another polls or moves the QP to the error state, and the daemon sleeps when it can.
 * Only one of them runs the SQ at a time, and when all have come to rest no WQE is left that could go on.
 * Every finite deadline is DUE, and the two levels of a function's bitmap are one bit. */

#define THREADS 3
#define WORDS 8
#include "store_buffers.pmh"

#define POSTED 0
#define HANDED_OVER 1
#define LOCK 2
#define DEADLINE 3
#define IN_ERROR 4
#define QP_MARKED 5
#define FUNCTION_MARKED 6
#define DAEMON_WAKES_AT 7

#define DUE 0
#define NEVER 1
#define REQUESTS 2
#define DAEMON 2

byte done, retries = 1;
bool running, woken;
bool parked; /* the oldest WQE waits for a modify, as in SQD */

/* A bit that is set costs no read-modify-write, and so is no fence. */
inline set_bit(word)
{
	if
	:: atomic { len(buffer[_pid]) == 0 && !memory[word] -> memory[word] = true }
	:: load(word)
	fi
}

inline notify(deadline)
{
#ifndef NO_FENCE_IN_NOTIFY
	fence();
#endif
	set_bit(QP_MARKED);
	set_bit(FUNCTION_MARKED);
	woken = woken || (load(DAEMON_WAKES_AT) > deadline && _pid != DAEMON)
}

inline run_queue()
{
	atomic { assert(!running); running = true; stalled = false; seen = load(POSTED) };
	atomic {
		do
		:: done < seen && (load(IN_ERROR) || !parked) -> done++
		:: done < seen && !load(IN_ERROR) && !parked && retries -> retries--; stalled = true; break
		:: done < seen && !load(IN_ERROR) -> parked = true; stalled = true; break
		:: done >= seen -> break
		od;
		seen = 0
	};
	atomic {
		if
		:: stalled -> store(DEADLINE, (parked -> NEVER : DUE))
		:: else
		fi;
		running = false
	}
}

inline hand_over()
{
	atomic { store(HANDED_OVER, true); seen = load(DEADLINE) };
	notify(seen);
#ifndef NO_SECOND_LOOK_AT_STATE
	if
	:: !was_in_error && load(IN_ERROR) -> store(DEADLINE, DUE); notify(DUE)
	:: else
	fi
#endif
}

inline release()
{
	was_in_error = load(IN_ERROR);
	run_queue();
	if
	:: stalled -> hand_over()
	:: else -> store(HANDED_OVER, false)
	fi;
	atomic { store(LOCK, false); stalled = false; was_in_error = false; seen = 0 }
}

/* Sets `next` to the time at which to come again. */
inline serve(early)
{
	if
	:: atomic { load(QP_MARKED) -> next = NEVER; locked = true };
		if
		:: load(HANDED_OVER) && (load(DEADLINE) == DUE || early) ->
			compare_and_swap(LOCK, false, true, locked);
			if
			:: locked && load(HANDED_OVER) -> release()
			:: locked && !load(HANDED_OVER) -> store(LOCK, false)
			:: else
			fi
		:: else
		fi;
		if
		:: !locked -> next = DUE
		:: locked && load(HANDED_OVER) -> next = load(DEADLINE)
		:: else ->
			set_atomically(QP_MARKED, false);
			if
			:: load(HANDED_OVER) -> next = load(DEADLINE); notify(next)
			:: else
			fi
		fi
	:: atomic { !load(QP_MARKED) -> next = NEVER }
	fi;
	locked = false
}

active proctype poster()
{
	byte head, seen;
	bool stalled, was_in_error;

	for (head : 1 .. REQUESTS) {
		atomic { store(POSTED, head); was_in_error = load(IN_ERROR); stalled = false; seen = 0 };
		if
		:: load(HANDED_OVER) ->
			atomic { len(buffer[_pid]) == 0 && !memory[LOCK] -> memory[LOCK] = true };
			release()
		:: else ->
			run_queue();
			if
			:: stalled -> hand_over()
			:: else
			fi
		fi
	}
}

active proctype poller_or_peer()
{
	byte seen, next;
	bool stalled, was_in_error, locked;

	if
	:: serve(true)
	:: set_atomically(IN_ERROR, true);
		if
		:: load(HANDED_OVER) -> store(DEADLINE, DUE); notify(DUE)
		:: else
		fi
	fi;
	next = 0
}

active proctype daemon()
{
	byte seen, next = NEVER;
	bool stalled, was_in_error, locked;

	do
	:: store(DAEMON_WAKES_AT, DUE);
		if
		:: load(FUNCTION_MARKED) -> set_atomically(FUNCTION_MARKED, false); serve(false)
		:: !load(FUNCTION_MARKED) && next == DUE -> fence(); serve(false)
		:: else
		fi;
		store(DAEMON_WAKES_AT, next);
#ifndef NO_FENCE_IN_DAEMON
		fence();
#endif
		if
		:: load(FUNCTION_MARKED) || next == DUE
		:: else ->
end:			atomic { woken -> woken = false }
		fi
	od
}

active proctype hardware() { drain_buffers() }

active proctype at_rest()
{
	atomic { timeout -> assert(done == REQUESTS || (parked && !memory[IN_ERROR])) }
}
