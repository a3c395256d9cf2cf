#include <stdlib.h>
#define STEP 3
#define ERROR 21
#define elog(level, ...) (complain(__VA_ARGS__), errfinish(__FILE__, __LINE__), abort())
#ifdef __clang__
#define APART __attribute__((noinline, weak))
#else
#define APART __attribute__((noipa))
#endif
volatile int total;
APART void complain(const char *text, int number) { total = number; }
APART void errfinish(const char *file, int line) { total = line; }
APART void s_lock(volatile int *lock, const char *file, int line, const char *in) { *lock = line; }

APART void
spin(int times)
{
    while (times--)
        total += STEP;
}

static inline void
inlined(void)
{
    total ^= 1;
}

APART void
mdread(int block)
{
    if (block < 0)
        elog(ERROR, "bad block (%d); {",
             block);
    inlined();
    spin(1000);
    total -= 2;
}

int sizes[] = {8, 16, 32, 64};
const char *names[] = {"main", "fsm"};
volatile double weight;
#define WEIGHT 1.5
#define GREETING "a greeting"
#define LAST 5
APART int size_of(int fork) { return sizes[fork]; }
APART void weigh(void) { weight *= WEIGHT; }
APART void greet(void) { complain(GREETING, 0); }

APART void
choose(int fork)
{
    switch (fork)
    {
        case 0: case LAST: total += 11; break;
        case 1: total *= 3; break;
        case 2: total -= 17; break;
        case 3: total ^= 19; break;
        case 4: total |= 23; break;
        case 8: total &= 29; break;
    }
}

/* In a large function, gcc lets reports share their last call. Here it has to be asked. */
#ifndef __clang__
__attribute__((optimize("Os")))
#endif
APART void
report(int fork)
{
    if (fork == 1)
        complain("one", 1), errfinish(__FILE__, __LINE__);
    else if (fork == 7)
        complain("seven", 7), errfinish(__FILE__, __LINE__);
    else if (fork == 9)
        complain("nine", 9), errfinish(__FILE__, __LINE__);
    else
        spin(fork);
    total = fork;
}

APART void
wait_for(int block)
{
    if (block > 5)
    {
        s_lock(&total, __FILE__, __LINE__, __func__);
        errfinish(__FILE__, __LINE__);
    }
#ifdef USE_LZ4
    spin(4);
#elif defined(WIN32)
    spin(5);
#else
    spin(6);
#endif
}

APART void
mdwrite(int block)
{
    total *= block;
    total /= block;
}

int
main(int count, char **words)
{
    mdread(count);
    if (count > 1)
        mdwrite(count);
    return 0;
}
