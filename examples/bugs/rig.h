/* The correct part of every program in this folder: two RC QPs in one process, each with its own context. */
#pragma once

#include <err.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

enum {
	DEPTH = 16,
	BUFFER_BYTES = 4096,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr; /* of all of `buffer` */
	struct ibv_cq *cq;
	struct ibv_qp *qp; /* DEPTH sends and DEPTH receives */
	char *buffer;
};

/* The QP starts in INIT. */
struct end open_end_with(int cq_entries);
struct end open_end(void);
void close_end(struct end *end);

/* Takes the QP to RTS. Its first packet has `own_psn`, and it expects `peer_psn`. */
void connect_end(struct end *end, uint32_t peer_qpn, uint32_t own_psn, uint32_t peer_psn);
void open_pair(struct end *a, struct end *b);
void close_pair(struct end *a, struct end *b);

/* Exits if the request has failed. */
struct ibv_wc await_completion(struct end *end);

/* These are macros so that a report names the line with the bug. */
#define SGE(end, offset, length) \
	(&(struct ibv_sge){(uintptr_t)(end).buffer + (offset), length, (end).mr->lkey})
#define REMOTE(end, offset) .wr.rdma = {(uintptr_t)(end).buffer + (offset), (end).mr->rkey}
#define SIGNALED .send_flags = IBV_SEND_SIGNALED

#define POST_SEND(end, operation, sge, ...) \
	MUST(!ibv_post_send( \
		(end).qp, \
		&(struct ibv_send_wr){.opcode = (operation), .sg_list = (sge), .num_sge = 1, __VA_ARGS__}, \
		&(struct ibv_send_wr *){0}))
#define POST_RECV(end, id, sge) \
	MUST(!ibv_post_recv((end).qp, &(struct ibv_recv_wr){.wr_id = (id), .sg_list = (sge), .num_sge = 1}, \
			    &(struct ibv_recv_wr *){0}))
