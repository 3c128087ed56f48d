/* The settings of this process. One table in settings.c gives each key its default, range and help. */
#pragma once

#include "base/tool_settings.h"
#include "base/units.h"

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum buffer_kind { BUF_WQE, BUF_CQE, BUF_PBL, BUF_SRQ, BUF_IDX, BUF_EQE, BUF_KINDS };

/* The regions of a QP's buffer, in the order in which they lie. */
enum qp_region { QP_REGION_SQ, QP_REGION_SGE, QP_REGION_RQ, QP_REGIONS };

enum { FABRIC_NAME_MAX = 48, FILE_NAME_MAX = 1000 };

/* Both sizes are in the device's mask. Only BUF_WQE has more than one region. */
struct buffer_shape {
	uint8_t page_shift;
	uint8_t ba_shift;
	uint8_t hops[QP_REGIONS];
};

enum { CERTAINTY = 1000000000 };

/* What happens to the packets that a program sends. Chances are out of CERTAINTY. */
struct packet_faults {
	uint32_t loss, reorder, duplicate, corrupt;
	uint64_t delay_ns;
	uint64_t seed;
};

static inline bool has_packet_faults(const struct packet_faults *faults)
{
	return faults->loss || faults->reorder || faults->duplicate || faults->corrupt || faults->delay_ns;
}

struct settings {
	char fabric[FABRIC_NAME_MAX + 1];
	bool quiet;
	bool mr_largepage;
	bool mr_hugepages;   /* ask the kernel for huge pages under large MRs */
	uint64_t page_sizes; /* bit n means 2^n bytes */
	struct buffer_shape shape[BUF_KINDS];
	char netdev[IF_NAMESIZE]; /* empty for none, as is `pcap` */
	bool wire;
	bool wire_gso;
	struct packet_faults packet_faults;
	char pcap[FILE_NAME_MAX + 1];
	struct tool_settings tools;
};

/* Reads the environment on first use. A bad value there leaves the defaults and sets settings_error(). */
const struct settings *settings(void);

/* What is wrong with the environment's settings, naming the key and what is allowed; or NULL. */
const char *settings_error(void);

/* The rest serves the command line, which checks, lists and passes on settings. */

enum { SETTING_TEXT_BYTES = FILE_NAME_MAX + 1, SETTING_ERROR_BYTES = 512 };

struct setting_text {
	char text[SETTING_TEXT_BYTES];
};

struct setting_error {
	char text[SETTING_ERROR_BYTES];
};

/* How one kind of value is read into a field of struct settings, and shown again. */
struct setting_type {
	const char *allowed;
	bool (*parse)(struct span text, void *field);
	void (*show)(const void *field, struct setting_text *out);
};

struct setting {
	const char *key;
	const struct setting_type *type;
	size_t offset;       /* of its field */
	const char *initial; /* NULL for a key that only sets other keys' fields */
	const char *help;
};

/* Ends with a row whose key is NULL. */
extern const struct setting setting_table[];

/* Ignores case, and takes '.', '_' and '-' for each other. NULL if there is no such key. */
const struct setting *setting_find(struct span key);

/* The name of its environment variable: "VERBENA_WQE_BA_PAGE". */
struct setting_text setting_variable(const struct setting *setting);

struct setting_text setting_show(const struct setting *setting, const struct settings *values);

/* Stores one value. On failure it returns false and says why. */
bool setting_parse(const struct setting *setting, const char *text, struct settings *values,
		   struct setting_error *error);

/* Reads the environment afresh. On failure it returns false, says why and leaves the defaults. */
bool settings_read(struct settings *values, struct setting_error *error);
