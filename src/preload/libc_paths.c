/*
 * libc's functions that take a path, wrapped so that the device's entries under /sys and /dev exist. libc's
 * calls to itself pass preloads by, so every name that programs import needs a wrapper of its own. For any
 * other path a wrapper compares a few bytes and calls the next function, and is as signal-safe as that is.
 */
#include "cm/ucma.h"
#include "preload/next.h"
#include "preload/sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The headers say that paths are never NULL, but the kernel takes NULL in places, and programs pass it. */
static const char *maybe_null(const char *path)
{
	__asm__("" : "+r"(path));
	return path;
}

/* Each macro's `arguments` are evaluated with `path` redirected. */
#define REDIRECTED(name, arguments) \
	struct path_buffer buffer; \
	path = sysfs_redirect(maybe_null(path), &buffer); \
	return next_##name() arguments

#define WRAP(type, name, parameters, arguments) \
	type name parameters; \
	DEFINE_NEXT(name) \
	type name parameters \
	{ \
		REDIRECTED(name, arguments); \
	}

/* What programs call when they are built with _FORTIFY_SOURCE: open() without a mode. */
#define WRAP_CHECKED_OPEN(name, parameters, arguments) \
	int name parameters; \
	DEFINE_NEXT(name) \
	int name parameters \
	{ \
		if (sysfs_is_cm_node(maybe_null(path))) \
			return ucma_open(flags); \
		REDIRECTED(name, arguments); \
	}

#define WRAP_OPEN(name, parameters, arguments) \
	DEFINE_NEXT(name) \
	int name parameters \
	{ \
		va_list rest; \
		va_start(rest, flags); \
		mode_t mode = \
			flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0; \
		va_end(rest); \
		if (sysfs_is_cm_node(maybe_null(path))) \
			return ucma_open(flags); \
		REDIRECTED(name, arguments); \
	}

// clang-format off
WRAP_OPEN(open, (const char *path, int flags, ...), (path, flags, mode))
WRAP_OPEN(open64, (const char *path, int flags, ...), (path, flags, mode))
WRAP_OPEN(openat, (int at, const char *path, int flags, ...), (at, path, flags, mode))
WRAP_OPEN(openat64, (int at, const char *path, int flags, ...), (at, path, flags, mode))
WRAP_CHECKED_OPEN(__open_2, (const char *path, int flags), (path, flags))
WRAP_CHECKED_OPEN(__open64_2, (const char *path, int flags), (path, flags))
WRAP_CHECKED_OPEN(__openat_2, (int at, const char *path, int flags), (at, path, flags))
WRAP_CHECKED_OPEN(__openat64_2, (int at, const char *path, int flags), (at, path, flags))
WRAP(FILE *, fopen, (const char *path, const char *mode), (path, mode))
WRAP(FILE *, fopen64, (const char *path, const char *mode), (path, mode))

WRAP(int, chdir, (const char *path), (path))
WRAP(DIR *, opendir, (const char *path), (path))
WRAP(int, scandir, (const char *path, struct dirent ***list, int (*pick)(const struct dirent *),
		    int (*order)(const struct dirent **, const struct dirent **)), (path, list, pick, order))
WRAP(int, scandir64, (const char *path, struct dirent64 ***list, int (*pick)(const struct dirent64 *),
		      int (*order)(const struct dirent64 **, const struct dirent64 **)), (path, list, pick, order))

WRAP(int, stat, (const char *path, struct stat *status), (path, status))
WRAP(int, stat64, (const char *path, struct stat64 *status), (path, status))
WRAP(int, lstat, (const char *path, struct stat *status), (path, status))
WRAP(int, lstat64, (const char *path, struct stat64 *status), (path, status))
WRAP(int, fstatat, (int at, const char *path, struct stat *status, int flags), (at, path, status, flags))
WRAP(int, fstatat64, (int at, const char *path, struct stat64 *status, int flags), (at, path, status, flags))
WRAP(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *status),
     (at, path, flags, mask, status))
WRAP(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t size), (path, name, value, size))
WRAP(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t size), (path, name, value, size))
WRAP(ssize_t, listxattr, (const char *path, char *list, size_t size), (path, list, size))
WRAP(ssize_t, llistxattr, (const char *path, char *list, size_t size), (path, list, size))

WRAP(int, access, (const char *path, int mode), (path, mode))
WRAP(int, eaccess, (const char *path, int mode), (path, mode))
WRAP(int, euidaccess, (const char *path, int mode), (path, mode))
WRAP(int, faccessat, (int at, const char *path, int mode, int flags), (at, path, mode, flags))

WRAP(ssize_t, readlink, (const char *path, char *target, size_t size), (path, target, size))
WRAP(ssize_t, readlinkat, (int at, const char *path, char *target, size_t size), (at, path, target, size))
WRAP(char *, canonicalize_file_name, (const char *path), (path))
WRAP(char *, __realpath_chk, (const char *path, char *resolved, size_t size), (path, resolved, size))

/* Programs built for glibc 2.32 or older call these. dlsym() cannot find libc's own any more. */
#define WRAP_OLD_STAT(old_name, name, parameters, arguments) \
	int old_name parameters; \
	int old_name parameters \
	{ \
		(void)version; \
		return name arguments; \
	}

WRAP_OLD_STAT(__xstat, stat, (int version, const char *path, struct stat *status), (path, status))
WRAP_OLD_STAT(__xstat64, stat64, (int version, const char *path, struct stat64 *status), (path, status))
WRAP_OLD_STAT(__lxstat, lstat, (int version, const char *path, struct stat *status), (path, status))
WRAP_OLD_STAT(__lxstat64, lstat64, (int version, const char *path, struct stat64 *status), (path, status))
// clang-format on

DEFINE_NEXT(realpath)

char *realpath(const char *path, char *resolved)
{
	/* Before glibc 2.36, dlsym() finds an old realpath() that cannot allocate its result. */
	if (!resolved)
		return canonicalize_file_name(path);
	REDIRECTED(realpath, (path, resolved));
}
