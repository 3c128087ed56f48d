/* This process's mappings of apertures. They change under view_lock and are read without it. One is unmapped
 * only once its aperture is gone, and that happens after the last MR in it has been revoked. */
#include "fabric/aperture.h"

#include "base/sys.h"
#include "fabric/descriptors.h"

#include <sys/stat.h>

struct aperture_mapping {
	_Atomic uint64_t file; /* the aperture's handle, stored last; 0 while there is no mapping */
	char *_Atomic base;    /* NULL where mapping failed, so that it is not tried for each request */
	_Atomic uint64_t length;
	atomic_bool writable;
};

struct aperture_mappings {
	uint32_t limit; /* no mapping from this index on has been used */
	struct aperture_mapping at[MAX_APERTURES];
};

static void unmap(struct aperture_mapping *mapping)
{
	char *base = load_relaxed(&mapping->base);

	store_relaxed(&mapping->file, 0);
	store_relaxed(&mapping->base, NULL);
	if (base)
		sys_munmap(base, load_relaxed(&mapping->length));
}

static void unmap_if_gone(struct function *view, uint32_t index)
{
	struct aperture_mapping *mapping = &load_relaxed(&view->apertures)->at[index % MAX_APERTURES];
	uint64_t file = load_relaxed(&mapping->file);

	if (!file || file == load_acquire(&aperture_at(view, index)->file))
		return;
	/* If the aperture was overwritten and not revoked, translations that lead here are still cached. */
	atomic_fetch_add(&control_of(view)->epoch, 1);
	unmap(mapping);
}

static void sweep_all_views(void)
{
	uint32_t views = MIN(load_acquire(&directory->function_limit), (uint32_t)MAX_FUNCTIONS);

	for (struct function *view = function_views; view < function_views + views; view++) {
		const struct aperture_mappings *mappings = load_relaxed(&view->apertures);

		for (uint32_t index = 0; mappings && index < mappings->limit; index++)
			unmap_if_gone(view, index);
	}
}

void apertures_sweep(void)
{
	pthread_mutex_lock(&membership->view_lock);
	sweep_all_views();
	pthread_mutex_unlock(&membership->view_lock);
}

void aperture_sweep(struct function *function, uint32_t index)
{
	pthread_mutex_lock(&membership->view_lock);
	if (load_relaxed(&function->apertures))
		unmap_if_gone(function, index);
	pthread_mutex_unlock(&membership->view_lock);
}

void function_forget_apertures(struct function *view)
{
	struct aperture_mappings *mappings = load_relaxed(&view->apertures);

	for (; mappings && mappings->limit; mappings->limit--)
		unmap(&mappings->at[mappings->limit - 1]);
}

/* Touching a mapping past the end of its file would raise SIGBUS. */
static char *map_file(uint64_t file, uint64_t offset, uint64_t length, bool writable)
{
	int fd = descriptor_fetch(file);
	struct stat status;
	char *base = NULL;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &status) &&
	    range_within(offset, length, 0, align_up(status.st_size, sys_page_bytes())))
		base = sys_mmap(NULL, length, PROT_READ | (writable ? PROT_WRITE : 0),
				MAP_SHARED | MAP_NORESERVE, fd, offset);
	sys_close(fd);
	if (base)
		sys_madvise(base, length, MADV_DONTDUMP);
	return base;
}

static void map_aperture(struct function *function, uint32_t index)
{
	if (!load_relaxed(&function->apertures))
		store_release(&function->apertures, sys_reserve(sizeof(struct aperture_mappings)));

	struct aperture_mappings *mappings = load_relaxed(&function->apertures);
	const struct aperture_context *aperture = aperture_at(function, index);
	uint64_t file = load_acquire(&aperture->file);
	uint64_t length = aperture->length;
	bool writable = aperture->writable;

	if (!mappings || !file || load_relaxed(&mappings->at[index].file) == file)
		return;
	sweep_all_views();

	struct aperture_mapping *mapping = &mappings->at[index];

	mappings->limit = MAX(mappings->limit, index + 1);
	store_relaxed(&mapping->length, length);
	store_relaxed(&mapping->writable, writable);
	store_relaxed(&mapping->base, map_file(file, aperture->file_offset, length, writable));
	store_release(&mapping->file, file);
}

static const struct aperture_mapping *current_mapping(struct function *function, uint32_t index)
{
	const struct aperture_mappings *mappings = load_acquire(&function->apertures);
	uint64_t file = load_acquire(&aperture_at(function, index)->file);

	return mappings && file && load_acquire(&mappings->at[index].file) == file ? &mappings->at[index]
										   : NULL;
}

static COLD const struct aperture_mapping *first_use(struct function *function, uint32_t index)
{
	pthread_mutex_lock(&membership->view_lock);
	map_aperture(function, index);
	pthread_mutex_unlock(&membership->view_lock);
	return current_mapping(function, index);
}

char *function_aperture(struct function *function, uint32_t index, uint64_t *length, bool *writable)
{
	const struct aperture_mapping *mapping = current_mapping(function, index % MAX_APERTURES);

	if (unlikely(!mapping))
		mapping = first_use(function, index % MAX_APERTURES);
	if (!mapping)
		return NULL;
	*length = load_relaxed(&mapping->length);
	*writable = load_relaxed(&mapping->writable);
	return load_relaxed(&mapping->base);
}
