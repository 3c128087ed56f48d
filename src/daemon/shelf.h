/* Where the daemon puts the descriptors that it keeps for others. It has several for each process of the
 * fabric, under a limit that may be 1,024, so what overflows goes to child processes with tables of their
 * own. */
#pragma once

struct shelved_fd {
	struct keeper *keeper; /* NULL for the daemon itself */
	int fd;                /* in that process */
};

/* Both make a copy. */
int shelf_put(int fd, struct shelved_fd *shelved);
int shelf_get(struct shelved_fd shelved, int *fd);

void shelf_drop(struct shelved_fd shelved);
