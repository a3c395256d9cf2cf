/* A module in two versions. With PATCHED, each function differs in its own way. */
#include "postgres.h"
#include <signal.h>
#include "fmgr.h"

PG_MODULE_MAGIC;

#define FUNCTION(name, steps, result) \
	PG_FUNCTION_INFO_V1(name); \
	Datum name(PG_FUNCTION_ARGS) \
	{ \
		int32 n = PG_GETARG_INT32(0); \
		for (volatile int i = 0; i < (steps); i++) \
			; \
		PG_RETURN_INT32(result); \
	}

FUNCTION(toy_slower, n * (PATCHED ? 40 : 2), n)
FUNCTION(toy_grown, PATCHED ? 300 : 10, n)
FUNCTION(toy_other, 0, PATCHED ? 100 * n : n)
FUNCTION(toy_crash, 0, PATCHED ? raise(SIGKILL) : n)
