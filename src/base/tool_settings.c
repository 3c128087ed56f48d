/* Reads and shows the settings of the debugging tools. */
#include "base/tool_settings.h"

#include "base/bits.h"
#include "base/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define VERB_NAME(name) "ibv_" #name
#define SHOW(out, ...) snprintf((out)->text, sizeof((out)->text), __VA_ARGS__)

static const char *const verb_names[VERBS] = {WATCHED_VERBS(VERB_NAME)};

static const char *const status_names[] = {
	"SUCCESS",          "LOC_LEN_ERR",       "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
	"LOC_PROT_ERR",     "WR_FLUSH_ERR",      "MW_BIND_ERR",       "BAD_RESP_ERR",
	"LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",   "REM_ACCESS_ERR",    "REM_OP_ERR",
	"RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
	"REM_ABORT_ERR",    "INV_EECN_ERR",      "INV_EEC_STATE_ERR", "FATAL_ERR",
	"RESP_TIMEOUT_ERR", "GENERAL_ERR",
};

static const char *const finding_names[FINDINGS] = {
	[FINDING_CHANGED] = "changed",           [FINDING_UNFENCED] = "unfenced",
	[FINDING_DEREGISTERED] = "deregistered", [FINDING_UNMAPPED] = "unmapped",
	[FINDING_OVERLAP] = "overlap",           [FINDING_SMALL_CQ] = "small-cq",
	[FINDING_UNSIGNALLED] = "unsignalled",   [FINDING_LEAK] = "leak",
};

const char *verb_name(enum verb verb)
{
	return verb_names[verb];
}

const char *status_name(unsigned status)
{
	return status < ARRAY_SIZE(status_names) ? status_names[status] : "UNKNOWN";
}

const char *finding_name(enum finding finding)
{
	return finding_names[finding];
}

/* Takes what precedes the next separator off `rest`. After the last field, rest->start is NULL. */
static struct span next_field(struct span *rest, char separator)
{
	if (!rest->start)
		return (struct span){"", 0};

	const char *start = rest->start, *end = memchr(start, separator, rest->length);
	size_t length = end ? (size_t)(end - start) : rest->length;

	*rest = end ? (struct span){end + 1, rest->length - length - 1} : (struct span){0};
	return span_trimmed(start, length);
}

static struct span without_prefix(struct span text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (text.length < length || !span_is((struct span){text.start, length}, prefix))
		return text;
	return (struct span){text.start + length, text.length - length};
}

/* The index of `text` among names that may be written without their first `skipped` letters; or -1. */
static int find_name(struct span text, const char *const *names, size_t count, size_t skipped)
{
	for (size_t i = 0; i < count; i++)
		if (span_is(text, names[i]) || span_is(text, names[i] + skipped))
			return (int)i;
	return -1;
}

static bool means_none(struct span text)
{
	return span_is(text, "off") || span_is(text, "no") || span_is(text, "none") || span_is(text, "false");
}

static bool read_seed(struct span text, void *field)
{
	struct optional_number *seed = field;

	*seed = (struct optional_number){.given = !means_none(text)};
	return !seed->given || parse_count(text, &seed->value);
}

static bool read_byte_limit(struct span text, void *field)
{
	struct optional_number *limit = field;

	*limit = (struct optional_number){.given = !means_none(text) && !span_is(text, "unlimited")};
	return !limit->given || parse_size(text, &limit->value);
}

static void show_optional(const void *field, struct setting_text *out)
{
	const struct optional_number *number = field;

	if (number->given)
		SHOW(out, "%" PRIu64, number->value);
	else
		SHOW(out, "off");
}

const struct setting_type setting_optional_seed = {"a whole number, or off", read_seed, show_optional};
const struct setting_type setting_byte_limit = {"a size such as 64K, or off", read_byte_limit, show_optional};

static bool read_findings(struct span text, void *field)
{
	uint32_t *findings = field;

	*findings = 0;
	if (means_none(text))
		return true;
	while (text.start) {
		int finding = find_name(next_field(&text, ','), finding_names, FINDINGS, 0);

		if (finding < 0)
			return false;
		*findings |= bit(finding);
	}
	return true;
}

static void show_findings(const void *field, struct setting_text *out)
{
	size_t used = 0;

	SHOW(out, "none");
	for (unsigned finding = 0; finding < FINDINGS; finding++)
		if (*(const uint32_t *)field & bit(finding))
			used += snprintf(out->text + used, sizeof(out->text) - used, "%s%s", used ? "," : "",
					 finding_names[finding]);
}

const struct setting_type setting_findings = {
	"none, or a list of changed, unfenced, deregistered, unmapped, overlap, small-cq, unsignalled, leak",
	read_findings, show_findings};

/* 0 if it is neither the name nor the number of an error. */
static int find_error(struct span text)
{
	uint64_t number = 0;

	if (span_is(text, "ENOTSUP"))
		return EOPNOTSUPP;
	if (!parse_count(text, &number))
		number = 0;
	for (int error = 1; error <= EHWPOISON; error++) {
		const char *name = strerrorname_np(error);

		if (name && (number == (uint64_t)error || span_is(text, name)))
			return error;
	}
	return 0;
}

static bool read_call_fault(struct span text, void *field)
{
	struct call_fault *fault = field;

	*fault = (struct call_fault){0};
	if (means_none(text))
		return true;

	int verb = find_name(next_field(&text, ':'), verb_names, VERBS, strlen("ibv_"));

	if (verb < 0 || !parse_count(next_field(&text, ':'), &fault->nth))
		return false;
	fault->verb = verb;
	fault->error = find_error(next_field(&text, ':'));
	return fault->nth && fault->error && !text.start;
}

static void show_call_fault(const void *field, struct setting_text *out)
{
	const struct call_fault *fault = field;

	if (fault->nth)
		SHOW(out, "%s:%" PRIu64 ":%s", verb_name(fault->verb), fault->nth,
		     strerrorname_np(fault->error));
	else
		SHOW(out, "off");
}

const struct setting_type setting_call_fault = {
	"VERB:N:ERRNO with N from 1, as in ibv_reg_mr:3:ENOMEM, or off", read_call_fault, show_call_fault};

static bool read_request_fault(struct span text, void *field)
{
	struct request_fault *fault = field;

	*fault = (struct request_fault){0};
	if (means_none(text))
		return true;
	if (!parse_count(next_field(&text, ':'), &fault->nth))
		return false;

	struct span name = without_prefix(next_field(&text, ':'), "IBV_WC_");
	uint64_t status;

	if (!parse_count(name, &status))
		status = (uint64_t)find_name(name, status_names, ARRAY_SIZE(status_names), 0);
	fault->status = (uint8_t)status;
	return fault->nth && status && status < ARRAY_SIZE(status_names) && !text.start;
}

static void show_request_fault(const void *field, struct setting_text *out)
{
	const struct request_fault *fault = field;

	if (fault->nth)
		SHOW(out, "%" PRIu64 ":%s", fault->nth, status_name(fault->status));
	else
		SHOW(out, "off");
}

const struct setting_type setting_request_fault = {
	"N:STATUS with N from 1 and an error status, as in 5:RETRY_EXC_ERR, or off", read_request_fault,
	show_request_fault};
