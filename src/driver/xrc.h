/* XRC receive QPs. They lie in their domain's function, and live for as long as someone has them open. */
#pragma once

#include "fabric/view.h"

/* For the daemon, after a function has gone: closes all that it had open in the domain. */
void xrc_forget_function(struct function *domain, uint32_t function_id);
