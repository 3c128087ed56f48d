/* Keeps the directory's GID table in step with the host's addresses. */
#pragma once

void gid_table_init(void);
