/* Serves the commands of abi/cm.h, for each process that uses the CM. */
#pragma once

#include "daemon/calls.h"

call_handler serve_open_cm;
