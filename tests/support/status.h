/* What `verbena status --json` says of the test's fabric. Each call runs it anew. */
#pragma once

#include <jansson.h>

#include "endpoint.h"

json_t *fabric_status(void);

/* The object in a list ("mrs", "qps" ...) of the endpoint's process that has `value` under `key`. */
json_t *status_find(const struct endpoint *ep, const char *list, const char *key, uint64_t value);
json_t *status_of_mr(const struct endpoint *ep, const struct ibv_mr *mr);

/* An object's buffer, such as a QP's "sq". */
json_t *status_buffer(json_t *object, const char *name);

/* These fail the test if the field is missing. */
uint64_t status_number(json_t *object, const char *key);
const char *status_text(json_t *object, const char *key);
uint64_t status_counter(const char *name);
