/*
 * Preloaded into a server, for the memory of processes that end with their work. As one exits, it
 * adds a line to the file $PGAIO_EXITS: its title, and what the kernel says of its memory.
 */

extern int open(const char *, int, ...);
extern long read(int, void *, unsigned long);
extern long write(int, const void *, unsigned long);
extern int close(int);
extern char *getenv(const char *);

#define WRITE_AT_END 02001

static char path[1024];

/* A process's title goes over its environment. */
__attribute__((constructor)) static void note_path(void)
{
	const char *given = getenv("PGAIO_EXITS");

	for (unsigned at = 0; given && given[at] && at < sizeof path - 1; at++)
		path[at] = given[at];
}

static long read_file(const char *name, char *to, long room)
{
	int file = open(name, 0);
	long bytes = read(file, to, room);

	close(file);
	return bytes > 0 ? bytes : 0;
}

__attribute__((destructor)) static void note_exit(void)
{
	char line[2048];
	long bytes = read_file("/proc/self/cmdline", line, 64);
	int file = open(path, WRITE_AT_END);

	bytes += read_file("/proc/self/smaps_rollup", line + bytes, sizeof line - 65);
	for (long at = 0; at < bytes; at++)
		if (line[at] == '\n' || !line[at])
			line[at] = ' ';
	line[bytes] = '\n';
	write(file, line, bytes + 1);
	close(file);
}
