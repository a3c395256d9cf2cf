"""PostgreSQL's own tests as workloads."""
