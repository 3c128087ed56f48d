/* fault.memlock: the kernel's accounting of pinned pages, which a device that pins nothing would lack. */
#pragma once

#include <infiniband/verbs.h>

/* What an MR was charged, which is refunded once it has gone. */
uint64_t memlock_bytes_of(const struct ibv_mr *mr);
void memlock_refund(uint64_t bytes);

/* The provider's verbs, within the limit. */
struct ibv_mr *memlock_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			      unsigned access);
int memlock_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		     int access);
