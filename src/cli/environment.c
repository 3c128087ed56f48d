/* Finds the installation from this program's own place, and points the environment at it. */
#include "cli/environment.h"

#include "base/explain.h"
#include "base/settings.h"
#include "cli/network.h"

#include <limits.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRIVATE_FOLDER "lib/verbena"
#define LIBRARY "libverbena.so"

/* A variable that holds a list, and the entry that we need in it. */
struct list_variable {
	const char *name;
	const char *separators; /* each includes ':' */
	const char *when_unset;
	bool ours_last;
	bool (*replaces)(const char *ours, const char *entry);
};

static bool same_entry(const char *ours, const char *entry)
{
	return !strcmp(ours, entry);
}

/* Inside another installation's run, two copies of the library would fight over one program. */
static bool same_file_name(const char *ours, const char *entry)
{
	return !strcmp(basename(ours), basename(entry));
}

/* Last, so that the user's own preloads see each verb first and reach ours through RTLD_NEXT. */
static const struct list_variable preloads = {"LD_PRELOAD", ": ", "", true, same_file_name};
static const struct list_variable library_path = {"LD_LIBRARY_PATH", ":;", "", false, same_entry};
static const struct list_variable program_path = {"PATH", ":", _PATH_DEFPATH, false, same_entry};
static const struct list_variable asan_options = {"ASAN_OPTIONS", ":", "", false, same_entry};
static const struct list_variable glibc_tunables = {"GLIBC_TUNABLES", ":", "", false, same_entry};

static const char *names[6];

const char *const *environment_names(void)
{
	return names;
}

/* Writes each entry with a ':' before it. Consumes `old`. */
static void write_entries(FILE *out, const struct list_variable *variable, const char *ours, char *old)
{
	if (!variable->ours_last)
		fprintf(out, ":%s", ours);
	for (char *rest = *old ? old : NULL; rest;) {
		const char *entry = strsep(&rest, variable->separators);

		if (!variable->replaces(ours, entry))
			fprintf(out, ":%s", entry);
	}
	if (variable->ours_last)
		fprintf(out, ":%s", ours);
}

static bool add_entry(const struct list_variable *variable, const char *ours)
{
	static size_t name_count;
	const char *value = getenv(variable->name);
	char *old = strdup(value ? value : variable->when_unset);
	char *list = NULL;
	size_t length;
	FILE *out = old ? open_memstream(&list, &length) : NULL;

	if (out)
		write_entries(out, variable, ours, old);

	bool done = out && !fclose(out) && !setenv(variable->name, list + 1, 1);

	if (done)
		names[name_count++] = variable->name;
	else
		complain("cannot set %s: %m", variable->name);
	free(list);
	free(old);
	return done;
}

/* Turns PREFIX/bin/verbena into PREFIX, in a buffer of PATH_MAX bytes. */
static bool find_prefix(char *prefix)
{
	if (!realpath("/proc/self/exe", prefix)) {
		complain("cannot find this program's folder through /proc/self/exe: %m");
		return false;
	}
	for (int level = 0; level < 2; level++) {
		char *slash = strrchr(prefix, '/');

		if (slash)
			*slash = '\0';
	}
	if (strchr(prefix, ':') || (strchr(prefix, ' ') && strchr(prefix, ';'))) {
		complain("cannot run from %s: the dynamic loader would split that path at its ':' or ';'",
			 prefix);
		return false;
	}
	return true;
}

bool environment_find_library(char path[LIBRARY_PATH_BYTES])
{
	char prefix[PATH_MAX];

	if (!find_prefix(prefix))
		return false;
	snprintf(path, LIBRARY_PATH_BYTES, "%s/" PRIVATE_FOLDER "/" LIBRARY, prefix);
	return true;
}

static bool add_preload(const char *folder)
{
	char library[PATH_MAX + 64];

	snprintf(library, sizeof(library), "%s/" LIBRARY, folder);
	if (access(library, R_OK)) {
		complain("cannot read %s: %m", library);
		return false;
	}
	if (!strchr(library, ' '))
		return add_entry(&preloads, library);
	/* LD_PRELOAD is split at spaces, with no way to quote one. The search path is not. */
	return add_entry(&library_path, folder) && add_entry(&preloads, LIBRARY);
}

static bool add_stand_in_programs(const char *folder)
{
	char programs[PATH_MAX + 64];

	snprintf(programs, sizeof(programs), "%s/bin", folder);
	return access(programs, X_OK) || add_entry(&program_path, programs);
}

/* Programs fill a buffer before they register it, and by then huge pages cost a copy. With this, malloc()
 * asks for them under its large blocks. A later entry, the user's own, outranks ours. */
static bool add_huge_pages(void)
{
	return !settings()->mr_hugepages || add_entry(&glibc_tunables, "glibc.malloc.hugetlb=1");
}

bool environment_prepare(void)
{
	char prefix[PATH_MAX];
	char folder[PATH_MAX + 32];

	if (!find_prefix(prefix))
		return false;
	snprintf(folder, sizeof(folder), "%s/" PRIVATE_FOLDER, prefix);
	/* Without its option, a program built with AddressSanitizer refuses to start behind any preload. */
	return network_prepare() && add_preload(folder) && add_stand_in_programs(folder) &&
	       add_huge_pages() && add_entry(&asan_options, "verify_asan_link_order=0");
}
