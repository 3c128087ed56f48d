/* The buffers and the extended registration of newer releases, built on ibv_reg_mr_iova2(). */
#include "base/explain.h"
#include "base/sys.h"
#include "base/units.h"
#include "preload/newer_verbs.h"
#include "provider/context.h"

#include <stdlib.h>

/* struct ibv_mr_init_attr, which the installed verbs.h may lack. A caller's can end after any field that
 * its mask does not name. */
struct mr_attributes {
	size_t length;
	int access;
	uint64_t mask;
	uint64_t iova;
	void *address;
	int fd;
	uint64_t fd_offset;
	struct ibv_dmah *dma_handle;
	struct ibv_buf *buffer;
};

enum {
	HAS_IOVA = 1 << 0,
	HAS_ADDRESS = 1 << 1,
	HAS_FD = 1 << 2,
	HAS_DMA_HANDLE = 1 << 4,
	HAS_BUFFER = 1 << 5,
};

struct ibv_buf {
	struct ibv_pd *pd;
	void *address;
	size_t length;
};

void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf)
{
	if (!size)
		return verb_failed(refuse(EINVAL, "cannot allocate a buffer of 0 bytes"));

	struct ibv_buf *buffer = malloc(sizeof(*buffer));
	/* Through libc, so that the caches of registrations that watch it see this memory come and go. */
	void *address = buffer ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
			       : MAP_FAILED;

	if (address == MAP_FAILED) {
		free(buffer);
		return verb_failed(refuse(ENOMEM, "no memory for a buffer of %s", SIZE(size)));
	}
	*buffer = (struct ibv_buf){pd, address, size};
	*buf = buffer;
	return address;
}

void ibv_free_buf(struct ibv_buf *buf)
{
	munmap(buf->address, buf->length);
	free(buf);
}

/* No buffer is a dma-buf. */
int ibv_export_buf_dmabuf_fd(struct ibv_buf *buf)
{
	(void)buf;
	errno = ENODATA;
	return -1;
}

static int check_in_buffer(const struct ibv_pd *pd, const struct ibv_buf *buffer, void *address,
			   size_t length)
{
	if (pd != buffer->pd)
		return refuse(EINVAL, "cannot register a buffer in PD %u: it was allocated for another",
			      pd->handle);
	if (!range_within((uintptr_t)address, length, (uintptr_t)buffer->address, buffer->length))
		return refuse(EINVAL, "cannot register %s at %p: the buffer has %s at %p", SIZE(length),
			      address, SIZE(buffer->length), buffer->address);
	return 0;
}

struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr, size_t length, int access)
{
	int error = check_in_buffer(pd, buf, addr, length);

	return error ? verb_failed(error) : ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

static int check_attributes(const struct ibv_pd *pd, const struct mr_attributes *attributes)
{
	uint64_t mask = attributes->mask;

	if (mask & HAS_FD && mask & (HAS_ADDRESS | HAS_BUFFER))
		return refuse(EINVAL, "cannot register memory by both its address and a descriptor");
	/* Programs try these to learn whether the device has them, so this is silent. */
	if (mask & (HAS_FD | HAS_DMA_HANDLE))
		return EOPNOTSUPP;
	if (!(mask & HAS_ADDRESS) || mask & ~(uint64_t)(HAS_IOVA | HAS_ADDRESS | HAS_BUFFER))
		return refuse(EINVAL,
			      "cannot register memory with comp_mask 0x%lx: it takes an address, and may "
			      "take an iova and a buffer",
			      mask);
	return mask & HAS_BUFFER
		       ? check_in_buffer(pd, attributes->buffer, attributes->address, attributes->length)
		       : 0;
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *mr_init_attr)
{
	const struct mr_attributes *attributes = (const void *)mr_init_attr;
	int error = check_attributes(pd, attributes);

	if (error)
		return verb_failed(error);
	return ibv_reg_mr_iova2(pd, attributes->address, attributes->length,
				attributes->mask & HAS_IOVA ? attributes->iova
							    : (uintptr_t)attributes->address,
				attributes->access);
}
