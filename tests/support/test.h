/*
 * The one header that a verbs test includes.
 *
 *	TEST(a_write_lands_at_its_address)
 *	{
 *		struct pair p = pair_open(OPTIONS());	// p.a is here, p.b in another process
 *
 *		fill(p.a, 0, 100, PATTERN(1));
 *		post(p.a, IBV_WR_RDMA_WRITE, .id = 7, .length = 100, .remote_offset = 8);
 *		expect_send(p.a, 7);
 *		expect_data(p.b, 8, 100, PATTERN(1));
 *	}
 */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "endpoint.h"
#include "pattern.h"
#include "process.h"
#include "reasons.h"
#include "runner.h"
#include "stream.h"
#include "traffic.h"
