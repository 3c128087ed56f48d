/* Call sites. A site is the address to which a verb returns. */
#pragma once

#include <stdbool.h>

/* Whether it is in librdmacm, libibverbs or Verbena, which call verbs on the program's behalf. */
bool site_is_in_library(const void *site);

/* The site itself, or else the first one on this thread's stack that is outside those libraries. */
const void *site_in_program(const void *site);

struct site_text {
	char text[320];
};

/* "main (server.c:52)", or without debug information "main (server+0x12f4)". Runs addr2line. */
struct site_text site_text(const void *site);

/* For a "%s" argument; lives until the end of the statement. */
#define SITE(site) (site_text(site).text)
