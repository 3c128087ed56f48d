#include "driver/aperture.h"

#include "base/explain.h"
#include "base/sys.h"
#include "base/units.h"
#include "driver/driver.h"
#include "driver/mapped_file.h"
#include "fabric/aperture.h"
#include "fabric/descriptors.h"

#include <errno.h>
#include <sys/stat.h>

static bool covers(const struct aperture_context *aperture, const struct mapping *mapping, uint64_t start,
		   uint64_t end)
{
	return load_relaxed(&aperture->slot.live) && aperture->inode == mapping->inode &&
	       aperture->device == mapping->device && aperture->space == load_relaxed(&membership->space) &&
	       aperture->host_address - aperture->file_offset == mapping->start - mapping->file_offset &&
	       aperture->writable == mapping->writable &&
	       range_within(start, end - start, aperture->host_address, aperture->length);
}

static uint32_t hold_existing(struct function *function, const struct mapping *mapping, uint64_t start,
			      uint64_t end)
{
	uint32_t found = NO_APERTURE;

	if (driver_lock(function))
		return NO_APERTURE;
	for (uint32_t index = slot_limit(function, TABLE_APERTURE); index-- && found == NO_APERTURE;)
		if (covers(aperture_at(function, index), mapping, start, end))
			found = index;
	if (found != NO_APERTURE)
		aperture_at(function, found)->users++;
	driver_unlock(function);
	return found;
}

static uint32_t enter(struct function *function, const struct mapping *mapping, uint64_t length,
		      uint64_t file)
{
	uint32_t index = NO_APERTURE;

	if (driver_lock(function))
		return NO_APERTURE;
	/* A full table is no error: the memory is then reached like any other. */
	if (control_of(function)->pools[TABLE_APERTURE].in_use < MAX_APERTURES &&
	    !slot_alloc(function, TABLE_APERTURE, &index)) {
		struct aperture_context *aperture = aperture_at(function, index);

		aperture->file_offset = mapping->file_offset;
		aperture->length = length;
		aperture->host_address = mapping->start;
		aperture->device = mapping->device;
		aperture->inode = mapping->inode;
		aperture->space = load_relaxed(&membership->space);
		aperture->writable = mapping->writable;
		aperture->users = 1;
		store_release(&aperture->file, file);
		store_release(&aperture->slot.live, 1);
	}
	driver_unlock(function);
	return index;
}

/* The aperture is as much of the mapping as the file has bytes for. */
static int publish(struct function *function, const struct mapping *mapping, uint64_t end, int fd,
		   uint32_t *index)
{
	struct stat status;
	uint64_t file;

	if (fstat(fd, &status))
		return 0;

	uint64_t file_end = MAX(align_up(status.st_size, sys_page_bytes()), mapping->file_offset);
	uint64_t length = MIN(mapping->end - mapping->start, file_end - mapping->file_offset);

	if (end > mapping->start + length)
		return refuse(EFAULT,
			      "cannot register the memory at 0x%lx: it is past the end of %s, which has %s",
			      mapping->start + length, mapping->name, SIZE(status.st_size));
	if (length > MAX_MR_BYTES || descriptor_publish(load_relaxed(&function->id), fd, &file))
		return 0;
	*index = enter(function, mapping, length, file);
	if (*index == NO_APERTURE)
		descriptor_withdraw(file);
	return 0;
}

int aperture_hold(struct function *function, const struct mapping *mapping, uint64_t start, uint64_t end,
		  uint32_t *index)
{
	*index = hold_existing(function, mapping, start, end);
	if (*index != NO_APERTURE)
		return 0;

	int fd = mapped_file_open(mapping);

	if (fd < 0)
		return 0;

	int error = publish(function, mapping, end, fd, index);

	sys_close(fd);
	return error;
}

void aperture_release(struct function *function, uint32_t index)
{
	struct aperture_context *aperture = aperture_at(function, index);
	uint64_t file = 0;

	if (driver_lock(function))
		return;
	if (load_relaxed(&aperture->slot.live) && !--aperture->users) {
		file = atomic_exchange(&aperture->file, 0);
		slot_free(function, TABLE_APERTURE, index % MAX_APERTURES);
	}
	driver_unlock(function);
	if (file) {
		descriptor_withdraw(file);
		aperture_sweep(function, index);
	}
}
