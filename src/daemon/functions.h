/* Making functions, and clearing up after them. holders.h decides when. */
#pragma once

#include "daemon/handles.h"
#include "fabric/view.h"

/* What the daemon knows of a function. Clients can write the function and the directory, but not this. */
struct hosted_function {
	uint32_t id;
	struct function *view;
	uint64_t file; /* the handle of its memory */
	struct handle_list handles;
	LIST_HEAD(, holder) holders;
	bool is_xrc_domain;
	dev_t name_device; /* these two identify the file that names an XRC domain, if one does */
	ino_t name_inode;
	LIST_ENTRY(hosted_function) link;
};

extern LIST_HEAD(function_list, hosted_function) hosted_functions;

/* Each of these is NULL if there is none. */
struct hosted_function *hosted_function(uint32_t id);
struct hosted_function *hosted_function_in_slot(uint32_t slot);

int function_create(uint32_t creator, bool is_xrc_domain, struct hosted_function **created);
void function_destroy(struct hosted_function *function);

call_handler serve_publish_fd;
