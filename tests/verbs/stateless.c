/* The verbs that need no device give the same answers as the system's libibverbs. */
#include "support/test.h"

#include <dlfcn.h>

struct twins {
	void *ours, *theirs;
};

/* dlmopen() is not redirected, so it reaches the real library. */
static struct twins twins_of(const char *name)
{
	void *real = must(dlmopen(LM_ID_BASE, "libibverbs.so.1", RTLD_NOW));
	struct twins twins = {must(dlsym(RTLD_DEFAULT, name)), must(dlsym(real, name))};

	assert_ptr_not_equal(twins.ours, twins.theirs);
	return twins;
}

static const struct {
	const char *name;
	int last; /* that every supported release knows */
} namers[] = {
	{"ibv_node_type_str", IBV_NODE_UNSPECIFIED},
	{"ibv_port_state_str", IBV_PORT_ACTIVE_DEFER},
	{"ibv_event_type_str", IBV_EVENT_WQ_FATAL},
	{"ibv_wc_status_str", IBV_WC_TM_RNDV_INCOMPLETE},
};

TEST_ROWS(names_match, namers)
{
	struct twins twins = twins_of(row->name);
	const char *(*ours)(int) = twins.ours;
	const char *(*theirs)(int) = twins.theirs;

	for (int value = -2; value <= row->last; value++)
		assert_string_equal(ours(value), theirs(value));
	assert_string_equal(ours(1000), "unknown");
}

static const struct {
	const char *from_rate, *to_rate;
} converters[] = {{"ibv_rate_to_mult", "mult_to_ibv_rate"}, {"ibv_rate_to_mbps", "mbps_to_ibv_rate"}};

TEST_ROWS(rates_match, converters)
{
	struct twins from = twins_of(row->from_rate), to = twins_of(row->to_rate);
	int (*our_value)(int) = from.ours, (*their_value)(int) = from.theirs;
	int (*our_rate)(int) = to.ours, (*their_rate)(int) = to.theirs;

	for (int rate = -2; rate <= IBV_RATE_600_GBPS; rate++) {
		int value = their_value(rate);

		assert_int_equal(our_value(rate), value);
		assert_int_equal(our_rate(value), their_rate(value));
	}
	assert_int_equal(our_value(1000), -1);
	assert_int_equal(our_rate(7), IBV_RATE_MAX);
}

static const char *const copiers[] = {"ibv_copy_ah_attr_from_kern", "ibv_copy_qp_attr_from_kern",
				      "ibv_copy_path_rec_from_kern", "ibv_copy_path_rec_to_kern"};

/* Byte for byte, so a field that either side leaves alone must be left alone by both. */
TEST_ROWS(kernel_structures_are_copied_alike, copiers)
{
	struct twins twins = twins_of(*row);
	void (*ours)(void *, void *) = twins.ours, (*theirs)(void *, void *) = twins.theirs;
	uint64_t source[64], our_copy[64] = {0}, their_copy[64] = {0};

	pattern_fill(source, sizeof(source), PATTERN(1));
	ours(our_copy, source);
	theirs(their_copy, source);
	assert_memory_equal(our_copy, their_copy, sizeof(our_copy));
}

TEST(fork_support_is_unneeded)
{
	assert_ok(ibv_fork_init());
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}
