/*
 * A seeded random program, checked against a reference model in which each request happens at once, in
 * order, on two plain arrays. A batch goes one way over one QP, and may hold one faulty request.
 */
#include "support/test.h"

enum { BYTES = 48 * KIB, QPS = 3, MAX_BATCH = 24, MAX_LIST = 4, MAX_INLINE = 200 };

enum fault { NO_FAULT, BAD_LKEY, BAD_RKEY, OUT_OF_RANGE, MISALIGNED, SHORT_RECEIVE };

static const enum ibv_wc_status status_of[] = {
	[NO_FAULT] = IBV_WC_SUCCESS,           [BAD_LKEY] = IBV_WC_LOC_PROT_ERR,
	[BAD_RKEY] = IBV_WC_REM_ACCESS_ERR,    [OUT_OF_RANGE] = IBV_WC_REM_ACCESS_ERR,
	[MISALIGNED] = IBV_WC_REM_INV_REQ_ERR, [SHORT_RECEIVE] = IBV_WC_REM_INV_REQ_ERR,
};

static const struct operation {
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completion;
	bool sends, consumes, fetches, atomic;
	enum fault faults[3];
} operations[] = {
	{IBV_WR_SEND, IBV_WC_SEND, true, true, false, false, {BAD_LKEY, SHORT_RECEIVE}},
	{IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, true, true, false, false, {SHORT_RECEIVE}},
	{IBV_WR_RDMA_WRITE,
	 IBV_WC_RDMA_WRITE,
	 false,
	 false,
	 false,
	 false,
	 {BAD_LKEY, BAD_RKEY, OUT_OF_RANGE}},
	{IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE, false, true, false, false, {BAD_LKEY}},
	{IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, false, false, true, false, {BAD_RKEY, OUT_OF_RANGE}},
	{IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, false, false, true, true, {BAD_RKEY, MISALIGNED}},
	{IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, false, false, true, true, {MISALIGNED}},
};

/* A request, the receive that it takes, and the model's verdict. */
struct step {
	const struct operation *operation;
	struct request request, receive;
	uint32_t length;
	enum fault fault;
	enum ibv_wc_status status;
};

struct batch {
	struct endpoint *from, *to;
	uint8_t *local, *remote; /* the model's memories */
	struct step steps[MAX_BATCH];
	size_t count;
	bool fetching, failed;
};

static uint64_t seed;

static uint32_t below(uint32_t bound)
{
	return random_below(&seed, bound);
}

/* Each entry lies in a part of the buffer of its own, so that entries never overlap. */
static uint32_t choose_list(struct request *request, const uint32_t *lengths, int count)
{
	enum { PART = BYTES / MAX_LIST };
	uint32_t first_part = below(MAX_LIST);
	uint32_t total = 0;

	request->span_count = count;
	for (int i = 0; i < count; i++) {
		/* Mostly near the start of the part, so that requests meet each other. */
		uint32_t offset = below(below(4) ? 64 : PART - lengths[i]);

		request->spans[i] = (struct span){(first_part + i) % MAX_LIST * PART + offset, lengths[i]};
		total += lengths[i];
	}
	return total;
}

static void choose_receive(struct step *step)
{
	uint32_t lengths[MAX_LIST];
	uint32_t left = step->length + below(16);
	int count = 0;

	for (; left && count < MAX_LIST - 1 && below(2); left -= lengths[count++])
		lengths[count] = below(left);
	lengths[count++] = left;
	choose_list(&step->receive, lengths, count);
}

static void choose_request(const struct batch *batch, struct step *step)
{
	static const uint32_t bounds[] = {2, 20, 20, 70, 600, 3000};
	const struct operation *operation = step->operation;
	struct request *request = &step->request;
	uint32_t lengths[MAX_LIST] = {8};
	int count = operation->atomic ? 1 : (int)below(MAX_LIST + 1);

	for (int i = 0; i < count && !operation->atomic; i++)
		lengths[i] = below(bounds[below(COUNT(bounds))]);
	step->length = choose_list(request, lengths, count);
	request->opcode = operation->opcode;
	request->unsignaled = below(2);
	request->imm = below(UINT32_MAX);
	request->remote_offset = below(below(2) ? 64 : BYTES - step->length);
	request->swap = request->compare_add = random_next(&seed);
	if (operation->atomic)
		request->remote_offset &= ~(size_t)7;
	if (operation->atomic && below(2))
		memcpy(&request->compare_add, batch->remote + request->remote_offset, 8);
	/* Only a fence orders a request behind a fetch, and inline data is copied before either. */
	if (batch->fetching && operation->opcode != IBV_WR_RDMA_READ)
		request->flags = IBV_SEND_FENCE;
	else if (!operation->fetches && step->length <= MAX_INLINE && below(2))
		request->flags = IBV_SEND_INLINE;
	if (operation->sends)
		choose_receive(step);
}

static void spoil(const struct batch *batch, struct step *step)
{
	struct request *request = &step->request;

	step->fault = step->length ? step->operation->faults[below(3)] : NO_FAULT;
	request->flags &= ~(unsigned int)IBV_SEND_INLINE;
	if (step->fault == BAD_LKEY)
		request->lkey = batch->from->self.rkey;
	if (step->fault == BAD_RKEY)
		request->rkey = batch->to->lkey;
	if (step->fault == OUT_OF_RANGE)
		request->remote_offset = BYTES - step->length + 1;
	if (step->fault == MISALIGNED)
		request->remote_offset = 1 + below(7);
	if (step->fault == SHORT_RECEIVE)
		step->receive.span_count = 0;
}

static void gather(uint8_t *message, const uint8_t *memory, const struct request *list)
{
	for (int i = 0; i < list->span_count; i++)
		message = mempcpy(message, memory + list->spans[i].offset, list->spans[i].length);
}

static void scatter(uint8_t *memory, const struct request *list, const uint8_t *message, uint32_t length)
{
	for (int i = 0; i < list->span_count; i++) {
		uint32_t part = length < list->spans[i].length ? length : list->spans[i].length;

		memcpy(memory + list->spans[i].offset, message, part);
		message += part;
		length -= part;
	}
}

/* The reference model. */
static void apply(struct batch *batch, const struct step *step)
{
	const struct request *request = &step->request;
	uint8_t *target = batch->remote + request->remote_offset;
	uint8_t message[BYTES];
	uint64_t word;

	if (step->operation->fetches)
		scatter(batch->local, request, target, step->length);
	else
		gather(step->operation->sends ? message : target, batch->local, request);
	if (step->operation->sends)
		scatter(batch->remote, &step->receive, message, step->length);
	if (!step->operation->atomic)
		return;
	memcpy(&word, target, sizeof(word));
	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += request->compare_add;
	else if (word == request->compare_add)
		word = request->swap;
	memcpy(target, &word, sizeof(word));
}

static void plan(struct batch *batch)
{
	batch->count = 1 + below(MAX_BATCH);
	for (size_t n = 0; n < batch->count; n++) {
		struct step *step = &batch->steps[n];

		step->operation = &operations[below(COUNT(operations))];
		choose_request(batch, step);
		step->request.id = step->receive.id = n;
		step->request.unsignaled &= n + 1 < batch->count;
		if (!batch->failed && below(100) == 0)
			spoil(batch, step);
		step->status = batch->failed ? IBV_WC_WR_FLUSH_ERR : status_of[step->fault];
		if (step->status == IBV_WC_SUCCESS)
			apply(batch, step);
		batch->failed |= step->fault != NO_FAULT;
		batch->fetching |= step->operation->fetches;
	}
}

static bool takes_receive(const struct step *step)
{
	return step->operation->consumes && (step->status == IBV_WC_SUCCESS || step->fault == SHORT_RECEIVE);
}

static void post_receives(const struct batch *batch)
{
	for (const struct step *step = batch->steps; step < batch->steps + batch->count; step++)
		if (takes_receive(step))
			assert_ok(post_receive(batch->to, &step->receive));
}

static void check_completions(const struct batch *batch, const struct step *step)
{
	struct ibv_wc wc;

	if (step->status != IBV_WC_SUCCESS || !step->request.unsignaled) {
		wc = next_completion(batch->from, SENDS);
		assert_int_equal(wc.wr_id, step->request.id);
		assert_int_equal(wc.status, step->status);
		assert_true(wc.status || wc.opcode == step->operation->completion);
	}
	if (!takes_receive(step))
		return;
	wc = next_completion(batch->to, RECEIVES);
	assert_int_equal(wc.wr_id, step->receive.id);
	assert_int_equal(wc.status, step->fault ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS);
	assert_true(wc.status || wc.byte_len == step->length);
	if (!wc.status && step->request.opcode != IBV_WR_SEND)
		assert_int_equal(be32toh(wc.imm_data), step->request.imm);
}

static void compare_memory(struct endpoint *ep, void *model)
{
	assert_memory_equal(ep->buffer, model, BYTES);
}

static void run(const struct batch *batch)
{
	bool receives_first = below(4);

	if (receives_first)
		post_receives(batch);
	for (size_t n = 0; n < batch->count; n++)
		assert_ok(post_request(batch->from, &batch->steps[n].request));
	if (!receives_first)
		post_receives(batch);
	for (size_t n = 0; n < batch->count; n++)
		check_completions(batch, &batch->steps[n]);
	endpoint_call(batch->from, compare_memory, batch->local, BYTES);
	endpoint_call(batch->to, compare_memory, batch->remote, BYTES);
	if (batch->failed) {
		forget_reasons();
		reconnect((struct pair){batch->from, batch->to});
	}
	expect_silence();
}

#define SERVICE(...) DEFAULTS(.bytes = BYTES, .inline_bytes = MAX_INLINE, __VA_ARGS__)

static const struct options services[] = {
	SERVICE(),
	SERVICE(.mtu = IBV_MTU_256, .rd_atomic = 1, .dest_rd_atomic = 1),
	SERVICE(.extended = true, .mtu = IBV_MTU_1024),
	SERVICE(.allocate = memfd_memory),
	SERVICE(.srq = true),
	SERVICE(.type = IBV_QPT_XRC_SEND),
};

TEST_ROWS(a_random_program_matches_the_reference_model, services)
{
	static uint8_t memories[2][BYTES];
	struct pair pairs[QPS] = {pair_open(row)};

	seed = test_seed() * COUNT(services) + (uint64_t)(row - services);
	for (size_t i = 1; i < QPS; i++)
		pairs[i] = pair_sibling(pairs[0]);
	for (uint32_t round = 0; round < sized(150, 10000); round++) {
		struct pair p = pairs[below(QPS)];
		bool back = row->type == IBV_QPT_RC && below(2);
		struct batch batch = {.from = back ? p.b : p.a,
				      .to = back ? p.a : p.b,
				      .local = memories[back],
				      .remote = memories[!back]};

		/* Copies make the bytes more and more alike, so the source is renewed each time. */
		pattern_fill(batch.local, BYTES, PATTERN(round));
		fill(batch.from, 0, BYTES, PATTERN(round));
		plan(&batch);
		run(&batch);
	}
}
