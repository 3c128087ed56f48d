#include "tools/site.h"

#include "base/sys.h"
#include "fabric/spawn.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool site_is_in_library(const void *site)
{
	Dl_info module;
	const char *name = dladdr(site, &module) && module.dli_fname ? basename(module.dli_fname) : "";

	return starts_with(name, "librdmacm") || starts_with(name, "libibverbs") ||
	       starts_with(name, "libverbena");
}

const void *site_in_program(const void *site)
{
	void *frames[16];
	int count = site_is_in_library(site) ? backtrace(frames, ARRAY_SIZE(frames)) : 0;
	bool past_site = false;

	for (int i = 0; i < count; past_site |= frames[i++] == site)
		if (past_site && !site_is_in_library(frames[i]))
			return frames[i];
	return site;
}

/* Gives two lines, a function and FILE:LINE, for each inlined call from the innermost out; or nothing. */
static void run_addr2line(char *module, uintptr_t offset, char *answer, size_t capacity)
{
	char address[24];
	char *arguments[] = {"addr2line", "-Cfise", module, address, NULL};
	size_t used = 0;
	int ends[2];

	snprintf(address, sizeof(address), "%#lx", offset);
	if (!pipe2(ends, O_CLOEXEC)) {
		spawn_unseen(arguments, ends[1], STDOUT_FILENO);
		sys_close(ends[1]);
		for (long length; (length = TEMP_FAILURE_RETRY(syscall(SYS_read, ends[0], answer + used,
								       capacity - 1 - used))) > 0;)
			used += (size_t)length;
		sys_close(ends[0]);
	}
	answer[used] = '\0';
}

/* In a stripped file addr2line names the nearest export, which dladdr() would have found if it were right. */
static bool is_hidden_function(const struct link_map *map, const char *name)
{
	void *module = *name && *name != '?'
			       ? dlopen(*map->l_name ? map->l_name : NULL, RTLD_LAZY | RTLD_NOLOAD)
			       : NULL;
	bool hidden = module && !dlsym(module, name);

	if (module)
		dlclose(module);
	return hidden;
}

struct site_text site_text(const void *site)
{
	const char *instruction = (const char *)site - 1;
	struct site_text out;
	struct link_map *map;
	Dl_info symbol;
	char module[PATH_MAX] = "", answer[4096], *rest = answer;

	snprintf(out.text, sizeof(out.text), "code at %p", site);
	if (!dladdr1(instruction, &symbol, (void **)&map, RTLD_DL_LINKMAP) ||
	    !realpath(*map->l_name ? map->l_name : "/proc/self/exe", module))
		return out;

	uintptr_t offset = (uintptr_t)instruction - map->l_addr;
	const char *function, *place;

	run_addr2line(module, offset, answer, sizeof(answer));
	do { /* many verbs are inline functions of the system's headers */
		function = strsep(&rest, "\n");
		place = rest ? strsep(&rest, "\n") : "?";
	} while ((starts_with(place, "verbs.h:") || starts_with(place, "rdma_verbs.h:")) && rest && *rest);
	if (!strchr(place, '?')) /* which " (discriminator 2)" may follow */
		snprintf(out.text, sizeof(out.text), "%.180s (%.*s)", function,
			 (int)MIN(strcspn(place, "(") - (strchr(place, '(') != NULL), 120), place);
	else if (symbol.dli_sname || is_hidden_function(map, function))
		snprintf(out.text, sizeof(out.text), "%.180s (%.100s+%#lx)",
			 symbol.dli_sname ? symbol.dli_sname : function, basename(module), offset);
	else
		snprintf(out.text, sizeof(out.text), "%.100s+%#lx", basename(module), offset);
	return out;
}
