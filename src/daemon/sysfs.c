#include "daemon/sysfs.h"

#include "base/explain.h"
#include "base/order.h"
#include "fabric/gids.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <paths.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "sys/class/infiniband/" DEVICE_NAME
#define PORT DEVICE "/ports/1"
#define FOLDER_PREFIX "verbena-sysfs."

static const struct {
	const char *path, *text;
} fixed_files[] = {
	{DEVICE "/node_type", "1: CA"},
	{DEVICE "/node_desc", "Verbena software RoCE"},
	{DEVICE "/fw_ver", VERBENA_VERSION},
	{DEVICE "/hca_type", "verbena"},
	{DEVICE "/hw_rev", "0x0"},
	{DEVICE "/board_id", "verbena"},
	{DEVICE "/device/numa_node", "-1"},
	{PORT "/link_layer", "Ethernet"},
	{PORT "/rate", "100 Gb/sec (4X EDR)"},
	{PORT "/cap_mask", "0x04010000"},
	{PORT "/lid", "0x0"},
	{PORT "/lid_mask_count", "0"},
	{PORT "/sm_lid", "0x0"},
	{PORT "/sm_sl", "0"},
	{PORT "/pkeys/0", "0xffff"},
	{"sys/class/infiniband_verbs/abi_version", "6"},
	{"sys/class/infiniband_verbs/uverbs0/abi_version", "1"},
	{"sys/class/infiniband_verbs/uverbs0/ibdev", DEVICE_NAME},
	{"sys/class/misc/rdma_cm/abi_version", "4"},
};

static const struct {
	const char *path, *target;
} fixed_links[] = {
	{"sys/class/infiniband_verbs/uverbs0/device", "../../infiniband/" DEVICE_NAME "/device"},
	{DEVICE "/device/infiniband_verbs/uverbs0", "../../../../infiniband_verbs/uverbs0"},
	{"dev/infiniband/uverbs0", _PATH_DEVNULL},
	{"dev/infiniband/rdma_cm", _PATH_DEVNULL},
};

static char folder[sizeof(((struct message *)0)->arguments)];
static int folder_fd = -1; /* locked for as long as this daemon lives */
static struct gid_entry shown[MAX_GIDS];
static bool shown_down;
static bool out_of_room;

struct path {
	char text[128];
};

PRINTF_LIKE(1) static struct path path_of(const char *format, ...)
{
	struct path path;
	va_list values;

	va_start(values, format);
	vsnprintf(path.text, sizeof(path.text), format, values);
	va_end(values);
	return path;
}

static void make_parents(struct path path)
{
	for (char *slash = path.text; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdirat(folder_fd, path.text, ACCESSPERMS);
	}
}

/* A reader sees the old text or the new. NULL removes the file. */
static void put_file(struct path path, const char *text)
{
	int fd = text ? openat(folder_fd, "new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0444) : -1;

	make_parents(path);
	if (fd < 0) {
		unlinkat(folder_fd, path.text, 0);
		return;
	}
	out_of_room |= dprintf(fd, "%s\n", text) < 0;
	close(fd);
	renameat(folder_fd, "new", folder_fd, path.text);
}

static void put_link(struct path path, const char *target)
{
	make_parents(path);
	(void)!symlinkat(target, folder_fd, path.text);
}

/* "fe80:0000:...", as sysfs writes GIDs and GUIDs. */
static struct path in_groups(const void *bytes, size_t length)
{
	struct path out;
	const uint8_t *byte = bytes;

	for (size_t i = 0; i < length; i += 2)
		sprintf(out.text + i / 2 * 5, "%02x%02x:", byte[i], byte[i + 1]);
	out.text[length / 2 * 5 - 1] = '\0';
	return out;
}

static void show_gid(int index)
{
	const struct gid_entry *entry = &directory->gids[index];
	struct path interface = path_of("%.*s", IF_NAMESIZE, entry->ifname);
	bool filled = !gid_is_empty(&entry->gid);

	put_file(path_of(PORT "/gid_attrs/types/%d", index), filled ? "RoCE v2" : NULL);
	put_file(path_of(PORT "/gid_attrs/ndevs/%d", index), filled ? interface.text : NULL);
	put_file(path_of(PORT "/gids/%d", index), in_groups(&entry->gid, sizeof(entry->gid)).text);
	/* A card's port has one interface. That of the first GID plays the part. */
	if (index == 0) {
		unlinkat(folder_fd, path_of(DEVICE "/device/net/%.*s", IF_NAMESIZE, shown[0].ifname).text, 0);
		put_link(path_of(DEVICE "/device/net/%s", interface.text),
			 path_of("/sys/class/net/%s", interface.text).text);
	}
	shown[index] = *entry;
}

static void show_port_state(void)
{
	shown_down = load_relaxed(&directory->port_down);
	put_file(path_of(PORT "/state"), shown_down ? "1: DOWN" : "4: ACTIVE");
	put_file(path_of(PORT "/phys_state"), shown_down ? "3: Disabled" : "5: LinkUp");
}

static void fill_folder(void)
{
	uint64_t guid = htobe64(DEVICE_GUID);

	for (size_t i = 0; i < ARRAY_SIZE(fixed_files); i++)
		put_file(path_of("%s", fixed_files[i].path), fixed_files[i].text);
	for (size_t i = 0; i < ARRAY_SIZE(fixed_links); i++)
		put_link(path_of("%s", fixed_links[i].path), fixed_links[i].target);
	put_file(path_of(DEVICE "/device/vendor"), path_of("%#x", DEVICE_VENDOR_ID).text);
	put_file(path_of(DEVICE "/device/device"), path_of("%#x", DEVICE_PART_ID).text);
	put_file(path_of(DEVICE "/node_guid"), in_groups(&guid, sizeof(guid)).text);
	put_file(path_of(DEVICE "/sys_image_guid"), in_groups(&guid, sizeof(guid)).text);
	for (int i = 0; i < MAX_GIDS; i++)
		show_gid(i);
	show_port_state();
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	remove(path);
	return 0;
}

static void remove_folder(const char *path)
{
	enum { OPEN_FOLDERS = 8 };

	nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* Clears up after this user's daemons that were killed. A folder gets its first entry only under its lock. */
static void remove_abandoned(const char *parent)
{
	glob_t found;

	if (glob(path_of("%s/" FOLDER_PREFIX "??????", parent).text, GLOB_NOSORT, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = open(found.gl_pathv[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;

		if (fd < 0)
			continue;
		if (!fstat(fd, &status) && status.st_uid == geteuid() && !faccessat(fd, "sys", F_OK, 0) &&
		    !flock(fd, LOCK_EX | LOCK_NB))
			remove_folder(found.gl_pathv[i]);
		close(fd);
	}
	globfree(&found);
}

static int make_folder(const char *parent)
{
	remove_abandoned(parent);
	snprintf(folder, sizeof(folder), "%s/" FOLDER_PREFIX "XXXXXX", parent);
	umask(S_IWGRP | S_IWOTH);
	if (!mkdtemp(folder))
		return errno;
	folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder_fd < 0) {
		rmdir(folder);
		return ENFILE;
	}
	flock(folder_fd, LOCK_EX);
	out_of_room = false;
	fill_folder();
	if (!out_of_room)
		return 0;
	sysfs_remove();
	return ENOSPC;
}

void sysfs_remove(void)
{
	if (folder_fd < 0)
		return;
	remove_folder(folder);
	close(folder_fd);
	folder_fd = -1;
}

int serve_sysfs(struct request *request)
{
	/* Cleaners of temporary files do not spare it. */
	if (folder_fd >= 0 && faccessat(folder_fd, DEVICE "/node_type", F_OK, 0))
		sysfs_remove();

	int error = folder_fd < 0 && make_folder("/dev/shm") ? make_folder("/tmp") : 0;

	if (error)
		return error;
	for (int i = 0; i < MAX_GIDS; i++)
		if (!gid_equal(&shown[i].gid, &directory->gids[i].gid) ||
		    strncmp(shown[i].ifname, directory->gids[i].ifname, IF_NAMESIZE) != 0)
			show_gid(i);
	if (shown_down != load_relaxed(&directory->port_down))
		show_port_state();
	memcpy(request->message->arguments, folder, sizeof(folder));
	return 0;
}
