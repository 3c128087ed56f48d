#include "base/libfabric.h"

#include <link.h>
#include <string.h>

static int is_libfabric(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	return !strncmp(basename(library->dlpi_name), "libfabric", strlen("libfabric"));
}

bool process_uses_libfabric(void)
{
	return dl_iterate_phdr(is_libfabric, NULL);
}
