/*
 * Preloaded into a server. It writes a breakpoint instruction at each address of a table that all
 * processes share with traps.py. A trap that is hit is counted there, and taken out of that process.
 * A SIGTRAP that is sent with kill() arms all again. PostgreSQL never blocks or handles that signal.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* Before glibc 2.34 it lies in libdl, which a shell does not load. */
#pragma weak dlsym

#if defined(__x86_64__)
typedef uint8_t Code;
#define BREAKPOINT 0xcc
#define PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define PC_PAST_BREAKPOINT 1
#define SINGLE_STEP 0x100
#elif defined(__aarch64__)
typedef uint32_t Code;
#define BREAKPOINT 0xd4200000
#define PC(context) ((context)->uc_mcontext.pc)
#define PC_PAST_BREAKPOINT 0
#endif

#define MOST_PROGRAMS 256

typedef struct
{
	uint64_t address;
	uint32_t hits, original;
} Trap;

typedef struct
{
	char name[256];
	uint32_t first, end;		/* Its traps, which are in the order of their addresses. */
} Program;

static struct
{
	int64_t repeats;			/* How many more hits leave their trap armed. */
	uint32_t hits, refused, programs, started;
	Program program[MOST_PROGRAMS];
	Trap trap[];
} *table;

/* Where this process has each program's code. */
static struct { uintptr_t base, start, end; } loaded[MOST_PROGRAMS];
static Code *volatile stepping;

static void put(Code *place, Code code)
{
	*(volatile Code *) place = code;
	__builtin___clear_cache((char *) place, (char *) (place + 1));
}

static void arm(unsigned number)
{
	Program *program = &table->program[number];

	for (Trap *trap = &table->trap[program->first]; trap < &table->trap[program->end]; trap++)
	{
		uintptr_t at = loaded[number].base + trap->address;

		if (at >= loaded[number].start && at < loaded[number].end && *(Code *) at != BREAKPOINT)
		{
			trap->original = *(Code *) at;
			put((Code *) at, BREAKPOINT);
		}
	}
}

static Trap *trap_at(uintptr_t at)
{
	for (unsigned number = 0; number < table->programs; number++)
	{
		uint32_t low = table->program[number].first, high = table->program[number].end;
		uint64_t address = at - loaded[number].base;

		while (at >= loaded[number].start && at < loaded[number].end && low < high)
		{
			uint32_t middle = (low + high) / 2;

			if (table->trap[middle].address == address)
				return &table->trap[middle];
			if (table->trap[middle].address < address)
				low = middle + 1;
			else
				high = middle;
		}
	}
	return NULL;
}

static void on_trap(int number, siginfo_t *info, void *saved)
{
	ucontext_t *context = saved;
	uintptr_t at = PC(context) - PC_PAST_BREAKPOINT;
	Trap *trap;

	if (info->si_code == SI_USER)
	{
		for (unsigned program = 0; program < table->programs; program++)
			arm(program);
		return;
	}
#ifdef SINGLE_STEP
	if (info->si_code == TRAP_TRACE)
	{
		context->uc_mcontext.gregs[REG_EFL] &= ~SINGLE_STEP;
		if (stepping)
			put(stepping, BREAKPOINT);
		stepping = NULL;
		return;
	}
#endif
	if (!(trap = trap_at(at)))
	{
		/* The program's own, so it dies as it would have. */
		signal(number, SIG_DFL);
		raise(number);
		return;
	}
	put((Code *) at, trap->original);
	PC(context) = at;
	__atomic_fetch_add(&trap->hits, 1, __ATOMIC_SEQ_CST);
	__atomic_fetch_add(&table->hits, 1, __ATOMIC_SEQ_CST);
#ifdef SINGLE_STEP
	if (__atomic_fetch_sub(&table->repeats, 1, __ATOMIC_RELAXED) > 0)
	{
		stepping = (Code *) at;
		context->uc_mcontext.gregs[REG_EFL] |= SINGLE_STEP;
	}
#endif
}

static const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static int arm_if_new(struct dl_phdr_info *object, size_t size, void *unused)
{
	const char *name = *object->dlpi_name ? last_name(object->dlpi_name) : "postgres";
	uintptr_t page = getauxval(AT_PAGESZ);
	unsigned number = 0;

	while (number < table->programs && strcmp(table->program[number].name, name))
		number++;
	if (number == table->programs || loaded[number].end)
		return 0;
	for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
	{
		uintptr_t start = (object->dlpi_addr + part->p_vaddr) & -page;
		uintptr_t end = object->dlpi_addr + part->p_vaddr + part->p_memsz;

		if (part->p_type != PT_LOAD || !(part->p_flags & PF_X))
			continue;
		if (mprotect((void *) start, end - start, PROT_READ | PROT_WRITE | PROT_EXEC))
		{
			table->refused = 1;
			return 0;
		}
		loaded[number].base = object->dlpi_addr;
		if (!loaded[number].end)
			loaded[number].start = start;
		loaded[number].end = end;
	}
	arm(number);
	return 0;
}

void *dlopen(const char *path, int flags)
{
	void *(*original)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
	/* Arming a module that has been unloaded would write to whatever took its place. */
	void *handle = original(path, table ? flags | RTLD_NODELETE : flags);

	if (handle && table)
		dl_iterate_phdr(arm_if_new, NULL);
	return handle;
}

__attribute__((constructor)) static void start(void)
{
	struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_RESTART};
	const char *path = getenv("PGAIO_TRAPS");
	void *mapping;
	int file;

	/* pg_ctl and shells have the same environment. */
	if (!path || strcmp(last_name((const char *) getauxval(AT_EXECFN)), "postgres"))
		return;
	if ((file = open(path, O_RDWR)) < 0)
		return;
	mapping = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);
	if (mapping == MAP_FAILED)
		return;
	table = mapping;
	/* A trap in another handler that interrupted ours would find SIGTRAP blocked, and kill. */
	sigfillset(&action.sa_mask);
	sigaction(SIGTRAP, &action, NULL);
	table->started = 1;
	dl_iterate_phdr(arm_if_new, NULL);
}
