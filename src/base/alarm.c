#include "base/alarm.h"

#include "base/random.h"
#include "base/sys.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#define VARIABLE "VERBENA_CHECK_ALARM"

/* Abstract, so that nothing is left behind. */
static struct sockaddr_un address_of(const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "verbena-check-%s", name);
	return address;
}

int alarm_open(void)
{
	char name[20];

	snprintf(name, sizeof(name), "%08x%08x", random_u32(), random_u32());

	struct sockaddr_un address = address_of(name);
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || (!bind(fd, (struct sockaddr *)&address, sizeof(address)) && !setenv(VARIABLE, name, 1)))
		return fd;
	sys_close(fd);
	return -1;
}

bool alarm_was_raised(int alarm)
{
	return recv(alarm, &(char){0}, 1, MSG_DONTWAIT) == 1;
}

/* A full socket has been told already. */
bool alarm_raise(void)
{
	const char *name = getenv(VARIABLE);
	struct sockaddr_un address = address_of(name ? name : "");
	int fd = name ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

	if (fd < 0)
		return false;

	bool heard = sendto(fd, "!", 1, MSG_DONTWAIT, (struct sockaddr *)&address, sizeof(address)) == 1 ||
		     errno == EAGAIN;

	sys_close(fd);
	return heard;
}
