/* Packet formats and the ICRC, against captures of Linux Soft-RoCE. */
#include "device/grh.h"
#include "wire/icrc.h"
#include "wire/packet.h"

#include <glob.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <pcap/pcap.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { REFERENCE_PACKETS = 206, MAX_BYTES = 1100 };

static struct sample {
	const char *file;
	struct wire_path path;
	struct frame frame;
	size_t length;
	uint8_t bytes[MAX_BYTES];
} samples[REFERENCE_PACKETS];

#define EACH_SAMPLE(sample) \
	for (struct sample * (sample) = samples; (sample) < samples + REFERENCE_PACKETS; (sample)++)

static void take_sample(struct sample *sample, const uint8_t *ip)
{
	bool ipv4 = ip[0] >> 4 == 4;
	size_t ip_bytes = ipv4 ? sizeof(struct iphdr) : GRH_BYTES;
	uint8_t grh[GRH_BYTES] = {0};
	struct udphdr udp;

	memcpy(grh + GRH_BYTES - ip_bytes, ip, ip_bytes);
	memcpy(&udp, ip + ip_bytes, sizeof(udp));
	assert_true(grh_parse(grh, &sample->path.source, &sample->path.destination, &sample->path.route));
	sample->frame = (struct frame){&sample->path, ntohs(udp.source), ipv4 ? ip[4] << 8 | ip[5] : 0};
	sample->length = ntohs(udp.len) - sizeof(udp);
	assert_in_range(sample->length, 1, MAX_BYTES);
	memcpy(sample->bytes, ip + ip_bytes + sizeof(udp), sample->length);
}

static int read_captures(void **state)
{
	static glob_t files;
	char error[PCAP_ERRBUF_SIZE];
	size_t count = 0;

	(void)state;
	assert_int_equal(glob(TEST_DATA "/rxe/*.pcap", 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		pcap_t *capture = pcap_open_offline(files.gl_pathv[i], error);
		struct pcap_pkthdr header;

		assert_non_null(capture);
		for (const uint8_t *frame; (frame = pcap_next(capture, &header)); count++) {
			assert_true(count < REFERENCE_PACKETS);
			samples[count].file = basename(files.gl_pathv[i]);
			take_sample(&samples[count], frame + ETHER_HDR_LEN);
		}
		pcap_close(capture);
	}
	assert_int_equal(count, REFERENCE_PACKETS);
	return icrc_load();
}

static struct packet parsed(struct sample *sample)
{
	struct packet packet;

	assert_true(packet_parse(sample->bytes, sample->length, &packet));
	return packet;
}

static struct sample *first_of(const char *file, unsigned kind)
{
	struct sample *sample = samples;

	while (strcmp(sample->file, file) != 0 || parsed(sample).kind != kind)
		assert_true(++sample < samples + REFERENCE_PACKETS);
	return sample;
}

static void every_packet_parses_and_its_icrc_gives_its_ipv4_id(void **state)
{
	(void)state;
	EACH_SAMPLE(sample)
	{
		struct frame guess = sample->frame;

		guess.id = 0;
		assert_int_equal(packet_bytes((struct packet[]){parsed(sample)}), sample->length);
		assert_true(icrc_check(&guess, sample->bytes, sample->length));
		assert_int_equal(guess.id, sample->frame.id);
	}
}

/* Soft-RoCE leaves MigReq clear, where cards and we set it. */
static void every_packet_is_built_again_byte_for_byte(void **state)
{
	enum { MIGREQ = 0x40 };

	(void)state;
	EACH_SAMPLE(sample)
	{
		struct packet packet = parsed(sample);
		uint8_t built[MAX_BYTES];

		memset(built, 0xaa, sizeof(built));
		memcpy(packet_write(&packet, built), packet.payload, packet.payload_bytes);
		built[1] ^= MIGREQ;
		icrc_seal(&sample->frame, built, sample->length);
		assert_memory_equal(built, sample->bytes, sample->length);
	}
}

static void fields_are_those_that_the_programs_asked_for(void **state)
{
	struct packet write = parsed(first_of("rc-write-ipv4.pcap", OP_WRITE));
	struct packet read = parsed(first_of("rc-read-ipv4.pcap", OP_READ));
	struct packet add = parsed(first_of("rc-fetch-add-ipv4.pcap", OP_FETCH_ADD));
	struct packet datagram = parsed(first_of("ud-send-ipv6.pcap", OP_SEND));

	(void)state;
	assert_true(write.is_first && !write.is_last && write.length == 2501 && write.payload_bytes == 1024);
	assert_true(read.length == 2501 && !read.payload_bytes);
	assert_int_equal(add.swap_or_add, 1);
	assert_true(datagram.service == SERVICE_UD && datagram.qkey == 0x11111111);
	assert_int_equal(datagram.payload_bytes, 61);
	assert_int_equal(parsed(first_of("cm-reject-ipv4.pcap", OP_SEND)).qpn, MANAGEMENT_QPN);
}

static void a_wrong_bit_fails_the_icrc_unless_a_router_may_change_it(void **state)
{
	enum { CONGESTION_BYTE = 4 };
	const char *files[] = {"ud-send-ipv4.pcap", "ud-send-ipv6.pcap"};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		struct sample sample = *first_of(files[i], OP_SEND);

		sample.frame.path = &sample.path;
		sample.path.route = (struct route){.flow_label = 5, .traffic_class = 6, .hop_limit = 7};
		for (size_t at = 0; at < 8 * sample.length; at++) {
			struct frame frame = sample.frame;

			sample.bytes[at / 8] ^= 1 << at % 8;
			assert_int_equal(icrc_check(&frame, sample.bytes, sample.length),
					 at / 8 == CONGESTION_BYTE);
			sample.bytes[at / 8] ^= 1 << at % 8;
		}
		sample.path.source.raw[15]++;
		assert_false(icrc_check(&sample.frame, sample.bytes, sample.length));
	}
}

static void malformed_packets_are_refused(void **state)
{
	static const struct {
		size_t at;
		uint8_t value;
	} damage[] = {
		{0, 0x15}, {0, 0x2c}, {0, 0x4c}, {0, 0x6c}, {0, 0x81}, /* opcodes that we do not serve */
		{0, 0x11},                                             /* an ACK with a payload */
		{0, 0x13},                                             /* an atomic that is cut short */
		{1, 0x01},                                             /* a later version */
		{1, 0x10},                                             /* padding with no payload */
		{3, 0x01},                                             /* another partition */
	};
	struct sample *read = first_of("rc-read-ipv4.pcap", OP_READ);
	struct packet packet;

	(void)state;
	for (size_t length = 0; length < read->length; length++)
		assert_false(packet_parse(read->bytes, length, &packet));
	for (size_t i = 0; i < ARRAY_SIZE(damage); i++) {
		struct sample copy = *read;

		copy.bytes[damage[i].at] = damage[i].value;
		assert_false(packet_parse(copy.bytes, copy.length, &packet));
	}
}

static void the_packets_of_a_message_merge_in_order_only(void **state)
{
	struct sample *first = first_of("uc-send-ipv4.pcap", OP_SEND);
	struct sample copies[] = {first[0], first[1], first[2], first[3]};
	struct packet run = parsed(&copies[0]), middle = parsed(&copies[1]), last = parsed(&copies[2]);

	(void)state;
	assert_false(packet_merge(&run, &last));
	assert_true(packet_merge(&run, &middle));
	assert_false(packet_merge(&run, &middle));
	assert_true(packet_merge(&run, &last));
	assert_false(packet_merge(&run, (struct packet[]){parsed(&copies[3])}));
	assert_true(run.is_first && run.is_last && run.count == 3 && run.payload_bytes == 2501);
	assert_true(packet_fits_mtu(&run, 1024) && !packet_fits_mtu(&run, 2048));
	packet_skip(&run, 2);
	assert_true(!run.is_first && run.psn == last.psn && run.payload_bytes == 453);
	assert_memory_equal(run.payload, parsed(&first[2]).payload, 453);
}

static void psns_compare_across_the_wrap(void **state)
{
	static const int32_t rows[][3] = {
		{0, 0, 0},
		{0, 0xffffff, 1},
		{0xffffff, 0, -1},
		{0x7fffff, 0, 0x7fffff},
		{5, 0x1000005, 0},
		{0x800000, 0, -0x800000},
		{0x7ffffe, 0xffffff, 0x7fffff},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		assert_int_equal(psn_distance((uint32_t)rows[i][0], (uint32_t)rows[i][1]), rows[i][2]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_packet_parses_and_its_icrc_gives_its_ipv4_id),
		cmocka_unit_test(every_packet_is_built_again_byte_for_byte),
		cmocka_unit_test(fields_are_those_that_the_programs_asked_for),
		cmocka_unit_test(a_wrong_bit_fails_the_icrc_unless_a_router_may_change_it),
		cmocka_unit_test(malformed_packets_are_refused),
		cmocka_unit_test(the_packets_of_a_message_merge_in_order_only),
		cmocka_unit_test(psns_compare_across_the_wrap),
	};

	return cmocka_run_group_tests(tests, read_captures, NULL);
}
