/* Starting a program from inside someone else's program, which must not notice. */
#pragma once

/* Starts a program that is no child of this one, with `fd` as its descriptor `its_fd`. Silent. */
int spawn_unseen(char *const arguments[], int fd, int its_fd);

/* Starts the verbenad that lies beside this library, and gives it the listening socket. Explains. */
int spawn_daemon(int listener);

/* The daemon lies beside the library. Code that is not part of that sets this to the library's path. */
extern const char *spawn_library_path;
