/* The table of settings, and how the environment fills it in. A new setting is a field and a row. */
#include "base/settings.h"

#include "base/setting_types.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(name) offsetof(struct settings, name)

/* Rows are applied in this order, so the key of one region outranks wqe.hops. */
const struct setting setting_table[] = {
	{"fabric", &setting_name, FIELD(fabric), "default", "Programs reach only those on the same fabric"},
	{"quiet", &setting_switch, FIELD(quiet), "off", "Do not explain refused verbs and failed requests"},
	{"page_sizes", &setting_page_mask, FIELD(page_sizes), "4K-128M", "The device's page sizes"},
	{"mr_largepage", &setting_switch, FIELD(mr_largepage), "on",
	 "Give MRs 64K, 1M or 16M pages by length"},
	{"mr_hugepages", &setting_switch, FIELD(mr_hugepages), "on", "Ask for huge pages under large MRs"},

	{"check", &setting_switch, FIELD(tools.check), "off", "Report misuse that a card lets pass"},
	{"check.skip", &setting_findings, FIELD(tools.skipped_findings), "none",
	 "Kinds of misuse not to report"},
	{"chaos", &setting_optional_seed, FIELD(tools.chaos_seed), "off",
	 "Delay and reorder requests, with this seed"},
	{"trace", &setting_switch, FIELD(tools.trace), "off", "Print each verb and completion"},
	{"fault.call", &setting_call_fault, FIELD(tools.call_fault), "off",
	 "Fail a process's Nth call of a verb"},
	{"fault.request", &setting_request_fault, FIELD(tools.request_fault), "off",
	 "Fail a process's Nth send-queue request"},
	{"fault.memlock", &setting_byte_limit, FIELD(tools.memlock_bytes), "off",
	 "Limit the memory that a process may register"},

	{"netdev", &setting_interface, FIELD(netdev), "none", "Reach other hosts through this interface"},
	{"wire", &setting_switch, FIELD(wire), "off", "Send packets within this host too"},
	{"wire.gso", &setting_switch, FIELD(wire_gso), "on", "Hand the kernel many packets in one call"},
	{"pcap", &setting_file, FIELD(pcap), "none", "Record packets in this file; implies wire"},
	{"fault.loss", &setting_chance, FIELD(packet_faults.loss), "0%", "Lose packets; implies wire"},
	{"fault.reorder", &setting_chance, FIELD(packet_faults.reorder), "0%",
	 "Let packets be overtaken; implies wire"},
	{"fault.duplicate", &setting_chance, FIELD(packet_faults.duplicate), "0%",
	 "Send packets twice; implies wire"},
	{"fault.corrupt", &setting_chance, FIELD(packet_faults.corrupt), "0%",
	 "Make packets fail their ICRC; implies wire"},
	{"fault.delay", &setting_delay, FIELD(packet_faults.delay_ns), "0",
	 "Hold every packet back; implies wire"},
	{"fault.seed", &setting_seed, FIELD(packet_faults.seed), "1", "Decides which packets the faults hit"},

	{"wqe.page", &setting_page, FIELD(shape[BUF_WQE].page_shift), "4K", "QP buffer: data page"},
	{"wqe.ba_page", &setting_page, FIELD(shape[BUF_WQE].ba_shift), "4K", "QP buffer: base-address page"},
	{"wqe.hops", &setting_region_hops, FIELD(shape[BUF_WQE].hops), NULL,
	 "QP buffer: table levels of all three regions"},
	{"wqe.sq_hops", &setting_hops, FIELD(shape[BUF_WQE].hops[QP_REGION_SQ]), "2",
	 "QP buffer: table levels of the send queue"},
	{"wqe.sge_hops", &setting_hops, FIELD(shape[BUF_WQE].hops[QP_REGION_SGE]), "1",
	 "QP buffer: table levels of the extended SGEs"},
	{"wqe.rq_hops", &setting_hops, FIELD(shape[BUF_WQE].hops[QP_REGION_RQ]), "2",
	 "QP buffer: table levels of the receive queue"},

	{"cqe.page", &setting_page, FIELD(shape[BUF_CQE].page_shift), "4K", "CQ buffer: data page"},
	{"cqe.ba_page", &setting_page, FIELD(shape[BUF_CQE].ba_shift), "256K",
	 "CQ buffer: base-address page"},
	{"cqe.hops", &setting_hops, FIELD(shape[BUF_CQE].hops), "1", "CQ buffer: table levels"},

	{"pbl.page", &setting_page, FIELD(shape[BUF_PBL].page_shift), "4K", "MR: data page"},
	{"pbl.ba_page", &setting_page, FIELD(shape[BUF_PBL].ba_shift), "16K", "MR: base-address page"},
	{"pbl.hops", &setting_hops, FIELD(shape[BUF_PBL].hops), "2", "MR: table levels"},

	{"srq.page", &setting_page, FIELD(shape[BUF_SRQ].page_shift), "4K", "SRQ buffer: data page"},
	{"srq.ba_page", &setting_page, FIELD(shape[BUF_SRQ].ba_shift), "4K", "SRQ buffer: base-address page"},
	{"srq.hops", &setting_hops, FIELD(shape[BUF_SRQ].hops), "1", "SRQ buffer: table levels"},

	{"idx.page", &setting_page, FIELD(shape[BUF_IDX].page_shift), "4K", "SRQ index queue: data page"},
	{"idx.ba_page", &setting_page, FIELD(shape[BUF_IDX].ba_shift), "4K",
	 "SRQ index queue: base-address page"},
	{"idx.hops", &setting_hops, FIELD(shape[BUF_IDX].hops), "1", "SRQ index queue: table levels"},

	{"eqe.page", &setting_page, FIELD(shape[BUF_EQE].page_shift), "4K", "Event queue: data page"},
	{"eqe.ba_page", &setting_page, FIELD(shape[BUF_EQE].ba_shift), "4K",
	 "Event queue: base-address page"},
	{"eqe.hops", &setting_hops, FIELD(shape[BUF_EQE].hops), "2", "Event queue: table levels"},
	{0},
};

static struct settings current;
static struct setting_error current_error;

/* A key's letter as it stands in the name of a variable. */
static char folded(char c)
{
	if (c == '.' || c == '-')
		return '_';
	return ascii_upper(c);
}

const struct setting *setting_find(struct span key)
{
	for (const struct setting *setting = setting_table; setting->key; setting++) {
		size_t same = 0;

		while (same < key.length && setting->key[same] &&
		       folded(key.start[same]) == folded(setting->key[same]))
			same++;
		if (same == key.length && !setting->key[same])
			return setting;
	}
	return NULL;
}

struct setting_text setting_variable(const struct setting *setting)
{
	struct setting_text name;

	snprintf(name.text, sizeof(name.text), "VERBENA_%s", setting->key);
	for (char *c = name.text; *c; c++)
		*c = folded(*c);
	return name;
}

struct setting_text setting_show(const struct setting *setting, const struct settings *values)
{
	struct setting_text out = {""};

	setting->type->show((const char *)values + setting->offset, &out);
	return out;
}

static bool store(const struct setting *setting, const char *text, struct settings *values)
{
	return setting->type->parse(span_trimmed(text, strlen(text)), (char *)values + setting->offset);
}

bool setting_parse(const struct setting *setting, const char *text, struct settings *values,
		   struct setting_error *error)
{
	if (store(setting, text, values))
		return true;
	snprintf(error->text, sizeof(error->text), "%s cannot be '%.100s': it takes %s", setting->key, text,
		 setting->type->allowed);
	return false;
}

static void set_defaults(struct settings *values)
{
	memset(values, 0, sizeof(*values));
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (setting->initial)
			store(setting, setting->initial, values);
}

/* An empty variable counts as an absent one. */
static const char *given_text(const struct setting *setting)
{
	const char *text = getenv(setting_variable(setting).text);

	return text && *text ? text : NULL;
}

/* Nearest by ratio, and the smaller of two that are equally near. */
static uint8_t nearest_shift(uint64_t mask, int wanted)
{
	int best = __builtin_ctzll(mask);

	for (; mask; mask &= mask - 1)
		if (abs(__builtin_ctzll(mask) - wanted) < abs(best - wanted))
			best = __builtin_ctzll(mask);
	return (uint8_t)best;
}

/* A default gives way to the mask, but a size that the user asked for does not. */
static bool fit_page(const struct setting *setting, struct settings *values, struct setting_error *error)
{
	uint8_t *shift = (uint8_t *)values + setting->offset;
	uint8_t nearest = nearest_shift(values->page_sizes, *shift);
	struct setting_text mask = {""};

	if (nearest == *shift || !given_text(setting)) {
		*shift = nearest;
		return true;
	}
	setting_page_mask.show(&values->page_sizes, &mask);
	snprintf(error->text, sizeof(error->text),
		 "%s cannot be %.8s: it takes a size in page_sizes, which is %.128s", setting->key,
		 setting_show(setting, values).text, mask.text);
	return false;
}

static bool apply_environment(struct settings *values, struct setting_error *error)
{
	for (const struct setting *setting = setting_table; setting->key; setting++) {
		const char *text = given_text(setting);

		if (text && !setting_parse(setting, text, values, error)) {
			size_t used = strlen(error->text);

			snprintf(error->text + used, sizeof(error->text) - used, " (set by %s)",
				 setting_variable(setting).text);
			return false;
		}
	}
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (setting->type == &setting_page && !fit_page(setting, values, error))
			return false;
	values->wire |= *values->pcap || has_packet_faults(&values->packet_faults);
	return true;
}

bool settings_read(struct settings *values, struct setting_error *error)
{
	set_defaults(values);
	if (apply_environment(values, error))
		return true;
	set_defaults(values);
	return false;
}

static void read_current(void)
{
	settings_read(&current, &current_error);
}

const struct settings *settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_current);
	return &current;
}

const char *settings_error(void)
{
	settings();
	return *current_error.text ? current_error.text : NULL;
}
