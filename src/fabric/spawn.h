/* Starting the daemon from inside someone else's program, which must not notice. */
#pragma once

/* Starts the verbenad that lies beside this library, and gives it the listening socket. Explains. */
int spawn_daemon(int listener);
