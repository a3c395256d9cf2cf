/*
 * Preloaded into a server under callgrind. It wraps a few functions, as valgrind's manual describes
 * under "Function wrapping", to make io_uring repeat and to count what depends on their arguments.
 *
 * The reader drops all that this file costs. It needs no header of the C library, of liburing or of
 * PostgreSQL, so one copy serves every build.
 */
#include <valgrind/callgrind.h>

typedef unsigned long Word;

extern int sched_yield(void);
extern char *getenv(const char *);
extern long syscall(long, ...);
extern long readlink(const char *, char *, Word);
extern int snprintf(char *, Word, const char *, ...);
extern char *strstr(const char *, const char *);

/* Each pgaio_hook_ function toggles the counting: off for the uncounted, and on again for events. */
#define APART __attribute__((noinline))

/* The original gets six words, which covers the arguments of any version of it. */
#define WRAP_SYMBOL(symbol, before, after) \
	Word symbol(Word a, Word b, Word c, Word d, Word e, Word f) \
	{ \
		OrigFn original; \
		Word result; \
		VALGRIND_GET_ORIG_FN(original); \
		before; \
		CALL_FN_W_6W(result, original, a, b, c, d, e, f); \
		after; \
		return result; \
	}
#define WRAP(name, before, after) WRAP_SYMBOL(I_WRAP_SONAME_FNNAME_ZU(Za, name), before, after)


/*
 * What is not counted, by the compiler's option -DLEFT_OUT. All of it goes through one function,
 * and callgrind toggles only at the outermost call of that. So one may well call another.
 */

APART Word pgaio_hook_left_out(OrigFn original, Word *words)
{
	Word result;

	CALL_FN_W_6W(result, original, words[0], words[1], words[2], words[3], words[4], words[5]);
	return result;
}

#define LEAVE_OUT(name) \
	Word I_WRAP_SONAME_FNNAME_ZU(Za, name)(Word a, Word b, Word c, Word d, Word e, Word f) \
	{ \
		OrigFn original; \
		VALGRIND_GET_ORIG_FN(original); \
		return pgaio_hook_left_out(original, (Word[]) {a, b, c, d, e, f}); \
	}
LEFT_OUT
LEAVE_OUT(pg_tsc_calibrate_frequency)	/* From 19 on. It spins for a time. */

/* Every 15 s the background writer would log a record, which moves the pages of the WAL. */
static int is_background_writer;

WRAP(BackgroundWriterMain, is_background_writer = 1, )
WRAP(LogStandbySnapshot, if (is_background_writer) return 0, )


/* Events. Each is one atomic operation, which callgrind counts for each chain of callers. */

#define EVENT(name) \
	APART void pgaio_hook_event_##name(Word times) \
	{ \
		static int total; \
		while (times--) \
			__atomic_fetch_add(&total, 1, __ATOMIC_RELAXED); \
	}
EVENT(lock)
EVENT(exclusive_lock)
EVENT(busiest_lock)
EVENT(data_write)
EVENT(data_block)
EVENT(unordered_write)
EVENT(wal_write)
EVENT(flush)
EVENT(writeback)
EVENT(repeated_prefetch)


/* What has been seen since the last mark, where callgrind starts a new file. */

#define SLOTS 65536
static volatile unsigned period = 1;
static struct { Word key; unsigned period, times; } seen[SLOTS];
static struct { unsigned period, busiest; Word file, offset; } last;

/* The wildcard gives the wrapper another name, or callgrind would start two files. */
WRAP_SYMBOL(I_WRAP_SONAME_FNNAME_ZZ(Za, procsignalZusigusr1ZuhandleZa), period++, )

/*
 * A backend whose statement ends in the comment ZERO forgets its counts before it reads the next.
 * That is far quicker than a mark, which would write out all that was done to prepare a count.
 */
static int zero_is_due;

APART void pgaio_hook_uncounted_read(const char *text, long bytes)
{
	long at = sizeof ZERO;

	while (at && bytes > 0 && text[bytes - 1] == ZERO[at - 1])
		at--, bytes--;
	zero_is_due = !at;
}

Word I_WRAP_SONAME_FNNAME_ZU(Za, secure_read)(Word port, Word text, Word room)
{
	OrigFn original;
	Word bytes;

	VALGRIND_GET_ORIG_FN(original);
	if (zero_is_due)
	{
		period++;
		CALLGRIND_ZERO_STATS;
	}
	bytes = pgaio_hook_left_out(original, (Word[6]) {port, text, room});
	pgaio_hook_uncounted_read((const char *) text, bytes);
	return bytes;
}

static void forget_earlier_periods(void)
{
	if (last.period != period)
		last = (__typeof__(last)) {.period = period};
}

/* This time included. Once the table is full, a new key is always seen for the first time. */
static unsigned times_seen(Word key)
{
	Word start = (key * 0x9e3779b97f4a7c15ULL) >> 48;

	for (Word i = start; i < start + 64; i++)
	{
		__typeof__(&seen[0]) slot = &seen[i % SLOTS];

		if (slot->period != period)
			*slot = (__typeof__(*slot)) {key, period, 0};
		if (slot->key == key)
			return ++slot->times;
	}
	return 1;
}


/* Running totals, which go to the server's log. See running.py. */

APART void pgaio_hook_uncounted_totals(void)
{
	if (getenv("PGAIO_TOTALS"))
		VALGRIND_MONITOR_COMMAND("status internal");
}

WRAP(SetCurrentStatementStartTimestamp, pgaio_hook_uncounted_totals(), )
WRAP(ReadyForQuery, pgaio_hook_uncounted_totals(), )


/* Locks. */

#define LW_EXCLUSIVE 0
#define BUFFER_LOCK_SHARE 1
static Word locks;

APART void pgaio_hook_uncounted_lock(Word lock, int exclusive)
{
	unsigned times = times_seen(lock);

	forget_earlier_periods();
	locks++;
	pgaio_hook_event_lock(1);
	if (exclusive)
		pgaio_hook_event_exclusive_lock(1);
	if (times > last.busiest)
	{
		last.busiest = times;
		pgaio_hook_event_busiest_lock(1);
	}
}

#define WRAP_LWLOCK(name) WRAP(name, pgaio_hook_uncounted_lock(a, (int) b == LW_EXCLUSIVE), )
WRAP_LWLOCK(LWLockAcquire)
WRAP_LWLOCK(LWLockConditionalAcquire)
WRAP_LWLOCK(LWLockAcquireOrWait)

/* Until 18 a buffer's lock is a lightweight lock, and is counted above. A local buffer has none. */
#define WRAP_BUFFER_LOCK(name, exclusive) \
	WRAP(name, Word earlier = locks, \
		 if ((int) a > 0 && locks == earlier) pgaio_hook_uncounted_lock((int) a, exclusive))
WRAP_BUFFER_LOCK(LockBufferInternal, (int) b != BUFFER_LOCK_SHARE)
WRAP_BUFFER_LOCK(ConditionalLockBuffer, 1)


/* Writes, flushes and advice. */

#define BLOCK 8192
#define WILLNEED 3
typedef struct { Word identity; int is_data, is_wal; } File;

static File file_of(int descriptor)
{
	char link[32], path[1024];
	long length;
	File file = {0};

	snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
	length = readlink(link, path, sizeof path - 1);
	path[length > 0 ? length : 0] = 0;
	for (char *letter = path; *letter; letter++)
		file.identity = (file.identity ^ *letter) * 0x100000001b3ULL;
	file.is_wal = strstr(path, "/data/pg_wal/") != 0;
	file.is_data = !strstr(path, "/pgsql_tmp/") &&
		(strstr(path, "/data/base/") || strstr(path, "/data/global/") || strstr(path, "/PG_"));
	return file;
}

/* Zeroes only make a file longer, as a hole or fallocate does, and none of these is a write. */
static int is_blank(const char *block, long bytes)
{
	for (long at = 0; at < bytes && at < BLOCK; at++)
		if (block[at])
			return 0;
	return 1;
}

static void count_write(int descriptor, Word offset, long bytes, const char *first_block)
{
	File file;

	if (bytes <= 0)
		return;					/* Also keeps errno as it is. */
	file = file_of(descriptor);
	forget_earlier_periods();
	if (file.is_wal)
		pgaio_hook_event_wal_write(1);
	if (!file.is_data || is_blank(first_block, bytes))
		return;
	pgaio_hook_event_data_write(1);
	pgaio_hook_event_data_block((bytes + BLOCK - 1) / BLOCK);
	if (file.identity != last.file || offset < last.offset)
		pgaio_hook_event_unordered_write(1);
	last.file = file.identity;
	last.offset = offset;
}

APART void pgaio_hook_uncounted_write(int descriptor, Word offset, long bytes, Word buffer)
{
	count_write(descriptor, offset, bytes, (const char *) buffer);
}

APART void pgaio_hook_uncounted_prefetch(int descriptor, Word offset, Word bytes)
{
	Word file = file_of(descriptor).identity;

	for (Word at = offset; at < offset + bytes; at += BLOCK)
		if (times_seen(file + at) > 1)
			pgaio_hook_event_repeated_prefetch(1);
}

APART void pgaio_hook_uncounted_call(void (*event)(Word))
{
	event(1);
}

WRAP(pwrite, , pgaio_hook_uncounted_write(a, d, result, b))
WRAP(pwritev, , pgaio_hook_uncounted_write(a, d, result, *(Word *) b))
WRAP(pwritev2, , pgaio_hook_uncounted_write(a, d, result, *(Word *) b))

/* Nothing here is timed, and the data is thrown away. So the call is made, and waits for no disk. */
#define WRAP_FLUSH(name, event) WRAP(name, pgaio_hook_uncounted_call(event); a = -1, result = 0)
WRAP_FLUSH(fsync, pgaio_hook_event_flush)
WRAP_FLUSH(fdatasync, pgaio_hook_event_flush)
WRAP_FLUSH(sync_file_range, pgaio_hook_event_writeback)

WRAP(posix_fadvise, if ((int) d == WILLNEED) pgaio_hook_uncounted_prefetch(a, b, c), )


/*
 * io_uring. Whether a read is done when the server asks is a race, and each outcome runs other
 * code. So a submission returns only when all is done. What went to a kernel thread then stays
 * hidden until the server waits, as if it always had to.
 */

#define IOSQE_ASYNC 16
#define IORING_OP_WRITEV 2
#define IORING_OP_WRITE 23
#define IORING_ENTER_GETEVENTS 1
#define IO_URING_ENTER 426
#define MOST_YIELDS 10000000

/* The parts of the kernel's and of liburing's structures that are needed. Both are fixed ABIs. */
typedef struct
{
	unsigned char opcode, flags;
	int descriptor;
	unsigned long long offset, address;
	unsigned length, rest[9];
} Request;
typedef struct
{
	struct
	{
		unsigned *head, *tail, *mask, *others[4];
		Request *requests;
		unsigned first, end;
		Word mapping[2];
		unsigned rest[4];
	} sq;
	struct
	{
		unsigned *head, *volatile tail, *others[5];
		Word mapping[2];
		unsigned rest[3];
		int waiting;			/* Padding to liburing. It lies in the server's shared memory. */
	} cq;
	unsigned flags;
	int descriptor;
} Ring;

static unsigned *real_tail(Ring *ring)
{
	return ring->cq.head + (ring->sq.tail - ring->sq.head);
}

static long bytes_of(Request *request)
{
	struct { void *base; Word length; } *parts = (void *) (Word) request->address;
	long bytes = 0;

	if (request->opcode == IORING_OP_WRITE)
		return request->length;
	for (unsigned i = 0; i < request->length; i++)
		bytes += parts[i].length;
	return bytes;
}

static const char *start_of(Request *request)
{
	Word address = request->address;

	return (const char *) (request->opcode == IORING_OP_WRITE ? address : *(Word *) address);
}

/* Returns whether any request asks for a kernel thread. */
APART int pgaio_hook_uncounted_submission(Ring *ring)
{
	int flags = 0;

	for (unsigned i = ring->sq.first; i != ring->sq.end; i++)
	{
		Request *request = &ring->sq.requests[i & *ring->sq.mask];

		flags |= request->flags;
		if (request->opcode == IORING_OP_WRITE || request->opcode == IORING_OP_WRITEV)
			count_write(request->descriptor, request->offset, bytes_of(request), start_of(request));
	}
	return flags & IOSQE_ASYNC;
}

APART void pgaio_hook_uncounted_completion(Ring *ring, int hide)
{
	/* It must not sleep, which would give the turn to another process. */
	for (int i = 1; i < MOST_YIELDS; i++)
	{
		if ((int) (*ring->sq.head - __atomic_load_n(real_tail(ring), __ATOMIC_ACQUIRE)) <= 0)
			break;
		sched_yield();
		/* A ring can be set up to post completions only when it is asked to. */
		if (i % 64 == 0)
			syscall(IO_URING_ENTER, ring->descriptor, 0, 0, IORING_ENTER_GETEVENTS, 0L, 0L);
	}
	/* A queue looks empty if its tail is its head. Another process may be waiting on it just now. */
	ring->cq.tail = ring->cq.head;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (!hide || __atomic_load_n(&ring->cq.waiting, __ATOMIC_SEQ_CST))
		ring->cq.tail = real_tail(ring);
}

APART void pgaio_hook_uncounted_waiting(Ring *ring, int change)
{
	__atomic_fetch_add(&ring->cq.waiting, change, __ATOMIC_SEQ_CST);
	ring->cq.tail = real_tail(ring);
}

WRAP(io_uring_submit, int hide = pgaio_hook_uncounted_submission((Ring *) a),
	 pgaio_hook_uncounted_completion((Ring *) a, hide))

#define WRAP_WAIT(name) \
	WRAP(name, pgaio_hook_uncounted_waiting((Ring *) a, 1), \
		 pgaio_hook_uncounted_waiting((Ring *) a, -1))
WRAP_WAIT(io_uring_wait_cqes)
WRAP_WAIT(io_uring_wait_cqe_timeout)
WRAP_WAIT(io_uring_submit_and_wait)
WRAP_WAIT(io_uring_submit_and_wait_timeout)
WRAP_WAIT(io_uring_peek_batch_cqe)
WRAP_WAIT(io_uring_get_events)
WRAP_WAIT(__io_uring_get_cqe)
