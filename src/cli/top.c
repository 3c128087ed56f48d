/* `verbena top`: a table of processes and their QPs, on a terminal or once as text. */
#include "base/settings.h"
#include "base/sys.h"
#include "cli/command.h"
#include "cli/fabric_tour.h"
#include "cli/top_sample.h"
#include "device/opcodes.h"

#include <curses.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

enum { INTERVAL_MS = 1000, HEADER_LINES = 3, LINE_BYTES = 160 };

#define SUBJECT "%-26.26s"
#define FIGURE_COLUMNS "%7s %7s %7s %5s %5s %5s %4s"

enum style { PLAIN, TITLE, HEADING, PROCESS, TROUBLE };

/* Where the table goes. The header stays, and the rows after it are scrolled. */
struct page {
	void (*put)(int y, enum style style, const char *text);
	int scrolled;
	int lines; /* that have been produced */
};

static bool once;

PRINTF_LIKE(3) static void emit(struct page *page, enum style style, const char *format, ...)
{
	char text[LINE_BYTES];
	va_list values;
	int line = page->lines++;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	if (line < HEADER_LINES)
		page->put(line, style, text);
	else if (line - page->scrolled >= HEADER_LINES)
		page->put(line - page->scrolled, style, text);
}

struct brief {
	char text[16];
};

/* At most five characters: "9999", "12.3k", "456M". */
static struct brief brief(double value)
{
	const char *prefix = "kMGTP";
	struct brief out;

	if (value < 9999.5) {
		snprintf(out.text, sizeof(out.text), "%.0f", value);
		return out;
	}
	for (value /= 1000; value >= 999.5 && prefix[1]; value /= 1000)
		prefix++;
	snprintf(out.text, sizeof(out.text), "%.*f%c", value < 9.995 ? 2 : value < 99.95, value, *prefix);
	return out;
}

static void emit_row(struct page *page, enum style style, const char *subject, const double *figures,
		     const char *note)
{
	emit(page, style, SUBJECT FIGURE_COLUMNS "%s%s", subject, brief(figures[SENDS]).text,
	     brief(figures[SENT_BYTES]).text, brief(figures[RECEIVES]).text, brief(figures[SQ_DEPTH]).text,
	     brief(figures[RQ_DEPTH]).text, brief(figures[RETRIES]).text, brief(figures[ERRORS]).text,
	     *note ? " " : "", note);
}

static void emit_qp(struct page *page, const struct qp_sample *qp)
{
	static const char *const waits[] = {[STALL_NONE] = "",      [STALL_BUSY] = "lock",
					    [STALL_RNR] = "RNR",    [STALL_NO_RESPONSE] = "reply",
					    [STALL_HELD] = "chaos", [STALL_IN_FLIGHT] = "ACK"};
	bool troubled = qp->state >= IBV_QPS_SQE || qp->stall == STALL_RNR || qp->stall == STALL_NO_RESPONSE;
	char subject[64], peer[16] = "";

	if (qp->dest_qpn)
		snprintf(peer, sizeof(peer), " > %#x", qp->dest_qpn);
	snprintf(subject, sizeof(subject), " %#x%s %.3s %s", qp->qpn, peer, qp_type_name(qp->type),
		 qp_state_name(qp->state));
	emit_row(page, troubled ? TROUBLE : PLAIN, subject, qp->figures,
		 qp->stall < ARRAY_SIZE(waits) && waits[qp->stall] ? waits[qp->stall] : "");
}

static void emit_table(struct page *page, const struct sample *sample)
{
	page->lines = 0;
	emit(page, sample->port_down ? TROUBLE : TITLE, DEVICE_NAME " on fabric '%s': port %s, %zu QP%s",
	     settings()->fabric, sample->port_down ? "down" : "up", sample->count,
	     sample->count == 1 ? "" : "s");
	emit(page, PLAIN, "%s", "");
	emit(page, HEADING, SUBJECT FIGURE_COLUMNS " WAITS", "PROCESS, QP > PEER", "SEND/s", "BYTES/s",
	     "RECV/s", "SQ", "RQ", "RETRY", "ERR");
	for (size_t i = 0; i < sample->count; i++) {
		const struct qp_sample *qp = &sample->qps[i];
		char subject[64];

		if (!i || qp->space != qp[-1].space) {
			snprintf(subject, sizeof(subject), qp->space ? "%s %d" : "%s", qp->name, qp->pid);
			emit_row(page, PROCESS, subject, qp->process_figures, "");
		}
		emit_qp(page, qp);
	}
}

/* Until a daemon runs, the sample stays empty. */
static bool advance(struct sample *sample)
{
	int error = tour_join();

	if (error)
		return error == ENOENT;
	if (fabric_daemon_gone()) {
		complain("the daemon of the fabric '%s' has gone", settings()->fabric);
		return false;
	}
	if (sample_advance(sample))
		return true;
	complain("no memory for the table of QPs");
	return false;
}

static void put_as_text(int y, enum style style, const char *text)
{
	(void)y, (void)style;
	puts(text);
}

static bool print_once(struct sample *sample)
{
	if (!advance(sample))
		return false;
	if (sample->count)
		usleep(INTERVAL_MS * 1000);
	if (!advance(sample))
		return false;
	emit_table(&(struct page){.put = put_as_text}, sample);
	return true;
}

static void put_on_screen(int y, enum style style, const char *text)
{
	const attr_t looks[] = {
		[TITLE] = A_BOLD, [HEADING] = A_REVERSE, [PROCESS] = A_BOLD, [TROUBLE] = COLOR_PAIR(1)};

	if (y >= LINES - 1)
		return;
	attrset(looks[style]);
	mvprintw(y, 0, "%-*.*s", COLS, COLS, text);
}

static void draw(struct page *page, const struct sample *sample)
{
	erase();
	emit_table(page, sample);
	attrset(A_DIM);
	mvaddnstr(LINES - 1, 0, "q quits; arrows, Page Up, Page Down and Home scroll", COLS);
	refresh();
}

static void scroll_by_key(struct page *page, int key)
{
	int visible = MAX(LINES - HEADER_LINES - 1, 1), rows = page->lines - HEADER_LINES;

	page->scrolled +=
		(key == KEY_DOWN) - (key == KEY_UP) + visible * ((key == KEY_NPAGE) - (key == KEY_PPAGE));
	page->scrolled = key == KEY_HOME ? 0 : MAX(MIN(page->scrolled, rows - visible), 0);
}

static bool watch(struct sample *sample)
{
	struct page page = {.put = put_on_screen};
	uint64_t due_ns = 0;
	bool working = true;

	if (!newterm(NULL, stdout, stdin)) {
		complain("cannot draw on a terminal of type '%s'; try `verbena top --once`",
			 getenv("TERM") ? getenv("TERM") : "");
		return false;
	}
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	start_color();
	use_default_colors();
	init_pair(1, COLOR_RED, -1);
	for (int key = ERR; working && key != 'q' && key != 'Q' && isatty(STDIN_FILENO); key = getch()) {
		if (now_ns() >= due_ns) {
			working = advance(sample);
			due_ns = now_ns() + (uint64_t)INTERVAL_MS * NS_PER_MS;
		}
		scroll_by_key(&page, key);
		draw(&page, sample);
		timeout(working ? (int)((due_ns - MIN(now_ns(), due_ns)) / NS_PER_MS) + 1 : 0);
	}
	endwin();
	return working || advance(sample); /* again, as the screen has taken the complaint with it */
}

static int top(char **operands)
{
	struct sample sample = {0};
	bool worked = once || !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO) ? print_once(&sample)
									      : watch(&sample);

	(void)operands;
	free(sample.qps);
	return worked ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command top_command = {
	.name = "top",
	.summary = "Show live rates, queue depths, retries and errors for each process and QP",
	.flags = {{"once", "Measure for a second and print the table, as without a terminal", &once}},
	.run = top,
};
