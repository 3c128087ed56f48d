#include "cli/supervise.h"

#include "base/alarm.h"
#include "base/explain.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Job control stops and continues the parent too, so that the shell notices. */
static sigset_t relayed_signals(void)
{
	sigset_t signals;

	sigfillset(&signals);
	sigdelset(&signals, SIGTSTP);
	sigdelset(&signals, SIGTTIN);
	sigdelset(&signals, SIGTTOU);
	return signals;
}

/* What the terminal sends reaches the child by itself. */
static int relay_until_exit(pid_t child, const sigset_t *signals)
{
	int status = 0;

	while (!waitpid(child, &status, WNOHANG)) {
		siginfo_t info;

		if (sigwaitinfo(signals, &info) > 0 && info.si_code <= SI_USER && info.si_pid != child)
			kill(child, info.si_signo);
	}
	return status;
}

static _Noreturn void end_as(int status, bool findings)
{
	if (WIFSIGNALED(status)) {
		sigset_t fatal;

		prctl(PR_SET_DUMPABLE, 0); /* the child's core is the one that matters */
		signal(WTERMSIG(status), SIG_DFL);
		sigemptyset(&fatal);
		sigaddset(&fatal, WTERMSIG(status));
		sigprocmask(SIG_UNBLOCK, &fatal, NULL);
		raise(WTERMSIG(status));
	}
	if (WIFSIGNALED(status)) /* the first process of a container survives its own signals */
		exit(128 + WTERMSIG(status));
	exit(!status && findings ? EXIT_FINDINGS : WEXITSTATUS(status));
}

bool supervise(void)
{
	sigset_t signals = relayed_signals(), inherited_mask;
	sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);
	pid_t parent = getpid();
	int alarm = alarm_open();

	sigprocmask(SIG_BLOCK, &signals, &inherited_mask);

	pid_t child = alarm < 0 ? -1 : fork();

	if (child < 0) {
		complain("cannot watch the command for findings: %m");
		return false;
	}
	if (child) {
		int status = relay_until_exit(child, &signals);

		end_as(status, alarm_was_raised(alarm));
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGCHLD, inherited_action);
	sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
	return getppid() == parent;
}
