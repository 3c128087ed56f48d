/* What --netdev and --pcap need before the command starts. */
#pragma once

#include <stdbool.h>

/* Starts the capture file, and opens the port so that its errors come before the command runs. Complains. */
bool network_prepare(void);
