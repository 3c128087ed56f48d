#include "cm.h"

#include <netdb.h>
#include <rdma/rdma_verbs.h>

struct sockaddr *at(const char *host, uint16_t port)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM}, *found;
	struct sockaddr *address = private_memory(sizeof(struct sockaddr_storage));

	assert_ok(getaddrinfo(host, text("%u", port), &hints, &found));
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return address;
}

const char *host_of(const struct sockaddr *address)
{
	char host[NI_MAXHOST];

	assert_ok(getnameinfo(address, sizeof(struct sockaddr_in6), host, sizeof(host), NULL, 0,
			      NI_NUMERICHOST));
	return text("%s", host);
}

uint16_t port_of(const struct sockaddr *address)
{
	return ntohs(((const struct sockaddr_in *)address)->sin_port);
}

struct rdma_cm_id *cm_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_create_id(channel ? channel : must(rdma_create_event_channel()), &id, NULL, space));
	return id;
}

struct rdma_cm_id *cm_listener(enum rdma_port_space space, const char *host, uint16_t port)
{
	struct rdma_cm_id *id = cm_id(NULL, space);

	assert_ok(rdma_bind_addr(id, at(host, port)));
	assert_ok(rdma_listen(id, 1));
	return id;
}

struct rdma_cm_id *cm_routed(struct rdma_event_channel *channel, enum rdma_port_space space,
			     struct sockaddr *destination)
{
	struct rdma_cm_id *id = cm_id(channel, space);

	assert_ok(rdma_resolve_addr(id, NULL, destination, PATIENCE_MS));
	expect_cm_event(id->channel, ADDR_RESOLVED);
	assert_ok(rdma_resolve_route(id, PATIENCE_MS));
	expect_cm_event(id->channel, ROUTE_RESOLVED);
	return id;
}

struct event cm_next_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type, int status)
{
	struct rdma_cm_event *next;

	if (!readable_within(channel->fd, PATIENCE_MS))
		test_fail("no %s came", rdma_event_str(type));
	assert_ok(rdma_get_cm_event(channel, &next));
	if (next->event != type || next->status != status)
		test_fail("expected %s with status %d, but got %s with %d", rdma_event_str(type), status,
			  rdma_event_str(next->event), next->status);

	/* The parameters of connections and of datagrams start alike. */
	struct event event = {.cm = *next, .length = next->param.conn.private_data_len};

	if (event.length)
		memcpy(event.data, next->param.conn.private_data, event.length);
	assert_ok(rdma_ack_cm_event(next));
	return event;
}

void cm_add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.cap = {.max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = id->qp_type,
		.sq_sig_all = true,
	};

	assert_ok(rdma_create_qp(id, NULL, &attr));
}

void cm_set_flag(struct rdma_cm_id *id, int option, int value)
{
	assert_ok(rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value)));
}

struct rdma_cm_id *cm_request(struct rdma_cm_id *client, struct rdma_cm_id *listener)
{
	assert_ok(rdma_connect(client, PARAMETERS()));

	struct event request = expect_cm_event(listener->channel, CONNECT_REQUEST);

	assert_ptr_equal(request.cm.listen_id, listener);
	return request.cm.id;
}

struct cm_pair cm_connect(struct rdma_cm_id *listener, struct sockaddr *destination)
{
	struct cm_pair pair = {.listener = listener, .client = cm_routed(NULL, listener->ps, destination)};

	cm_add_qp(pair.client);
	pair.server = cm_request(pair.client, listener);
	cm_add_qp(pair.server);
	assert_ok(rdma_accept(pair.server, NULL));
	expect_cm_event(pair.client->channel, ESTABLISHED);
	assert_ptr_equal(expect_cm_event(listener->channel, ESTABLISHED).cm.id, pair.server);
	return pair;
}

void cm_exchange(struct rdma_cm_id *from, struct rdma_cm_id *to, struct rdma_ud_param *route)
{
	enum { BYTES = 200 };
	size_t header = route ? GRH_BYTES : 0;
	uint8_t *out = private_memory(BYTES), *in = private_memory(header + BYTES);
	struct ibv_mr *out_mr = must(rdma_reg_msgs(from, out, BYTES));
	struct ibv_mr *in_mr = must(rdma_reg_msgs(to, in, header + BYTES));
	struct ibv_wc wc;

	pattern_fill(out, BYTES, PATTERN(1));
	assert_ok(rdma_post_recv(to, NULL, in, header + BYTES, in_mr));
	if (route)
		assert_ok(rdma_post_ud_send(from, NULL, out, BYTES, out_mr, 0,
					    must(ibv_create_ah(from->pd, &route->ah_attr)), route->qp_num));
	else
		assert_ok(rdma_post_send(from, NULL, out, BYTES, out_mr, 0));
	assert_int_equal(rdma_get_send_comp(from, &wc), 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(rdma_get_recv_comp(to, &wc), 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	pattern_check(in + header, BYTES, PATTERN(1));
}
