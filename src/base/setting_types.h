/* The kinds of value that a setting can have, each with the C type of its field. */
#pragma once

#include "base/settings.h"

extern const struct setting_type setting_switch;      /* bool */
extern const struct setting_type setting_name;        /* char[FABRIC_NAME_MAX + 1] */
extern const struct setting_type setting_page;        /* uint8_t, a shift */
extern const struct setting_type setting_page_mask;   /* uint64_t */
extern const struct setting_type setting_hops;        /* uint8_t */
extern const struct setting_type setting_region_hops; /* uint8_t[QP_REGIONS], all set alike */
extern const struct setting_type setting_interface;   /* char[IF_NAMESIZE], empty for none */
extern const struct setting_type setting_file;        /* char[FILE_NAME_MAX + 1], empty for none */
extern const struct setting_type setting_chance;      /* uint32_t, out of CERTAINTY */
extern const struct setting_type setting_delay;       /* uint64_t, in nanoseconds */
extern const struct setting_type setting_seed;        /* uint64_t */
