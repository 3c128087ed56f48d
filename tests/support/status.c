#include "status.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

json_t *fabric_status(void)
{
	FILE *output = test_must(popen("\"${VERBENA_BIN:-verbena}\" status --json", "r"), "popen");
	json_error_t error;
	json_t *status = json_loadf(output, JSON_REJECT_DUPLICATES, &error);

	test_ok(pclose(output), "verbena status");
	if (!status)
		test_fail("line %d of the status is not JSON: %s", error.line, error.text);
	return status;
}

uint64_t status_number(json_t *object, const char *key)
{
	if (!json_is_integer(json_object_get(object, key)))
		test_fail("no number '%s' in %s", key, json_dumps(object, 0));
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

const char *status_text(json_t *object, const char *key)
{
	if (!json_is_string(json_object_get(object, key)))
		test_fail("no string '%s' in %s", key, json_dumps(object, 0));
	return json_string_value(json_object_get(object, key));
}

uint64_t status_counter(const char *name)
{
	return status_number(json_object_get(fabric_status(), "counters"), name);
}

static json_t *find_in(json_t *parent, const char *list, const char *key, json_t *wanted)
{
	json_t *element;
	size_t i;

	json_array_foreach(json_object_get(parent, list), i,
			   element) if (json_equal(json_object_get(element, key), wanted)) return element;
	return NULL;
}

json_t *status_find(const struct endpoint *ep, const char *list, const char *key, uint64_t value)
{
	pid_t pid = ep->remote ? ep->peer.pid : getpid();
	json_t *contexts =
		json_object_get(find_in(fabric_status(), "processes", "pid", json_integer(pid)), "contexts");

	for (size_t i = 0; i < json_array_size(contexts); i++) {
		json_t *found =
			find_in(json_array_get(contexts, i), list, key, json_integer((json_int_t)value));

		if (found)
			return found;
	}
	test_fail("process %d has nothing in '%s' whose %s is %lu", pid, list, key, value);
}

json_t *status_of_mr(const struct endpoint *ep, const struct ibv_mr *mr)
{
	return status_find(ep, "mrs", "handle", mr->handle);
}

json_t *status_buffer(json_t *object, const char *name)
{
	return test_must(find_in(object, "buffers", "name", json_string(name)), name);
}
