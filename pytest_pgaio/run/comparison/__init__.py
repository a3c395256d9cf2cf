"""`pgaio compare` and `pgaio advise`: a grid of cells, each sampled to a precision."""
