/* The program's objects: their names in traces and reports, and which of them it never destroys. */
#pragma once

#include "base/explain.h"
#include "provider/context.h"

enum object_kind {
	OBJECT_DEVICE_LIST,
	OBJECT_CONTEXT,
	OBJECT_PD,
	OBJECT_TD,
	OBJECT_XRCD,
	OBJECT_MR,
	OBJECT_MW,
	OBJECT_DM,
	OBJECT_CHANNEL,
	OBJECT_CQ,
	OBJECT_SRQ,
	OBJECT_QP,
	OBJECT_AH,
	OBJECT_KINDS,
};

struct object_name {
	char text[64];
};

/* "QP 0x41", or "NULL". */
struct object_name object_name(enum object_kind kind, const void *object);

/* For a "%s" argument; lives until the end of the statement. */
#define NAME(kind, object) (object_name(OBJECT_##kind, object).text)

void object_add(enum object_kind kind, const void *object, const void *site);

/* Takes an object's record, or NULL, off the books. Settling puts it back, unless the object has gone. */
struct object *object_take(const void *object);
void object_settle(struct object *record, bool gone);

/* Reports the objects that this process created and still has, one finding a call site. */
void objects_report_leaks(void);
