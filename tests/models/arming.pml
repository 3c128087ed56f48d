/* Arming a CQ against publishing to it: src/device/cq.c and eq.c, src/provider/cq.c and channel.c.
 *
 * Two producers each publish a CQE to one of two CQs that share a channel. The first may be killed at any
 * step, and the daemon then recovers. The consumer arms, polls and sleeps, as ibv_get_cq_event(3) shows.
 * When all have come to rest, it has polled every CQE that was published. */

#define THREADS 4
#define WORDS 6
#include "store_buffers.pmh"

#define CQE(producer) (producer)
#define OWED_EVENT(producer) (2 + (producer)) /* 1 + a CQ */
#define ARMED(cq) (4 + (cq))

chan events = [4] of {bit};
byte tokens; /* the channel's eventfd */
bit cq_of[2];
bool polled[2];
bool killed;

inline push_event(named_cq)
{
	events ! named_cq;
	tokens++
}

inline disarm_and_push(cq)
{
	compare_and_swap(ARMED(cq), true, false, won);
	if
	:: won -> push_event(cq)
	:: else
	fi
}

active [2] proctype producer()
{
	bool won;

	{
		if
		:: cq_of[_pid] = 0
		:: cq_of[_pid] = 1
		fi;
		store(CQE(_pid), true);
#ifndef NO_FENCE_AFTER_PUBLISHING
		fence();
#endif
		if
		:: load(ARMED(cq_of[_pid])) ->
#ifndef NO_RECORD_OF_OWED_EVENT
			store(OWED_EVENT(_pid), 1 + cq_of[_pid]);
#endif
			disarm_and_push(cq_of[_pid]);
			store(OWED_EVENT(_pid), 0)
		:: else
		fi
	} unless { killed && _pid == 0 }
}

inline arm_and_poll(cq)
{
	store(ARMED(cq), true);
#ifndef NO_FENCE_AFTER_ARMING
	fence();
#endif
	polled[0] = polled[0] || (load(CQE(0)) && cq_of[0] == cq);
	polled[1] = polled[1] || (load(CQE(1)) && cq_of[1] == cq)
}

active proctype consumer()
{
	bit named;

	arm_and_poll(0);
	arm_and_poll(1);
end:	do
	:: atomic { tokens -> tokens-- };
		if
		:: events ? named -> arm_and_poll(named)
		:: empty(events)
		fi
	od
}

active proctype daemon()
{
	bool won;
	bit owed;

	if
	:: killed = true;
		empty(buffer[0]);
		if
		:: load(OWED_EVENT(0)) ->
#ifndef NO_SPARE_TOKEN
			tokens = tokens + (len(events) > 0);
#endif
			owed = load(OWED_EVENT(0)) - 1;
			push_event(owed)
		:: else
		fi;
		if
		:: load(CQE(0)) && !polled[0] -> disarm_and_push(cq_of[0])
		:: else
		fi
	:: skip
	fi
}

active proctype hardware() { drain_buffers() }

active proctype at_rest()
{
	atomic { timeout -> assert(polled[0] == memory[CQE(0)] && polled[1]) }
}
