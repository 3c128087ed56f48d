#include "wire/icrc.h"

#include "base/explain.h"
#include "device/grh.h"
#include "fabric/gids.h"
#include "wire/packet.h"

#include <dlfcn.h>
#include <errno.h>
#include <isa-l/crc.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#define ISAL_LIBRARY "libisal.so.2"

static __typeof__(crc32_gzip_refl) *crc32;

static void load_library(void)
{
	void *library = dlopen(ISAL_LIBRARY, RTLD_NOW | RTLD_LOCAL);

	if (library)
		crc32 = (__typeof__(crc32))dlsym(library, "crc32_gzip_refl");
}

int icrc_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_library);
	return crc32 ? 0 : refuse(ELIBACC, "the wire needs " ISAL_LIBRARY ", which the package libisal2 has");
}

size_t frame_write(const struct frame *frame, size_t packet_bytes, uint8_t headers[MAX_FRAME_HEADER_BYTES])
{
	const struct wire_path *path = frame->path;
	uint16_t udp_bytes = (uint16_t)(UDP_BYTES + packet_bytes);
	struct udphdr udp = {
		.source = htons(frame->source_port), .dest = htons(ROCE_PORT), .len = htons(udp_bytes)};
	size_t ip_bytes = ip_header_build(headers, &path->source, &path->destination, &path->route, udp_bytes,
					  frame->id);

	memcpy(headers + ip_bytes, &udp, sizeof(udp));
	return ip_bytes + sizeof(udp);
}

/* Whatever a router may change counts as all ones, as does the link header that InfiniBand has in front. */
static uint32_t compute(const struct frame *frame, const uint8_t *packet, size_t length)
{
	enum { LINK_HEADER_BYTES = 8, BTH_CONGESTION_BYTE = 4, SHORT_BYTES = 128 };
	uint8_t masked[LINK_HEADER_BYTES + MAX_FRAME_HEADER_BYTES + SHORT_BYTES];
	size_t covered = length - ICRC_BYTES, copied = covered <= SHORT_BYTES ? covered : BTH_BYTES;
	uint8_t *ip = masked + LINK_HEADER_BYTES;
	uint8_t *bth = ip + frame_write(frame, length, ip);

	memset(masked, 0xff, LINK_HEADER_BYTES);
	if (gid_is_ipv4(&frame->path->source)) {
		ip[offsetof(struct iphdr, tos)] = ip[offsetof(struct iphdr, ttl)] = 0xff;
		memset(ip + offsetof(struct iphdr, check), 0xff, sizeof(uint16_t));
	} else {
		ip[0] |= 0x0f;
		memset(ip + 1, 0xff, 3);
		ip[offsetof(struct ibv_grh, hop_limit)] = 0xff;
	}
	memset(bth - sizeof(uint16_t), 0xff, sizeof(uint16_t)); /* the UDP checksum */
	memcpy(bth, packet, copied);
	bth[BTH_CONGESTION_BYTE] = 0xff;
	if (unlikely(!crc32) && icrc_load())
		return 0;

	uint32_t crc = crc32(0, masked, (size_t)(bth + copied - masked));

	return copied == covered ? crc : crc32(crc, packet + copied, covered - copied);
}

void icrc_seal(const struct frame *frame, uint8_t *packet, size_t length)
{
	uint32_t icrc = htole32(compute(frame, packet, length));

	memcpy(packet + length - ICRC_BYTES, &icrc, ICRC_BYTES);
}

/* Polynomials modulo the CRC's own, with x^0 in the top bit. */
#define POLYNOMIAL UINT32_C(0xedb88320)
#define X_TO_THE_0 UINT32_C(0x80000000)
#define X_INVERSE (POLYNOMIAL << 1 | 1)

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1, b = b >> 1 ^ (-(b & 1) & POLYNOMIAL))
		product ^= -(a >> 31) & b;
	return product;
}

/* The factor that takes a CRC back over this many zero bytes. */
static uint32_t undoing(size_t bytes)
{
	static _Thread_local size_t last_bytes;
	static _Thread_local uint32_t factor;

	if (bytes != last_bytes) {
		factor = X_TO_THE_0;
		last_bytes = bytes;
		for (uint32_t bits = (uint32_t)bytes * 8, square = X_INVERSE; bits;
		     bits >>= 1, square = multiply(square, square))
			factor = bits & 1 ? multiply(factor, square) : factor;
	}
	return factor;
}

/* The CRC is linear: a wrong ID leaves the difference that its own error has, carried to the packet's end. */
bool icrc_check(struct frame *frame, const uint8_t *packet, size_t length)
{
	enum { BYTES_FROM_ID = sizeof(struct iphdr) - offsetof(struct iphdr, id) + UDP_BYTES };
	uint32_t icrc;

	memcpy(&icrc, packet + length - ICRC_BYTES, ICRC_BYTES);

	uint32_t difference = le32toh(icrc) ^ compute(frame, packet, length);

	if (likely(!difference) || !gid_is_ipv4(&frame->path->source))
		return !difference;

	uint32_t error = multiply(difference, undoing(BYTES_FROM_ID + length - ICRC_BYTES));

	if (error > UINT16_MAX)
		return false;
	frame->id ^= __builtin_bswap16((uint16_t)error);
	return true;
}
