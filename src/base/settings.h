/* The settings of this process. One table in settings.c gives each key its default, range and help. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum buffer_kind { BUF_WQE, BUF_CQE, BUF_PBL, BUF_SRQ, BUF_IDX, BUF_EQE, BUF_KINDS };

/* The regions of a QP's buffer, in the order in which they lie. */
enum qp_region { QP_REGION_SQ, QP_REGION_SGE, QP_REGION_RQ, QP_REGIONS };

enum { FABRIC_NAME_MAX = 48 };

/* Both sizes are in the device's mask. Only BUF_WQE has more than one region. */
struct buffer_shape {
	uint8_t page_shift;
	uint8_t ba_shift;
	uint8_t hops[QP_REGIONS];
};

struct settings {
	char fabric[FABRIC_NAME_MAX + 1];
	bool quiet;
	bool mr_largepage;
	bool mr_hugepages; /* ask the kernel for huge pages under large MRs */
	uint64_t page_sizes; /* bit n means 2^n bytes */
	struct buffer_shape shape[BUF_KINDS];
};

/* Reads the environment on first use. A bad value there leaves the defaults and sets settings_error(). */
const struct settings *settings(void);

/* What is wrong with the environment's settings, naming the key and what is allowed; or NULL. */
const char *settings_error(void);
