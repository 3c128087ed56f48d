/*
 * Hands this library to programs that dlopen() libibverbs, since a lookup through a handle passes
 * preloads by. It may run before any constructor.
 *
 * glibc searches the RUNPATH of whoever called dlopen(), and finds them by the return address. So the
 * wrapper must end in a jump, not a call: the build optimises this file whatever its type.
 */
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

typedef void *dlopen_function(const char *file, int mode);

/* The loader knows a loaded library by its SONAME, wherever it came from. */
static const char own_soname[] = "libverbena.so";

static bool names_libibverbs(const char *file)
{
	const char *name = basename(file);

	/* The last form is a copy that was renamed for a Python wheel. */
	if (strcmp(name, "libibverbs.so") != 0 && fnmatch("libibverbs.so.1*", name, 0) &&
	    fnmatch("libibverbs-*.so.1*", name, 0))
		return false;
	/* A path that leads nowhere fails as it would without us. The loader expands $ORIGIN and the like. */
	return name == file || strchr(file, '$') || !access(file, F_OK);
}

void *dlopen(const char *file, int mode)
{
	static dlopen_function *_Atomic next;

	if (!next)
		next = (dlopen_function *)dlsym(RTLD_NEXT, "dlopen");
	return next(file && names_libibverbs(file) ? own_soname : file, mode);
}
