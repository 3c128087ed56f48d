#include "tools/memory.h"

#include "base/sys.h"

#include <errno.h>

bool piece_from_segment(struct function *function, struct data_segment segment, struct piece *piece)
{
	const struct key_context *key = key_at(function, key_index(control_of(function), segment.lkey));
	uint64_t start = key->host_address + (segment.address - key->iova);

	*piece = (struct piece){.start = start, .end = start + segment.length, .lkey = segment.lkey};
	return segment.length && load_acquire(&key->valid) && key->lkey == segment.lkey &&
	       (key->kind == KEY_MR || key->kind == KEY_MR_ON_DEMAND) &&
	       key->space == load_relaxed(&membership->space) &&
	       range_within(segment.address, segment.length, key->iova, key->length);
}

/* With MS_ASYNC, Linux does nothing but look for holes. */
bool piece_is_mapped(const struct piece *piece)
{
	uint64_t first_page = align_down(piece->start, sys_page_bytes());

	return !syscall(SYS_msync, first_page, piece->end - first_page, MS_ASYNC) || errno != ENOMEM;
}

/* Each step is a bijection of the hash, so a change to one word always shows. */
static uint64_t mix(uint64_t hash, const uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		hash = ((hash << 23 | hash >> 41) ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return hash;
}

bool piece_hash(const struct piece *piece, uint64_t *hash)
{
	static uint64_t chunk[8192];

	for (uint64_t at = piece->start; at < piece->end; at += sizeof(chunk)) {
		size_t length = MIN(piece->end - at, sizeof(chunk));
		size_t words = align_up(length, sizeof(*chunk)) / sizeof(*chunk);
		struct iovec to = {chunk, length}, from = {as_pointer(at), length};

		chunk[words - 1] = 0;
		if (syscall(SYS_process_vm_readv, getpid(), &to, 1, &from, 1, 0) != (long)length)
			return false;
		*hash = mix(*hash, chunk, words);
	}
	return true;
}
