/* The preload's libc wrappers: each name finds the device's entries, and changes nothing for other files. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <sys/stat.h>

#include "support/cm.h"

#define DEVICE "/sys/class/infiniband/verbena0"
#define STATE DEVICE "/ports/1/state"

int ibv_read_sysfs_file(const char *folder, const char *file, char *text, size_t size);

/* As a program finds it that imports the name. */
#define CALL(name, type, ...) (((type)must(dlsym(RTLD_DEFAULT, name)))(__VA_ARGS__))

static void expect_state_on(int fd)
{
	char text[32] = "";

	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	assert_string_equal(text, "4: ACTIVE\n");
}

static const char *const opens[] = {"open", "open64", "__open_2", "__open64_2"};

TEST_ROWS(each_kind_of_open_finds_the_entries, opens)
{
	typedef int (*opener)(const char *, int, ...);
	struct stat status;

	expect_state_on(CALL(*row, opener, STATE, O_RDONLY));

	int channel = CALL(*row, opener, "/dev/infiniband/rdma_cm", O_RDWR);

	assert_int_equal(fcntl(channel, F_GETFD), 0);
	assert_ok(CALL("__fxstat", int (*)(int, int, struct stat *), 1, channel, &status));
	assert_true(S_ISCHR(status.st_mode));
	assert_false(readable_within(channel, 0));
}

TEST(the_other_calls_find_them_too)
{
	struct stat status;
	struct dirent **names;
	char text[PATH_MAX];

	expect_state_on(openat(AT_FDCWD, STATE, O_RDONLY));
	expect_state_on(openat(dirfd(must(opendir(DEVICE))), "ports/1/state", O_RDONLY));
	expect_state_on(fileno(must(fopen(STATE, "r"))));
	assert_non_null(realpath(STATE, text));
	expect_state_on(open(text, O_RDONLY));
	assert_ok(CALL("__xstat", int (*)(int, const char *, struct stat *), 1, "/dev/infiniband/uverbs0",
		       &status));
	assert_true(S_ISCHR(status.st_mode));
	assert_ok(access("/dev/infiniband/uverbs0", R_OK | W_OK));
	assert_true(access(DEVICE "/nothing", F_OK) == -1 && errno == ENOENT);
	assert_int_equal(scandir("/sys/class/infiniband", &names, NULL, alphasort), 3);
	assert_string_equal(names[2]->d_name, "verbena0");

	assert_int_equal(ibv_read_sysfs_file(DEVICE, "ports/1/state", text, sizeof("4: ACTIVE")), 9);
	assert_string_equal(text, "4: ACTIVE");
	assert_int_equal(ibv_read_sysfs_file(DEVICE, "ports/1/state", text, 9), -1);
}

TEST(the_kernels_rdma_stack_is_hidden)
{
	assert_true(socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA) == -1 && errno == EPROTONOSUPPORT);
}

TEST(other_files_behave_as_without_the_wrappers)
{
	typedef int (*stater)(const char *, struct stat *);
	typedef ssize_t (*writer)(int, const void *, size_t);
	struct stat status;

	cm_id(NULL, RDMA_PS_TCP);
	umask(0);

	int fd = open("/tmp", O_TMPFILE | O_RDWR, 0641);

	errno = EDOM;
	assert_ok(fstat(fd, &status));
	assert_int_equal(status.st_mode, S_IFREG | 0641);
	assert_int_equal(write(fd, (const uint32_t[2]){0}, 8), 8);
	assert_int_equal(errno, EDOM);
	assert_true(access("/sys/class/infiniband_of_another_kind", F_OK) == -1 && errno == ENOENT);
	if (SANITIZED)
		return;
	assert_true(CALL("write", writer, fd, NULL, 16) == -1 && errno == EFAULT);
	assert_true(CALL("stat", stater, NULL, &status) == -1 && errno == EFAULT);
}
