/* A file is found among the program's descriptors, which is the only way to a memfd, or else by its path.
 * Closing any descriptor of a file drops the process's record locks on it, so a locked file is left alone. */
#include "driver/mapped_file.h"

#include "base/sys.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* Shared anonymous memory and System V segments have names, but no descriptor leads to them. */
static bool may_have_file(const struct mapping *mapping)
{
	return mapping->shared && mapping->name[0] == '/' && !starts_with(mapping->name, "/dev/zero ") &&
	       !starts_with(mapping->name, "/SYSV") && !starts_with(mapping->name, "/anon_hugepage ");
}

static bool has_inode_of(const struct stat *status, const struct mapping *mapping)
{
	return S_ISREG(status->st_mode) && status->st_ino == mapping->inode;
}

/* On overlayfs and btrfs, stat() and the list of mappings give one file different device numbers. So the
 * file is mapped, and like is compared with like. */
static bool is_file_of(int fd, const struct mapping *mapping)
{
	uint64_t length = mapping->end - mapping->start;
	void *trial = sys_mmap(NULL, length, PROT_NONE, MAP_SHARED | MAP_NORESERVE, fd, mapping->file_offset);
	struct mapping_reader reader = {0};
	struct mapping found;

	if (!trial)
		return false;

	bool same = !mapping_at(&reader, (uintptr_t)trial, &found) && found.device == mapping->device &&
		    found.inode == mapping->inode && !strcmp(found.name, mapping->name);

	mapping_reader_close(&reader);
	sys_munmap(trial, length);
	return same;
}

static int find_descriptor(const struct mapping *mapping)
{
	DIR *folder = opendir("/proc/thread-self/fd");
	int found = -1;

	if (!folder)
		return -1;
	for (const struct dirent *entry; found < 0 && (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		struct stat status;

		if (entry->d_name[0] != '.' && !fstat(fd, &status) && has_inode_of(&status, mapping) &&
		    is_file_of(fd, mapping))
			found = fd;
	}
	closedir(folder);
	return found;
}

static bool has_record_lock(int fd)
{
	struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

static int open_checked(const char *path, const struct mapping *mapping)
{
	struct stat status;

	/* Opening a device can have effects of its own. */
	if (stat(path, &status) || !has_inode_of(&status, mapping))
		return -1;

	int fd = sys_open(path, (mapping->writable ? O_RDWR : O_RDONLY) | O_NONBLOCK);

	if (fd < 0 || is_file_of(fd, mapping))
		return fd;
	sys_close(fd);
	return -1;
}

int mapped_file_open(const struct mapping *mapping)
{
	if (!may_have_file(mapping))
		return -1;

	int fd = find_descriptor(mapping);
	char link[48];

	if (fd < 0)
		return open_checked(mapping->name, mapping);
	if (has_record_lock(fd))
		return -1;
	/* Opened anew, because a duplicate would keep the program's flock() alive in the daemon. */
	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	return open_checked(link, mapping);
}
