/* Other processes, and time. Every process started here dies with the thread that started it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* How long to wait for what must happen, and how long to watch for what must not. */
enum { PATIENCE_MS = 20000, QUIET_MS = 10 };

uint64_t now_ns(void);
/* The processor time that this process has used, which load on the machine does not change. */
uint64_t cpu_ns(void);
void sleep_us(unsigned int us);
void sleep_ms(unsigned int ms);
uint64_t deadline_in(unsigned int ms);
/* Yields the core, then tells whether there is time left: the condition of a waiting loop. */
bool before(uint64_t deadline);
bool readable_within(int fd, int ms);
void set_nonblocking(int fd);

/* Zeroed memory: of this process alone, shared with later children, or of a memfd that peers can map. */
void *private_memory(size_t bytes);
void *shared_memory(size_t bytes);
void *memfd_memory(size_t bytes);

unsigned int open_descriptors(pid_t pid);
/* Of this process, with the shared pages that it has touched. */
size_t resident_bytes(void);
void limit_descriptors(unsigned int limit);

pid_t process_start(void (*run)(void *argument), void *argument);
/* Returns the wait status. */
int process_wait(pid_t pid);
/* Waits, and expects success. */
void process_join(pid_t pid);
/* Each returns once it has taken effect. */
void process_stop(pid_t pid);
void process_continue(pid_t pid);
void process_kill(pid_t pid);

/* Moves the test to a new fabric. Once a verb has started its daemon, that is a child of the test. */
void use_own_fabric(void);
pid_t own_daemon(void);

pthread_t thread_start(void *(*run)(void *argument), void *argument);
void *thread_join(pthread_t thread);
/* Whether the thread is still at work after QUIET_MS. If not, it has been joined. */
bool thread_is_blocked(pthread_t thread);

/* A forked process that sleeps until it is given a function to run. */
struct peer {
	pid_t pid;
	int socket;
};

/* `data` is copied to the peer before the call, and back after it. */
typedef void peer_function(void *context, void *data);

struct peer peer_start(void);
void peer_call(const struct peer *peer, peer_function *function, void *context, void *data, size_t size);
/* The two halves of a call, for work that goes on beside the caller's. */
void peer_begin(const struct peer *peer, peer_function *function, void *context, const void *data,
		size_t size);
void peer_finish(const struct peer *peer, void *data, size_t size);
