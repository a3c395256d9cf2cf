"""Hosts: they give a workload a server with its data, and take its samples."""
