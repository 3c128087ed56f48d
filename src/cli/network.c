#include "cli/network.h"

#include "base/explain.h"
#include "base/settings.h"
#include "cli/environment.h"
#include "fabric/spawn.h"
#include "wire/wire.h"

#include <limits.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

/* Names the file that an enclosing run has started, which a nested one must not empty. */
#define STARTED_VARIABLE "VERBENA_CAPTURE_STARTED"

static bool write_header(const char *name)
{
	pcap_t *format =
		pcap_open_dead_with_tstamp_precision(DLT_EN10MB, UINT16_MAX, PCAP_TSTAMP_PRECISION_NANO);
	FILE *file = fopen(name, "wbe");
	pcap_dumper_t *dumper = format && file ? pcap_dump_fopen(format, file) : NULL;
	bool written = dumper && !pcap_dump_flush(dumper);

	if (!written)
		complain("cannot write the --pcap file %s: %m", name);
	if (dumper)
		pcap_dump_close(dumper);
	if (format)
		pcap_close(format);
	return written;
}

/* The command may change its folder, so it gets the absolute path. */
static bool start_capture(const char *name)
{
	const char *started = getenv(STARTED_VARIABLE);
	char path[PATH_MAX];

	if (!(started && realpath(name, path) && !strcmp(path, started)) && !write_header(name))
		return false;
	if (!realpath(name, path) || strlen(path) > FILE_NAME_MAX) {
		complain("the --pcap file %s needs an absolute path of at most %d bytes", name,
			 FILE_NAME_MAX);
		return false;
	}
	return !setenv(STARTED_VARIABLE, path, 1) && !setenv("VERBENA_PCAP", path, 1);
}

static bool open_port(void)
{
	static char library[LIBRARY_PATH_BYTES];

	spawn_library_path = library;
	return environment_find_library(library) && !wire_join();
}

bool network_prepare(void)
{
	const struct settings *wanted = settings();

	return (!*wanted->pcap || start_capture(wanted->pcap)) && (!*wanted->netdev || open_port());
}
