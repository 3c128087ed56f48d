/* Keeps the directory's GID table in step with the host's addresses. */
#pragma once

void gid_table_init(void);

/* Makes the table again, and tells every context if it has changed. */
void gid_table_refresh(void);
